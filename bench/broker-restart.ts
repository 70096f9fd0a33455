import { setTimeout as sleep } from 'node:timers/promises'
import { BentoCache, bentostore } from 'bentocache'
import { memoryDriver } from 'bentocache/drivers/memory'
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis'
import { MessageBus, SyncedCache } from 'craftbus'
import { redisTransport } from 'craftbus/redis'
import { freePort, startMariaDb, startProgram, startRedis } from '../test/support/servers.ts'
import { CHANNEL, here, mapValues, ROUNDS, table, target } from './measure.ts'
import { KEYS, versionsTable } from './versions-table.ts'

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
  async SyncedCache({ port }, versions, name) {
    const bus = new MessageBus(redisTransport(`redis://127.0.0.1:${port}`), CHANNEL, name, {
      track: true,
      logger: SILENT,
    })
    await bus.register()
    const cache = new SyncedCache(bus, { type: 'changed', load: versions.read })
    return {
      get: (key) => cache.get(key),
      update: (key, save) => cache.update(key, save),
      close() {
        cache.close()
        return bus.unregister()
      },
    }
  },
  'bentocache, memory': (redis, versions) => bento(redis, versions, false),
  'bentocache, memory and Redis': (redis, versions) => bento(redis, versions, true),
}

/** Each kills Redis, or the third member's path to it, while writes go on. */
const OUTAGES = {
  'no restart': async () => {},
  async 'restart, all back together'(redis) {
    await redis.kill()
    await sleep(2000)
    await redis.start()
  },
  async 'restart, one back 1 s later'(redis, path) {
    await Promise.all([redis.kill(), path.kill()])
    await sleep(2000)
    await redis.start()
    await sleep(1000)
    await path.start()
  },
}

async function staleAfter(outage, create, versions) {
  await versions.reset()
  const redis = await startRedis()
  const port = await freePort()
  const path = await startProgram(process.execPath, [here('peers/pipe.mjs'), `${port}:${redis.port}`], 'ready')
  const members = await Promise.all([redis, redis, { port }].map((to, i) => create(to, versions, `m${i}`)))
  await sleep(500)
  for (const { get } of members) for (const key of KEYS) await get(key)
  const healed = sleep(1000).then(() => outage(redis, path))
  for (const [i, key] of KEYS.entries()) {
    // Not awaited: some of bentocache's deletes never settle after a restart.
    members[i % members.length].update(key, () => versions.write(key, 1)).catch(() => {})
    await sleep(5)
  }
  await healed
  await sleep(10_000)
  let stale = 0
  for (const { get } of members) for (const key of KEYS) if ((await get(key)) !== 1) stale++
  await Promise.race([Promise.all(members.map(({ close }) => close())), sleep(5000)])
  await Promise.all([redis.kill(), path.kill()])
  return stale
}

export async function brokerRestart() {
  const database = await startMariaDb()
  // ioredis reports each refused connection of bentocache's there.
  const { error } = console
  console.error = () => {}
  const counts = mapValues(CACHES, () => mapValues(OUTAGES, () => []))
  // This counts entries, not time, so the caches run side by side, each with its own Redis and table.
  await Promise.all(
    Object.entries(CACHES).map(async ([name, create], index) => {
      const versions = versionsTable(database.url, `versions${index}`)
      for (const [kind, outage] of Object.entries(OUTAGES)) {
        const rounds = kind === 'no restart' ? 1 : ROUNDS
        while (counts[name][kind].length < rounds) counts[name][kind].push(await staleAfter(outage, create, versions))
      }
      await versions.close()
    }),
  )
  console.error = error
  table(
    'Stale entries of 3,000 in the worst round, ten seconds after the last write',
    mapValues(counts, (kinds) => mapValues(kinds, (rounds) => Math.max(...rounds))),
  )
  target('stale entries in any round', Math.max(...Object.values(counts.SyncedCache).flat()), { atMost: 0 })
  await database.kill()
}
