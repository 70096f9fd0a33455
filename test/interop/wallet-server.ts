// A game server with wallets, in a process of its own. Its arguments are as for lease-server.ts.
import { createPool } from 'mysql2/promise'
import { deferred } from '../../src/base/timing.ts'
import { Leases, MessageBus, relayLink } from '../../src/index.ts'
import { answerCalls } from './answer-calls.ts'

const [url, token, id, uri] = process.argv.slice(2)
const bus = new MessageBus(relayLink(url, { token }), 'myplugin:sync', id)
const wallets = new Leases(bus, createPool({ uri, connectionLimit: 4 }), {
  name: 'wallet',
  load: async (transaction, player) => ({
    coins: Number((await transaction.query('SELECT item FROM items WHERE id = ?', [player]))[0][0]?.item ?? 0),
  }),
  save: (transaction, player, { coins }) => transaction.query('REPLACE INTO items VALUES (?, ?)', [player, coins]),
})
const [visits, letters] = [{}, {}]
function letter(letterId) {
  letters[letterId] ??= deferred()
  return letters[letterId]
}
const commands = {
  async acquire(visit, _, player) {
    visits[visit] = wallets.acquire(player)
    const lease = await visits[visit]
    lease.receive(({ id: letterId, payload }) => {
      lease.value.coins += Number(payload)
      letter(letterId).resolve()
    })
  },
  async pay(visit, receiver, coins) {
    const lease = await visits[visit]
    lease.post(receiver, coins)
    lease.value.coins -= Number(coins)
    await lease.save()
  },
  quit: async (visit) => (await visits[visit]).release(),
  post: (player, coins, letterId) => wallets.post(player, coins, { id: letterId }),
  gets: (letterId) => letter(letterId).promise,
  async try(player) {
    const lease = await wallets.tryAcquire(player)
    await lease?.release()
    return lease ? lease.value.coins : 'occupied'
  },
}

await bus.register()
console.log('ready')
answerCalls(commands)
