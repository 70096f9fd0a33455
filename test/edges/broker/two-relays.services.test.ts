import { setImmediate as turn } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { relayLink, SyncedCache } from '../../../src/index.ts'
import { member, numbers, until } from '../../support/basics.ts'
import { spawnRelay, startRelay, tokenOf, writeConfig } from '../../support/relay.ts'
import { startNats, startRedis } from '../../support/servers.ts'

const KEYS = numbers(200, 'k')
const services = { servers: { names: ['game-*'] } }

async function started(start) {
  const broker = await start()
  onTestFinished(() => broker.kill())
  return { url: broker.url }
}

test.each([
  ['Redis', startRedis],
  ['NATS', startNats],
])(
  'two relays on %s are each killed and restarted under traffic, and every cache ends equal to the database',
  async (_, start) => {
    const broker = await started(start)
    const configs = [await writeConfig({ services, broker }), await writeConfig({ services, broker })]
    const relays = await Promise.all(configs.map(({ path }) => spawnRelay(path)))
    const database = new Map(KEYS.map((key) => [key, 0]))
    const members = await Promise.all(
      numbers(6, 'game-').map(async (id, index) => {
        const urls = (index % 2 ? configs : configs.toReversed()).map(({ url }) => url).join()
        const watched = await member(relayLink(urls, { token: tokenOf('servers') }), id)
        const cache = new SyncedCache(watched.bus, {
          type: 'changed',
          load: (key) => turn(database.get(key)),
          maxAge: 0,
        })
        onTestFinished(() => cache.close())
        for (const key of KEYS) cache.pin(key)
        await Promise.all(KEYS.map((key) => cache.get(key)))
        return { ...watched, cache }
      }),
    )
    let writes = 0
    const writer = setInterval(() => {
      const key = KEYS[++writes % KEYS.length]
      void members[writes % members.length].cache.update(key, () => database.set(key, writes))
    }, 2)
    onTestFinished(() => clearInterval(writer))
    for (const [index, { path }] of configs.entries()) {
      const from = writes
      await until(() => writes > from + 200 && members.every(({ bus }) => bus.connected))
      await relays[index].kill()
      // The last writes are made while members are moving, so no later one covers for a loss.
      if (index === 1) {
        await until(() => members.some(({ bus }) => !bus.connected))
        clearInterval(writer)
      } else await until(() => members.filter(({ gaps }) => gaps.length > 0).length >= 3)
      await spawnRelay(path)
    }
    const fresh = (cache, key) => cache.peek(key).value === database.get(key) && !cache.peek(key).stale
    await until(() => members.every(({ cache }) => KEYS.every((key) => fresh(cache, key))))
    await until(() => members.every(({ bus }) => bus.members().length === 5))
    expect(members.every(({ gaps }) => gaps.some(({ reason }) => reason === 'reconnected'))).toBe(true)
  },
  120_000,
)

test("a relay that starts calls the roll, so it knows the other's members, and replies find their way back", async () => {
  const broker = await started(startRedis)
  const one = await startRelay({ services, broker })
  const far = await one.fleet('servers', 'game-far')
  far.bus.respond('online', () => 'here')
  const types = []
  one.daemon.core.observers.add({ routed: ({ label }) => types.push(label.message.type) })
  const near = await (await startRelay({ services, broker })).fleet('servers', 'game-near')
  await until(() => near.bus.members().length === 1)
  expect(types).toContain('craftbus:roll-call')
  expect((await near.bus.requestAll('online')).replies).toEqual(new Map([['game-far', 'here']]))
})

test('a channel that no config names crosses the broker', async () => {
  const settings = { services, broker: await started(startRedis), channels: undefined }
  const [east, west] = [await startRelay(settings), await startRelay(settings)]
  const sender = await east.fleet('servers', 'game-1', { channel: 'hats:sync' })
  const hearer = await west.fleet('servers', 'game-2', { channel: 'hats:sync' })
  await until(() => sender.bus.members().includes('game-2'))
  sender.bus.publish('t', 'across')
  await until(() => hearer.heard.length > 0)
  expect(hearer.heard).toEqual(['across'])
})
