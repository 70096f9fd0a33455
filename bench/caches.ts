import { setTimeout as sleep } from 'node:timers/promises'
import { BentoCache, bentostore } from 'bentocache'
import { memoryDriver } from 'bentocache/drivers/memory'
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis'
import { MessageBus, SyncedCache } from 'craftbus'
import { redisTransport } from 'craftbus/redis'
import { startMariaDb, startRedis } from '../test/support/servers.ts'
import { simulate } from '../test/support/simulation.ts'
import { CHANNEL, interleaved, mapValues, quantile, startRelay, table, target, worker } from './measure.ts'
import { KEYS, versionsTable } from './versions-table.ts'

export async function simulation() {
  const totals = await simulate(1000, 1_000_000)
  table(`Simulation: ${totals.writes} writes and ${totals.restarts} restarts in ${totals.histories} histories`, {
    SyncedCache: {
      'entries checked': totals.held,
      stale: totals.stale,
      'histories ending stale': totals.staleSeeds.length,
    },
    'plain recipe': {
      'entries checked': totals.plainHeld,
      stale: totals.plainStale,
      'histories ending stale': totals.plainStaleHistories,
    },
  })
  if (totals.stale > 0) console.log(`Seeds: ${totals.staleSeeds.join(', ')}`)
  target('stale entries', totals.stale, { atMost: 0 })
  target('stale entries with the plain recipe', totals.plainStale, { atLeast: 1 })
}

export async function freshness() {
  const database = await startMariaDb()
  const versions = versionsTable(database.url)
  await versions.reset()
  const members = Object.fromEntries(
    ['hub', 'survival', 'store', 'bot'].map((name) => [name, worker('freshness-worker.ts')]),
  )
  const relay = await startRelay({
    servers: {
      hub: { listen: 0, backend: await members.hub.call('listen') },
      survival: { listen: 0, backend: await members.survival.call('listen') },
    },
    link: { listen: 0 },
    services: { store: { token: 'store' }, bot: { token: 'bot' } },
  })
  for (const [name, { call }] of Object.entries(members))
    await call('start', name, relay.ports[name] ?? relay.ports.link, database.url, 4)

  const all = Object.values(members)
  const share = (index) => KEYS.filter((_, i) => i % all.length === index)
  const commits = (
    await Promise.all(all.map(({ call }, i) => call('write', share(i), 30_000 / all.length, 300 / all.length)))
  ).flat()
  await sleep(3000)
  const logs = await Promise.all(all.map(({ call }) => call('seen')))
  const byKey = logs.map((seen) =>
    Object.fromEntries(KEYS.map((key) => [key, seen.filter((change) => change.key === key)])),
  )
  const times = commits.map(({ key, version, at }) =>
    Math.max(...byKey.map((seen) => (seen[key].find((change) => change.version >= version)?.at ?? Infinity) - at)),
  )
  const quantiles = mapValues({ p50: 0.5, p99: 0.99, 'p99.99': 0.9999, max: 1 }, (q) => quantile(times, q))
  table(`From commit to fresh on all four members, over ${times.length} writes`, { milliseconds: quantiles })
  target('fresh within 1 s, %', (100 * times.filter((time) => time <= 1000).length) / times.length, { atLeast: 99.99 })
  await Promise.all([...all.map(({ kill }) => kill()), relay.kill(), versions.close()])
  await database.kill()
}

const SILENT = { debug() {}, info() {}, warn() {}, error() {} }

function bento({ port }, versions, withRedisLayer) {
  // Its defaults, which queue and retry through an outage, with the same five minutes as SyncedCache's maxAge.
  const connection = { host: '127.0.0.1', port }
  const store = bentostore().useL1Layer(memoryDriver({ maxItems: 10_000 }))
  if (withRedisLayer) store.useL2Layer(redisDriver({ connection }))
  const cache = new BentoCache({
    default: 'main',
    ttl: '5m',
    stores: { main: store.useBus(redisBusDriver({ connection, retryQueue: { enabled: true } })) },
  })
  return {
    get: (key) => cache.getOrSet({ key, factory: () => versions.read(key) }),
    update: (key, save) => save().then(() => cache.delete({ key })),
    close: () => cache.disconnectAll(),
  }
}

const CACHES = {
  async SyncedCache({ url }, versions, name) {
    const bus = new MessageBus(redisTransport(url), CHANNEL, name, { track: true, logger: SILENT })
    await bus.register()
    const cache = new SyncedCache(bus, { type: 'changed', load: versions.read })
    return {
      get: (key) => cache.get(key),
      update: (key, save) => cache.update(key, save),
      close: () => bus.unregister(cache.close()),
    }
  },
  'bentocache, memory': (redis, versions) => bento(redis, versions, false),
  'bentocache, memory and Redis': (redis, versions) => bento(redis, versions, true),
}

export async function brokerRestart() {
  const [database, redis] = [await startMariaDb(), await startRedis()]
  const versions = versionsTable(database.url)
  const run = async (create, restart) => {
    await versions.reset()
    await redis.kill()
    await redis.start()
    const members = await Promise.all(['a', 'b', 'c'].map((name) => create(redis, versions, name)))
    await sleep(500)
    for (const { get } of members) for (const key of KEYS) await get(key)
    const outage =
      restart &&
      sleep(1000)
        .then(redis.kill)
        .then(() => sleep(2000))
        .then(redis.start)
    const updates = []
    for (const [i, key] of KEYS.entries()) {
      updates.push(members[i % members.length].update(key, () => versions.write(key, 1)).catch(() => {}))
      await sleep(5)
    }
    await Promise.all([outage, ...updates])
    await sleep(restart ? 10_000 : 1000)
    let stale = 0
    for (const { get } of members) for (const key of KEYS) if ((await get(key)) !== 1) stale++
    await Promise.all(members.map(({ close }) => close()))
    return stale
  }
  // ioredis reports each refused connection of bentocache's there.
  const { error } = console
  console.error = () => {}
  const controls = {}
  for (const [name, create] of Object.entries(CACHES)) controls[name] = await run(create, false)
  const results = await interleaved(
    mapValues(CACHES, (create, name) => async () => ({
      'with no restart': controls[name],
      'after a restart': await run(create, true),
    })),
  )
  console.error = error
  table('Stale entries of 3,000, when Redis is killed for two seconds amid writes', results)
  target('stale entries', results.SyncedCache['after a restart'], { atMost: 0 })
  await Promise.all([versions.close(), redis.kill()])
  await database.kill()
}
