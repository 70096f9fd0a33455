// What a cache asks of its database: batches, the order of a re-read, and outages.
import fc from 'fast-check'
import { afterEach, beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { Message, SyncedCache } from '../../src/index.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { CHANNEL, member, numbers, withPlayer } from '../support/basics.ts'
import { startVirtualClock } from '../support/virtual-clock.ts'

let clock
beforeEach(() => {
  clock = startVirtualClock(1)
})
afterEach(() => clock.stop())

const pass = (ms = 0) => clock.advance(ms)

/** A read takes 1 ms, and gives `db.value` as it was when the read began. */
async function setUp(kind, held = 0, options = {}) {
  const network = new MemoryNetwork()
  const hub = network.backend('hub')
  hub.join()
  const { bus, logger } = await member(hub, 'hub', { track: false })
  const db = { value: 0, state: 'up', bad: new Set(), calls: [], outstanding: 0 }
  const read = async (keys) => {
    const { value } = db
    db.calls.push(keys)
    db.outstanding++
    await new Promise((resolve) => db.state !== 'hung' && setTimeout(resolve, 1))
    db.outstanding--
    if (db.state === 'down' || keys.some((key) => db.bad.has(key))) throw new Error('failed')
    return new Map(keys.filter((key) => key !== 'absent').map((key) => [key, value]))
  }
  const reads = kind === 'load' ? { load: async (key) => (await read([key])).get(key) } : { loadMany: read }
  const cache = new SyncedCache(bus, { type: 't', maxEntries: 20_000, ...reads, ...options })
  onTestFinished(() => cache.close())
  const keys = numbers(held)
  await Promise.all([...keys.map((key) => cache.get(key)), pass(1)])
  db.calls.length = 0
  const raw = withPlayer(network, 'raw').pipe.open({ channel: CHANNEL, receive() {} })
  const send = (type, payload) => {
    raw.send(new Message(type, 'raw', payload).encode())
    return pass()
  }
  const behind = () => keys.filter((key) => cache.peek(key).stale || cache.peek(key).value !== db.value)
  return { network, hub, bus, logger, cache, db, send, behind, gap: () => send('craftbus:gap') }
}

describe('loadMany', () => {
  test('gets and pins of one tick share batches of at most 500, and a missing key is undefined', async () => {
    const { cache, db } = await setUp('loadMany')
    cache.pin('pinned')
    const gets = [...numbers(600), 'absent', '0'].map(async (key) => cache.get(await key))
    await pass(1)
    expect(await Promise.all(gets)).toEqual([...Array(600).fill(0), undefined, 0])
    expect(db.calls.map((keys) => keys.length)).toEqual([500, 102])
    expect(cache.peek('absent')).toEqual({ value: undefined, stale: false })
  })

  test('a key that changes while its batch runs is read again, alone', async () => {
    const { cache, db, send } = await setUp('loadMany')
    const early = [cache.get('a'), cache.get('b')]
    await pass()
    db.value = 1
    await send('t', 'a')
    const late = [cache.get('a'), cache.get('b')]
    await pass(2)
    expect([await Promise.all([...early, ...late]), db.calls]).toEqual([
      [0, 0, 1, 0],
      [['a', 'b'], ['a']],
    ])
  })

  test('a re-read of 10,000 keys is 20 calls', async () => {
    const { db, gap, behind } = await setUp('loadMany', 10_000)
    db.value = 1
    await gap()
    await pass(1010)
    expect([behind(), db.calls.length]).toEqual([[], 20])
  })

  test('one bad key fails only its own get', async () => {
    const { cache, db } = await setUp('loadMany')
    db.bad.add('0')
    const results = Promise.allSettled(numbers(500).map((key) => cache.get(key)))
    await pass(20)
    expect((await results).map(({ status }) => status)).toEqual(['rejected', ...Array(499).fill('fulfilled')])
    expect(db.calls.length).toBeLessThan(20)
  })

  test('up to seven bad keys fail no other, even when a batch fails sooner than it loads', async () => {
    const property = fc.asyncProperty(fc.uniqueArray(fc.nat(499), { minLength: 2, maxLength: 7 }), async (bad) => {
      const loadMany = async (keys) => {
        if (keys.some((key) => bad.includes(Number(key)))) throw new Error('not a UUID')
        await new Promise((resolve) => setTimeout(resolve, 2))
        return new Map()
      }
      const { cache } = await setUp('loadMany', 0, { loadMany })
      const rejected = []
      for (const key of numbers(500)) cache.get(key).catch(() => rejected.push(Number(key)))
      await pass(100)
      expect(new Set(rejected)).toEqual(new Set(bad))
    })
    await fc.assert(property, { seed: 12, numRuns: 15 })
  })

  test.each([
    [() => [{ key: 'a' }], /must return a Map/],
    [() => undefined, /must return a Map/],
    [() => new Map([[7, 'x']]), /keys as strings, not of type number/],
  ])('a result of the wrong shape names the cause', async (loadMany, cause) => {
    const { cache, bus } = await setUp('loadMany', 0, { loadMany })
    await expect(cache.get('7')).rejects.toThrow(cause)
    expect(() => new SyncedCache(bus, { type: 't' })).toThrow(/load or loadMany must be a function/)
  })
})

describe.each(['load', 'loadMany'])('with %s', (kind) => {
  test('pinned keys come first, also after a second gap in the middle of a re-read', async () => {
    const { cache, db, gap, behind } = await setUp(kind, 5000, { concurrency: 2 })
    const pinned = numbers(4, 'p')
    for (const key of pinned) cache.pin(key)
    await pass(5)
    for (const gapAfter of [0, 1500]) {
      while (db.calls.flat().length < gapAfter) await pass(1)
      db.value++
      await gap()
      db.calls.length = 0
      while (db.calls.flat().length < 4) await pass(1)
      expect(db.calls.flat().slice(0, 4).sort()).toEqual(pinned)
    }
    await pass(3000)
    expect(behind()).toEqual([])
  })

  test('while the database is down the whole cache probes, and it recovers by itself', async () => {
    const { db, gap, behind } = await setUp(kind, 10_000)
    Object.assign(db, { state: 'down', value: 1 })
    await gap()
    await pass(60_000)
    expect(db.calls.length).toBeLessThan(60)
    db.state = 'up'
    await pass(12_000)
    expect(behind()).toEqual([])
  })

  test('while it hangs, loads stay under twice the concurrency, and it recovers though they never end', async () => {
    const { db, gap, behind } = await setUp(kind, 10_000, { loadTimeout: 50 })
    Object.assign(db, { state: 'hung', value: 1 })
    await gap()
    await pass(30_000)
    expect(db.outstanding).toBeLessThanOrEqual(16)
    db.state = 'up'
    await pass(32_000)
    expect(behind()).toEqual([])
  })

  test('one bad key slows no other, however long it has been failing', async () => {
    const { db, send, gap, behind, cache } = await setUp(kind, 1000)
    const errors = new Set()
    cache.on('loadError', ({ key }) => errors.add(key))
    db.bad.add('7')
    db.value = 1
    await gap()
    await pass(1200)
    expect(behind()).toEqual(['7'])
    await pass(120_000)
    db.value = 2
    await send('t', '8')
    await pass(1)
    expect([cache.peek('8'), errors]).toEqual([{ value: 2, stale: false }, new Set(['7'])])
  })

  test('however many keys are bad, the rest become fresh', async () => {
    const property = fc.asyncProperty(fc.uniqueArray(fc.nat(199), { maxLength: 120, size: 'max' }), async (bad) => {
      const { db, gap, behind, cache } = await setUp(kind, 200)
      Object.assign(db, { bad: new Set(bad.map(String)), value: 1 })
      await gap()
      await pass(60_000)
      expect(new Set(behind())).toEqual(db.bad)
      cache.close()
    })
    await fc.assert(property, { seed: 11, numRuns: 15 })
  })
})

test('announceAll makes the caches of its type re-read, here and elsewhere, and is retried', async () => {
  const { network, hub, bus, cache, db, behind } = await setUp('loadMany', 3)
  const other = await member(network.service('other'), 'other')
  const [same, different] = ['t', 'u'].map((type) => new SyncedCache(other.bus, { type, load: () => db.value }))
  await Promise.all([same.get('k'), different.get('k')])
  hub.leave()
  db.value = 1
  cache.announceAll()
  expect(behind()).toHaveLength(3)
  await pass(60_000)
  expect([db.calls, other.gaps, bus.connected]).toEqual([[numbers(3)], [], false])
  hub.join()
  await pass(60_000)
  expect(other.gaps).toEqual([{ reason: 'announced', origin: 'hub', type: 't' }])
  expect([same.peek('k'), different.peek('k')]).toEqual([
    { value: 1, stale: false },
    { value: 0, stale: false },
  ])
})
