// Seeded histories of writes and faults, run through SyncedCache and through the plain recipe.

import { MessageBus, SyncedCache } from '../../src/index.ts'
import { readTrailer } from '../../src/message/trailer.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { seededRandom } from '../../src/testing/random.ts'
import { overPipe } from '../../src/transports/over-pipe.ts'
import { runWorld } from './lease-world.ts'
import { runLinkHistory } from './link-history.ts'
import { withVirtualClock } from './virtual-clock.ts'

const NAMES = ['hub', 'survival', 'creative', 'games', 'store']
const KEYS = Array.from({ length: 40 }, (_, i) => `k${i}`)
const PLAYERS = KEYS.slice(0, 7)
const MAX_AGE = 40_000
const SILENT = { debug() {}, info() {}, warn() {}, error() {} }
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
const ignore = () => {}

/** Save, publish, re-read, load on join: with SyncedCache's method names. */
function plainRecipe(bus, load) {
  const held = new Map()
  const read = async (key) => void held.set(key, await load(key))
  bus.subscribe('changed', ({ payload }) => held.has(payload) && read(payload))
  return {
    async get(key) {
      if (!held.has(key)) await read(key)
    },
    peek: (key) => (held.has(key) ? { value: held.get(key), stale: false } : undefined),
    pin(key) {
      read(key).catch(ignore)
      return () => held.delete(key)
    },
    async update(key, save) {
      await save()
      bus.publish('changed', key)
      await read(key)
    },
    announceAll() {
      for (const key of KEYS) bus.publish('changed', key)
      for (const key of held.keys()) read(key).catch(ignore)
    },
    close: ignore,
  }
}

/**
 * With `unseen`, a Java member writes too and any process may die, so only maxAge can bound staleness. Without it,
 * maxAge is off, and a process stops only once all the others have heard it. `stops` replays those choices.
 */
async function runHistory({ seed, writes, unseen, plain, stops }, advance) {
  const script = seededRandom(seed)
  const jitter = seededRandom(~seed)
  const pick = (items) => items[Math.floor(script() * items.length)]
  const network = new MemoryNetwork({ seed })
  const database = new Map(KEYS.map((key) => [key, 0]))
  const where = new Map()
  const trouble = { slow: 5, failing: 0 }
  const nodes = NAMES.map((name) => ({ name, transport: network.backend(name) }))
  // These two have one connection each, as a member on a broker does.
  const [store, plugin] = [nodes.at(-1).transport, network.backend('java')]
  for (const each of [store, plugin]) each.join('connection')
  const java = new MessageBus(plugin, 'sim:sync', 'java', { logger: SILENT, track: false })
  void java.register()

  const hanging = (read) => (keys) => (trouble.hanging ? new Promise(ignore) : read(keys))

  async function load(key) {
    await sleep(jitter() * trouble.slow)
    const value = database.get(key)
    await sleep(jitter() * trouble.slow)
    if (key === trouble.badKey || jitter() < trouble.failing) throw new Error('The database failed')
    return value
  }

  /** Rows are read at different moments, and one bad key fails them all. */
  async function loadMany(keys) {
    const rows = await Promise.all(
      keys.map(async (key) => [key, await sleep(jitter() * trouble.slow).then(() => database.get(key))]),
    )
    await sleep(jitter() * trouble.slow)
    if (keys.includes(trouble.badKey) || jitter() < trouble.failing) throw new Error('The database failed')
    return new Map(rows)
  }

  function start(node) {
    const run = { dead: false, saving: 0, heard: new Set(), pins: new Map() }
    const open = (member) => {
      const receive = (data) => {
        run.heard.add(readTrailer(data)?.run)
        member.receive(data)
      }
      const inner = node.transport.pipe.open({ ...member, receive })
      const send = (data) => {
        run.instance ??= readTrailer(data)?.run
        return !run.dead && inner.send(data)
      }
      return Object.create(inner, { send: { value: send } })
    }
    run.bus = new MessageBus(overPipe({ ridesOnPlayers: true, open }), 'sim:sync', node.name, {
      logger: SILENT,
      track: !plain,
    })
    const reads = script() < 0.5 ? { load: hanging(load) } : { loadMany: hanging(loadMany) }
    const options = { type: 'changed', ...reads, loadTimeout: 8000, maxAge: unseen ? MAX_AGE : 0, maxEntries: 25 }
    run.cache = plain ? plainRecipe(run.bus, load) : new SyncedCache(run.bus, options)
    void run.bus.register()
    node.run = run
  }

  function move(player, to) {
    const from = where.get(player)
    from?.run.pins.get(player)()
    from?.transport.leave(player)
    where.set(player, to)
    to?.run.pins.set(player, to.run.cache.pin(player))
    to?.transport.join(player)
  }

  const chosen = []
  function restart(node, crash) {
    const { run } = node
    const known =
      run.instance !== undefined && nodes.every((other) => other === node || other.run.heard.has(run.instance))
    chosen.push(stops ? stops[chosen.length] : (unseen || known) && (crash || run.saving === 0))
    if (!chosen.at(-1)) return
    run.dead = crash
    run.cache.close()
    void run.bus.unregister()
    run.dead = true
    for (const [player, at] of where) if (at === node) move(player, undefined)
    start(node)
  }

  let committed = 0
  function write({ run }, key, before, after) {
    const save = async () => {
      await sleep(before)
      if (!run.dead) database.set(key, ++committed)
      await sleep(after)
      run.saving--
    }
    run.saving++
    run.cache.update(key, save).catch(ignore)
  }

  nodes.forEach(start)
  const backends = nodes.slice(0, -1)
  // Each history has only some kinds of fault. With all of them, the re-read after one would cover for the rest.
  const has = Object.fromEntries(
    ['empty', 'loss', 'delay', 'partition', 'failing', 'hanging', 'bulk', 'outage', 'restart'].map((kind) => [
      kind,
      script() < 0.45,
    ]),
  )
  const some = (kind, values) => (has[kind] ? pick(values) : 0)
  if (!has.empty) for (const node of backends) node.transport.join('idler')
  for (let issued = 0; issued < writes; await advance(Math.floor(script() * 150))) {
    const dice = script()
    if (dice < 0.55) {
      write(pick(nodes), pick(KEYS), script() * 30, script() * 30)
      issued++
    } else if (dice < 0.555 && has.bulk) {
      for (const key of KEYS) database.set(key, -database.get(key) - script())
      pick(nodes).run.cache.announceAll()
    } else if (dice < 0.8) pick(nodes).run.cache.get(pick(KEYS)).catch(ignore)
    else if (dice < 0.88) move(pick(PLAYERS), pick([...backends, undefined]))
    else if (dice < 0.9)
      network.setFaults({
        loss: some('loss', [0, 0.05, 0.5]),
        duplication: pick([0, 0.3]),
        delay: [0, some('delay', [0, 50, 6000])],
      })
    else if (dice < 0.91) network.partition(...NAMES.filter(() => some('partition', [0, 0, 0, 1])))
    else if (dice < 0.93)
      Object.assign(trouble, {
        slow: pick([5, 200, 3000]),
        failing: some('failing', [0, 0, 0.3, 1]),
        badKey: some('failing', [0, pick(KEYS)]),
        hanging: some('hanging', [0, 0, 1]),
      })
    else if (dice < 0.94) store[some('outage', [0, 0, 1]) ? 'leave' : 'join']('connection')
    else if (dice < 0.96 && has.restart) restart(pick(nodes), script() < 0.6)
    else if (dice >= 0.96 && unseen) {
      const key = pick(KEYS)
      database.set(key, -issued - script())
      java.publish('changed', key)
    }
  }

  network.heal()
  store.join('connection')
  Object.assign(trouble, { slow: 5, failing: 0, badKey: 0, hanging: 0 })
  for (const node of backends) node.transport.join('idler')
  await advance(30_000 + (has.hanging ? 40_000 : 0) + (unseen ? MAX_AGE : 0))
  let [held, stale] = [0, 0]
  for (const node of nodes) {
    for (const key of KEYS) {
      const entry = node.run.cache.peek(key)
      const pinned = where.get(key) === node
      // An unpinned value past maxAge says that it is stale, and is read again when it is asked for.
      if ((!entry || (unseen && entry.stale)) && !pinned) continue
      held++
      if (entry?.stale !== false || entry.value !== database.get(key)) stale++
    }
  }
  return { committed, held, stale, stops: chosen }
}

