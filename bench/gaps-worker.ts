// One cache with no network and no database, so that only its own work is timed.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Message, MessageBus, SyncedCache } from 'craftbus'
import { CHANNEL, QUIET, serve } from './measure.ts'
import { keys } from './versions-table.ts'

const GAPS = Array.from({ length: 200 }, (_, id) => new Message('craftbus:gap', `m${id}`))
/** The same work at either size, and enough of it to time. */
const GAPS_A_ROUND = 100_000
const KEYS_A_ROUND = 200_000

// Takes the random wait out of the re-read.
Math.random = () => 0
/** The cache's clock is moved on between re-reads, so that it does not pace them. */
const realNow = performance.now.bind(performance)
let skippedMs = 0
performance.now = () => realNow() + skippedMs

let member
let cache
let held
let size
let reread = {}

const transport = {
  open(opened) {
    member = opened
    return { confirmed: Promise.resolve(), connected: true, heardUntil: () => Infinity, close: async () => {} }
  },
}

function load(key) {
  if (--reread.left === 0) reread.resolve()
  return key
}

const loadMany = (wanted) => new Map(wanted.map((key) => [key, load(key)]))

async function gapsThenReread(bursts) {
  skippedMs += 5000
  // Keys that nobody asks for would be dropped.
  for (const key of held) cache.peek(key)
  const loaded = new Promise((resolve) => {
    reread = { left: size, resolve }
  })
  // This timer fires just before the cache's own.
  setTimeout(() => {
    reread.started = performance.now()
  })
  const started = performance.now()
  for (let burst = 0; burst < bursts; burst++) for (const gap of GAPS) member.receive(gap)
  const gapsMs = performance.now() - started
  await loaded
  // The last loads have been called, and have yet to land.
  await nextTurn()
  return { gapsMs, rereadMs: performance.now() - reread.started }
}

serve({
  async fill(method, count) {
    size = count
    const bus = new MessageBus(transport, CHANNEL, 'hub', { logger: QUIET })
    await bus.register()
    const read = { load, loadMany }[method]
    cache = new SyncedCache(bus, { type: 'changed', [method]: read, maxAge: 0, maxEntries: size })
    held = keys(size)
    await Promise.all(held.map((key) => cache.get(key)))
  },
  async round() {
    const rereads = KEYS_A_ROUND / size
    let [gapsMs, rereadMs] = [0, 0]
    for (let i = 0; i < rereads; i++) {
      const times = await gapsThenReread(GAPS_A_ROUND / GAPS.length / rereads)
      gapsMs += times.gapsMs
      rereadMs += times.rereadMs
    }
    return { 'ns for a gap': (gapsMs * 1e6) / GAPS_A_ROUND, 'ns to re-read a key': (rereadMs * 1e6) / KEYS_A_ROUND }
  },
})
