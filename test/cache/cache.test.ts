import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { Message, SyncedCache } from '../../src/index.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { CHANNEL, member, numbers, withPlayer } from '../support/basics.ts'

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms)

/** With `manual`, each load waits in `loads` for the test to settle it. Otherwise it gives its own number. */
async function setUp({ manual = false, ...options } = {}) {
  const network = new MemoryNetwork()
  const hub = network.backend('hub')
  hub.join()
  const { bus, logger } = await member(hub, 'hub', { track: false })
  const other = await member(network.service('other'), 'other', { track: false })
  const loads = []
  const load = (key) =>
    new Promise((resolve, reject) => {
      loads.push({ key, resolve, reject })
      if (!manual) resolve(loads.length)
    })
  const cache = new SyncedCache(bus, { type: 't', load, ...options })
  onTestFinished(() => cache.close())
  const java = withPlayer(network, 'java').pipe.open({ channel: CHANNEL, receive() {} })
  const changed = (key, type = 't') => {
    java.send(new Message(type, 'java', key).encode())
    return pass()
  }
  return { hub, cache, loads, logger, other, changed, gap: () => changed('', 'craftbus:gap') }
}

test('callers share a load; one overtaken is never fresh; and however hot the key, one more load answers', async () => {
  const { cache, loads, changed } = await setUp({ manual: true })
  const early = [cache.get('k'), cache.get('k')]
  await changed('k')
  const late = [cache.get('k')]
  await changed('k')
  late.push(cache.get('k'))
  expect(loads).toHaveLength(1)
  loads[0].resolve('old')
  expect(await Promise.all(early)).toEqual(['old', 'old'])
  expect(cache.peek('k')).toEqual({ value: 'old', stale: true })
  await changed('k')
  loads[1].resolve('newer')
  expect(await Promise.all(late)).toEqual(['newer', 'newer'])
  await pass()
  loads[2].resolve('newest')
  await pass()
  expect([cache.peek('k'), loads.length]).toEqual([{ value: 'newest', stale: false }, 3])
})

test('a key that is neither held nor loading costs no read, and undefined is a value', async () => {
  const load = vi.fn()
  const { cache, changed, gap } = await setUp({ load })
  await changed('k')
  await gap()
  await pass(5000)
  expect(load).not.toHaveBeenCalled()
  await cache.get('k')
  await cache.get('k')
  expect(load).toHaveBeenCalledTimes(1)
  await expect(cache.get(7)).rejects.toThrow(/must be a string/)
})

test('update saves before it publishes, and returns with the cache refreshed', async () => {
  const { cache, other } = await setUp()
  await cache.get('k')
  const result = await cache.update('k', async () => {
    await pass()
    expect(other.heard).toEqual([])
    return 'saved'
  })
  expect([result, other.heard, cache.peek('k')]).toEqual(['saved', ['k'], { value: 2, stale: false }])
})

test('a failed save rejects and is still announced; a failed refresh does not reject', async () => {
  const { cache, other } = await setUp({ load: () => Promise.reject(new Error('down')) })
  await expect(cache.update('a', () => Promise.reject(new Error('half done')))).rejects.toThrow('half done')
  expect(await cache.update('b', () => 'saved')).toBe('saved')
  expect(other.heard).toEqual(['a', 'b'])
})

test('publishes that failed are retried when a player is back, merged by key and paced', async () => {
  const { hub, cache, other } = await setUp()
  hub.leave()
  for (const key of [...numbers(200), ...numbers(200)]) cache.announce(key)
  await pass(60_000)
  hub.join()
  await pass(1000)
  expect(other.heard.length).toBeLessThanOrEqual(51)
  await pass(60_000)
  expect([other.heard, other.gaps]).toEqual([numbers(200), []])
})

test('past the bound on retries, other members are told to re-read all of that type', async () => {
  const { hub, cache, other } = await setUp()
  hub.leave()
  for (const key of numbers(10_001)) cache.announce(key)
  hub.join()
  await pass(250_000)
  expect([other.heard.length, other.gaps]).toEqual([10_000, [{ reason: 'announced', origin: 'hub', type: 't' }]])
})

