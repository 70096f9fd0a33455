// examples/purchases.ts, on real Minecraft servers.
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test } from 'vitest'
import { deliverPurchases, recordPurchase } from '../../examples/purchases.ts'
import { CHANNEL, freePort, until, watchedBus } from '../support/basics.ts'
import { connectPlayer, joinPlayer, startServer } from '../support/minecraft.ts'
import { rewardsFor } from '../support/node-shop.ts'
import { purchaseContract, race } from '../support/purchases.ts'
import { launch, tokenOf } from '../support/relay.ts'
import { startMySql } from '../support/servers.ts'
import { ALICE, openShop, poolFor } from '../support/shop.ts'

const AS_ALICE = ['1.21.4', { username: 'Alice' }]
const STUCK_SHOP = fileURLToPath(new URL('../support/stuck-shop.ts', import.meta.url))

async function openGame(shop, serverId) {
  const { server, port } = await startServer()
  const { bus } = watchedBus(shop.relay.link('fleet'), serverId)
  const [tried, problems] = [[], []]
  const pool = poolFor(shop.url)
  const stop = deliverPurchases(server, bus, pool, rewardsFor(tried), (problem) => problems.push(problem))
  onTestFinished(stop)
  let alice
  return {
    register: () => bus.register(),
    async join() {
      alice = await joinPlayer(port, ...AS_ALICE)
    },
    async quit() {
      alice.quit()
      await until(() => Object.keys(server.clients).length === 0)
    },
    stop: () => void stop().then(() => pool.end()),
    seen: () => ({ tried, problems }),
  }
}

async function killMidway(shop) {
  const port = await freePort()
  const args = [shop.url, shop.relay.url, tokenOf('fleet'), CHANNEL, port]
  const doomed = launch(process.execPath, ['--import', 'tsx', STUCK_SHOP, ...args])
  await doomed.says('registered')
  connectPlayer(port, ...AS_ALICE)
  await doomed.says('stuck')
  await doomed.kill()
}

const open = purchaseContract({ openGame, killMidway })

test('a UUID in another spelling is refused', async () => {
  const { pool } = await open()
  for (const player of [ALICE.toUpperCase(), ALICE.replaceAll('-', '')])
    await expect(recordPurchase(pool, { id: 'a', player, item: 'sword' })).rejects.toThrow(/CONSTRAINT/)
})

test('two servers reward each purchase once on MySQL too', { timeout: 180_000 }, async () => {
  const server = await startMySql()
  onTestFinished(() => server.kill())
  await race(await openShop(server, openGame))
})
