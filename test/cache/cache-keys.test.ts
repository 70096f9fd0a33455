import { readFileSync } from 'node:fs'
import { expect, onTestFinished, test, vi } from 'vitest'
import { SyncedCache } from '../../src/index.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { member } from '../support/basics.ts'

const { alike, distinct } = JSON.parse(readFileSync(new URL('../scenarios/keys.json', import.meta.url), 'utf8'))

async function cacheWith(options) {
  const { bus } = await member(new MemoryNetwork().service('hub'), 'hub')
  const cache = new SyncedCache(bus, { type: 't', ...options })
  onTestFinished(() => cache.close())
  return cache
}

async function isReread(held, announced) {
  const cache = await cacheWith({ load: String })
  await cache.get(held)
  cache.announce(announced)
  return cache.peek(held).stale
}

test.each(alike)('%s is re-read when %s is announced, and the other way round', async (a, b) => {
  expect([await isReread(a, b), await isReread(b, a)]).toEqual([true, true])
})

test.each(distinct)('%s is not re-read when %s is announced', async (a, b) => {
  expect(await isReread(a, b)).toBe(false)
})

test('two spellings stay two keys, and one that is evicted takes only itself away', async () => {
  const cache = await cacheWith({ load: String, maxEntries: 2 })
  for (const key of ['ALEX', 'alex', 'Alex']) expect(await cache.get(key)).toBe(key)
  cache.announce('aLEX')
  expect(['ALEX', 'alex', 'Alex'].map((key) => cache.peek(key)?.stale)).toEqual([undefined, true, true])
})

const table = (same) => (keys) =>
  new Map(['Alex', 'Sam'].filter((row) => keys.some((key) => same(key, row))).map((row) => [row, `${row}'s`]))
const getAll = (cache, keys) => Promise.all(keys.map((key) => cache.get(key)))

test('a row that loadMany returns under its own spelling answers the key that was asked', async () => {
  const cache = await cacheWith({ loadMany: table((key, row) => key.toLowerCase() === row.toLowerCase()) })
  expect(await getAll(cache, ['alex', 'nobody'])).toEqual(["Alex's", undefined])
  expect(await getAll(cache, ['sam', 'Sam', 'SAM'])).toEqual(Array(3).fill("Sam's"))
})

test("where the database tells spellings apart, one is not given another's row", async () => {
  const cache = await cacheWith({ loadMany: table((key, row) => key === row) })
  expect(await getAll(cache, ['alex', 'Alex'])).toEqual([undefined, "Alex's"])
})

test('among rows that nobody asked for, another spelling is an error that names both', async () => {
  const cache = await cacheWith({ loadMany: vi.fn(table(() => true)) })
  await expect(cache.get('alex')).rejects.toThrow(/asked for "alex", and returned "Alex"/)
  expect(await cache.get('Alex')).toBe("Alex's")
})