/** Every fourth history has losses that nobody can see. */
export async function simulate(firstSeed, wantedWrites, { withPlain = true } = {}) {
  const totals = {
    histories: 0,
    writes: 0,
    restarts: 0,
    held: 0,
    stale: 0,
    staleSeeds: [],
    plainHeld: 0,
    plainStale: 0,
    plainStaleHistories: 0,
  }
  for (let seed = firstSeed; totals.writes < wantedWrites; seed++) {
    const history = { seed, writes: 400, unseen: seed % 4 === 0 }
    const synced = await withVirtualClock(seed, (advance) => runHistory(history, advance))
    totals.histories++
    totals.writes += synced.committed
    totals.restarts += synced.stops.filter(Boolean).length
    totals.held += synced.held
    totals.stale += synced.stale
    if (synced.stale > 0) totals.staleSeeds.push(seed)
    if (!withPlain) continue
    const plain = await withVirtualClock(seed, (advance) =>
      runHistory({ ...history, plain: true, stops: synced.stops }, advance),
    )
    totals.plainHeld += plain.held
    totals.plainStale += plain.stale
    if (plain.stale > 0) totals.plainStaleHistories++
  }
  return totals
}

/** The same over the link, with the real relay's streams and the real client. */
export async function simulateLinks(firstSeed, wantedWrites) {
  const totals = {
    histories: 0,
    harmless: 0,
    writes: 0,
    messages: 0,
    checked: 0,
    held: 0,
    stale: 0,
    gaps: 0,
    needless: {},
    faults: [],
  }
  for (let seed = firstSeed; totals.writes < wantedWrites; seed++) {
    const result = await withVirtualClock(seed, (advance) => runLinkHistory({ seed, writes: 600 }, advance))
    totals.histories++
    totals.harmless += Number(result.isHarmless)
    totals.writes += result.committed
    for (const figure of ['messages', 'checked', 'held', 'stale', 'gaps']) totals[figure] += result[figure]
    for (const reason of result.needless) totals.needless[reason] = (totals.needless[reason] ?? 0) + 1
    const faults = result.stale > 0 ? [...result.faults, `${result.stale} keys end stale`] : result.faults
    if (faults.length > 0) totals.faults.push(`Seed ${seed}: ${faults[0]}`)
  }
  return totals
}

/** A game with leases, on the real link and a database on the virtual clock. */
export async function simulateLeases(makeGame, firstSeed, histories) {
  const totals = { drawn: new Set(), faults: [] }
  for (let seed = firstSeed; seed < firstSeed + histories; seed++) {
    const result = await withVirtualClock(seed, (advance) => runWorld(makeGame, { seed, steps: 300 }, advance))
    for (const kind of result.drawn) totals.drawn.add(kind)
    for (const [figure, count] of Object.entries(result.counts)) totals[figure] = (totals[figure] ?? 0) + count
    totals.faults.push(...result.faults.slice(0, 1))
  }
  return totals
}