test('a pinned key loads fresh, is never evicted, reports changes, and is released by its last holder', async () => {
  const { cache, changed } = await setUp({ maxEntries: 2 })
  const changes = []
  await cache.get('alice')
  cache.on('change', (change) => change.key === 'alice' && changes.push(change))
  const release = cache.pin('alice')
  expect(await cache.get('alice')).toBe(2)
  for (const key of ['x', 'y', 'z']) await cache.get(key)
  await changed('alice')
  expect(['alice', 'x', 'y'].map((key) => cache.peek(key)?.value)).toEqual([6, undefined, 4])
  expect(changes).toEqual([
    { key: 'alice', value: 2, previous: 1 },
    { key: 'alice', value: 6, previous: 2 },
  ])
  const second = cache.pin('alice')
  release()
  release()
  await pass()
  expect(cache.peek('alice')).toBeDefined()
  second()
  expect(cache.peek('alice')).toBeUndefined()
})

test('a re-read that finds an equal value is no change', async () => {
  const { cache, changed } = await setUp({ load: () => ({ hat: 'halo' }) })
  const onChange = vi.fn()
  cache.on('change', onChange)
  await cache.get('k')
  await changed('k')
  expect(onChange).toHaveBeenCalledTimes(1)
})

test('gaps make everything stale at once, and merge into one limited re-read that a real change overtakes', async () => {
  const { cache, loads, gap, changed } = await setUp({ manual: true, concurrency: 2 })
  for (const key of numbers(10)) void cache.get(key)
  for (const load of loads.splice(0)) load.resolve('old')
  await pass()
  for (let i = 0; i < 5; i++) await gap()
  expect([cache.peek('3').stale, loads.length]).toEqual([true, 0])
  await pass(1000)
  expect(loads).toHaveLength(2)
  await changed('4')
  for (const load of loads) {
    load.resolve('new')
    await pass()
  }
  expect([loads.length, loads[2].key]).toEqual([10, '4'])
  expect(numbers(10).map((key) => cache.peek(key))).toEqual(Array(10).fill({ value: 'new', stale: false }))
})

test('a load that the re-read after a gap passed over is read again when it lands', async () => {
  const { cache, loads, gap } = await setUp({ manual: true })
  void cache.get('slow')
  await gap()
  await pass(1000)
  loads[0].resolve('old')
  await pass()
  loads[1].resolve('new')
  await pass()
  expect(cache.peek('slow')).toEqual({ value: 'new', stale: false })
})

test('a load that fails or hangs is reported and retried, and the old value stays stale meanwhile', async () => {
  const { cache, loads, changed, logger } = await setUp({ manual: true })
  const errors = []
  cache.on('loadError', ({ error }) => errors.push(error.message))
  cache.pin('k')
  loads[0].resolve('old')
  await changed('k')
  const reading = expect(cache.get('k')).rejects.toThrow('down')
  await pass()
  loads[1].reject(new Error('down'))
  await reading
  await pass(31_000)
  loads[2].resolve('too late')
  await pass()
  expect(cache.peek('k')).toEqual({ value: 'old', stale: true })
  loads[3].resolve('new')
  await pass()
  expect(cache.peek('k')).toEqual({ value: 'new', stale: false })
  expect(errors).toEqual(['down', 'A load took over 30000 ms'])
  expect(logger.has('Failed to load k')).toBe(true)
})

test('maxAge is on by default: an old value is stale, and a pinned one is renewed before that', async () => {
  const { cache } = await setUp()
  await cache.get('loose')
  cache.pin('pinned')
  for (let second = 0; second < 301; second++) {
    await pass(1000)
    expect(cache.peek('pinned').stale).toBe(false)
  }
  expect(cache.peek('loose')).toEqual({ value: 1, stale: true })
  expect(await cache.get('loose')).toBe(4)
})

test('close says so if nothing could carry its last changes', async () => {
  const empty = await member(new MemoryNetwork().backend('empty'), 'empty')
  const stranded = new SyncedCache(empty.bus, { type: 't', load: String })
  stranded.announce('k')
  stranded.close()
  expect(empty.logger.has('Closed the t cache with changes that no other member was told of')).toBe(true)

  const { cache, logger } = await setUp()
  cache.announce('k')
  cache.close()
  expect(logger.has('Closed the')).toBe(false)
})

