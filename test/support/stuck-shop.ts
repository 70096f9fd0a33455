// A game server whose rewards never finish, so that a test can kill it between the claim and the reward.
import mc from 'minecraft-protocol'
import { createPool } from 'mysql2/promise'
import { deliverPurchases } from '../../examples/purchases.ts'
import { MessageBus, relayLink } from '../../src/index.ts'
import { rewardsFor } from './node-shop.ts'

const [database, relay, token, channel, port] = process.argv.slice(2)
const stick = () => new Promise(() => console.log('stuck'))
const server = mc.createServer({ host: '127.0.0.1', port, version: '1.21.4', 'online-mode': false })
const bus = new MessageBus(relayLink(relay, { token }), channel, 'doomed')
deliverPurchases(server, bus, createPool(database), rewardsFor([], stick))
await bus.register()
console.log('registered')
