import { expect, onTestFinished, test } from 'vitest'
import { SyncedCache } from '../../../src/index.ts'
import { redisTransport } from '../../../src/transports/brokers/redis.ts'
import { member, numbers, until } from '../../support/basics.ts'
import { managed, slowPath } from '../../support/brokers.ts'
import { startRedis } from '../../support/servers.ts'

const KEYS = numbers(300, 'key-')

test('every cache ends equal to the database after Redis restarts under writes, with one member back later', async () => {
  const redis = await managed(startRedis())
  const path = await slowPath(redis.port)
  const database = new Map(KEYS.map((key) => [key, 0]))
  const urls = [redis.url, redis.url, `redis://127.0.0.1:${path.port}`]
  const members = await Promise.all(urls.map((url, i) => member(redisTransport(url), `m${i}`)))
  // Without maxAge, only a message or a gap can mend an entry.
  const options = { type: 'changed', load: async (key) => database.get(key), maxAge: 0 }
  const caches = members.map(({ bus }) => new SyncedCache(bus, options))
  onTestFinished(() => caches.forEach((cache) => void cache.close()))
  await Promise.all(caches.flatMap((cache) => KEYS.map((key) => cache.get(key))))

  // Each stage has its own keys, so that a later write cannot cover for a lost one.
  let stage = 0
  const writeUntil = async (done) => {
    const keys = KEYS.slice(60 * stage, 60 * ++stage)
    let writes = 0
    await until(async () => {
      const key = keys[writes % keys.length]
      await caches[writes++ % caches.length].update(key, async () => void database.set(key, writes))
      return writes >= keys.length && done()
    })
  }
  const connected = () => members.map(({ bus }) => Number(bus.connected)).join('')
  await writeUntil(() => true)
  await Promise.all([writeUntil(() => connected() === '000'), redis.kill()])
  path.rates.up = 0
  await Promise.all([writeUntil(() => connected() === '110'), redis.start()])
  await writeUntil(() => true)
  path.rates = {}
  await writeUntil(() => connected() === '111')

  const held = (cache) => Promise.all(KEYS.map((key) => cache.get(key)))
  const saved = [...database.values()]
  await expect.poll(() => Promise.all(caches.map(held)), { timeout: 30_000 }).toEqual([saved, saved, saved])
})