test('close rejects what waits, and leaves no timer or listener', async () => {
  const { cache, changed, loads } = await setUp({ manual: true })
  const timersOfTheNetwork = vi.getTimerCount()
  cache.pin('a')
  const waiting = expect(cache.get('a')).rejects.toMatchObject({ code: 'CLOSED' })
  cache.close()
  await waiting
  loads[0].resolve(1)
  await changed('a')
  expect([loads.length, vi.getTimerCount(), cache.peek('a')]).toEqual([1, timersOfTheNetwork, undefined])
})

test('a pin that is released during its load leaves nothing cached, unless the key is asked for again', async () => {
  const { cache, loads } = await setUp({ manual: true })
  const releases = [cache.pin('quit'), cache.pin('asked')]
  const joining = cache.get('quit')
  for (const release of releases) release()
  void cache.get('asked')
  for (const load of loads) load.resolve('value')
  expect(await joining).toBe('value')
  await pass()
  expect([cache.peek('quit'), cache.peek('asked')?.value]).toEqual([undefined, 'value'])
})

test('close sends the gap that it owes', async () => {
  const { hub, cache, other } = await setUp()
  hub.leave()
  for (const key of numbers(100)) cache.announce(key)
  hub.join()
  cache.close()
  await pass()
  expect(other.gaps).toEqual([{ reason: 'announced', origin: 'hub', type: 't' }])
})

test('a backend with no player is deaf', async () => {
  const { hub, cache } = await setUp()
  await cache.get('k')
  hub.leave()
  await pass(4900)
  expect(cache.peek('k').stale).toBe(false)
  await pass(200)
  expect(await cache.get('k')).toBe(2)
})

test.each(['hub', 'another-id'])('a cache hears a bus with the id %s on its own server', async (id) => {
  const { hub, cache } = await setUp()
  const neighbour = new SyncedCache((await member(hub, id)).bus, { type: 't', load: String })
  await cache.get('k')
  await neighbour.update('k', () => {})
  expect(await cache.get('k')).toBe(2)
  neighbour.announceAll()
  expect(await cache.get('k')).toBe(3)
})

test('a request that is not sent, and an announcement that is retried, are no gap for anyone', async () => {
  const network = new MemoryNetwork()
  const hub = network.backend('hub')
  hub.join()
  const [{ bus }, other] = [await member(hub, 'hub'), await member(network.service('other'), 'other')]
  const cache = new SyncedCache(bus, { type: 't', load: String })
  await pass(6000)
  hub.leave()
  await expect(bus.request('other', 'q')).rejects.toMatchObject({ code: 'NOT_SENT' })
  await cache.update('k', () => {})
  hub.join()
  await pass(30_000)
  expect([other.heard, other.gaps]).toEqual([['k'], []])
})

test('a gap drops the keys that have expired unused, and re-reads the others', async () => {
  const { cache, loads, gap } = await setUp()
  for (const key of ['unused', 'peeked']) await cache.get(key)
  await pass(301_000)
  await cache.get('recent')
  loads.length = 0
  await gap()
  cache.peek('peeked')
  await pass(1000)
  expect([loads.map(({ key }) => key), cache.peek('unused')]).toEqual([['peeked', 'recent'], undefined])
})

test.each([0, 250])('gaps without end cost a bounded number of reads, with loads of %d ms', async (ms) => {
  const reads = { pinned: 0, unused: 0 }
  const load = async (key) => {
    if (ms > 0) await new Promise((resolve) => setTimeout(resolve, ms))
    return ++reads[key]
  }
  const { cache, gap } = await setUp({ load })
  cache.pin('pinned')
  void cache.get('unused')
  for (const _ of numbers(1000)) {
    await gap()
    await pass(100)
  }
  await pass(7000)
  expect([reads.unused, cache.peek('unused'), cache.peek('pinned').stale]).toEqual([4, undefined, false])
  expect(reads.pinned).toBeLessThan(35)
})
