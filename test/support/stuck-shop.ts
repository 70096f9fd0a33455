// A game server whose rewards never finish, so that a test can kill it between the claim and the reward.
import mc from 'minecraft-protocol'
import { createPool } from 'mysql2/promise'
import { deliverPurchases } from '../../examples/purchases.ts'
import { MessageBus, relayLink } from '../../src/index.ts'

const [database, relay, token, channel, port] = process.argv.slice(2)
const stick = () => new Promise(() => console.log('stuck'))
const save = async (transaction, { id }) => {
  await transaction.execute('INSERT INTO coins VALUES (?)', [id])
  await stick()
}
const server = mc.createServer({ host: '127.0.0.1', port, version: '1.21.4', 'online-mode': false })
const bus = new MessageBus(relayLink(relay, { token }), channel, 'doomed', { track: true })
deliverPurchases(
  server,
  bus,
  createPool(database),
  new Map(Object.entries({ coins: { save }, sword: { give: stick } })),
)
await bus.register()
console.log('registered')
