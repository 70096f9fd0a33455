// One seeded history of players who switch servers and collect items, and the rules that leases must keep.
import { pause } from '../../src/base/timing.ts'
import { Leases, MessageBus } from '../../src/index.ts'
import { seededRandom } from '../../src/testing/random.ts'
import { VirtualDatabase } from './virtual-database.ts'
import { SILENT, VirtualRelay, VirtualRoute } from './virtual-link.ts'

const CHANNEL = 'sim:sync'
const PLAYERS = ['alex', 'sam', 'kim']
/** These come and go, and overlap. Only a kill or a freeze may lose an item, and only one that its victim had. */
const FAULTS = ['relay-stop', 'relay-kill', 'cut', 'stall', 'database', 'backup', 'kill', 'freeze']
/** These last for a whole history. */
const SET_UPS = ['twins', 'slow-pools', 'slow-checks']
const ignore = () => {}

export async function runLeaseHistory({ seed, steps }, advance) {
  const script = seededRandom(seed)
  const pick = (items) => items[Math.floor(script() * items.length)]
  const [kinds, setUps] = [FAULTS, SET_UPS].map((all) => all.filter(() => script() < 0.35))
  const relay = new VirtualRelay({ channel: CHANNEL })
  const database = new VirtualDatabase()
  /** By player: the items that are committed, and how often their data was loaded. */
  const [stored, loads] = [[], 0].map((empty) => new Map(PLAYERS.map((player) => [player, empty])))
  const collected = []
  /** The loads whose final save has committed. */
  const finished = new Set()
  const faults = []
  const totals = { switches: 0, saves: 0, lost: 0 }
  const visits = new Map()

  function start(id) {
    const isSlow = setUps.includes('slow-pools')
    const server = { id, route: new VirtualRoute(relay), diedOrFrozeUntil: -1 }
    if (isSlow) Object.assign(server, { poolSize: 2, distanceMs: 30 })
    const bus = new MessageBus(server.route, CHANNEL, id, { logger: SILENT })
    server.leases = new Leases(bus, database.pool(server), {
      name: 'items',
      checkEvery: setUps.includes('slow-checks') ? pick([1000, 8000]) : 1000,
      load: (transaction, player) => {
        const load = loads.get(player) + 1
        transaction.onCommit(() => loads.set(player, load))
        return { load, items: stored.get(player) }
      },
      save: async (transaction, player, { load, items, final }) => {
        if (isSlow) await pause(pick([0, 0, 0, 3000]))
        transaction.onCommit(() => {
          totals.saves++
          if (load !== loads.get(player)) faults.push(`${id} saved ${player}, whom another had loaded since`)
          if (stored.get(player).some((item) => !items.includes(item))) faults.push(`${id} undid a save of ${player}`)
          stored.set(player, items)
          if (final) finished.add(`${player} ${load}`)
        })
      },
    })
    bus.register().catch(ignore)
    return server
  }

  function quit(visit) {
    void Promise.resolve(visit?.server.thawed).then(() => {
      visit?.stop.abort()
      visit?.lease?.release().catch(ignore)
    })
  }

  /** The old server sees the quit only after the new one has the player, or in a bad case long after. */
  function move(player, server) {
    const before = visits.get(player)
    const visit = server && { player, server, since: performance.now(), stop: new AbortController() }
    visits.set(player, visit)
    void pause(server ? pick([0, 5, 50, 30_000]) : 0).then(() => quit(before))
    if (!server) return
    totals.switches++
    const hold = (lease) => {
      // It was asked for again while it loaded.
      if (!lease.held) return
      visit.lease = lease
      lease.source(async ({ final }) => {
        await server.stalled
        return { ...lease.value, final }
      })
      if (visit.stop.signal.aborted) quit(visit)
      lease.on('end', ({ reason }) => {
        if (reason === 'lost') totals.lost++
        const isSaved = finished.has(`${player} ${lease.value.load}`)
        if (reason !== 'unknown' && isSaved === (reason === 'lost'))
          faults.push(
            `The lease of ${player} ended as ${reason}, and its final save ${isSaved ? 'had' : 'had not'} landed`,
          )
      })
    }
    server.leases.acquire(player, { signal: visit.stop.signal }).then(hold, ignore)
  }

  function play(player) {
    const visit = visits.get(player)
    const { lease, server } = visit ?? {}
    if (!lease?.held || server.thawed || server.stalled) return
    const item = collected.push(visit) - 1
    lease.value = { ...lease.value, items: [...lease.value.items, item] }
    if (script() > 0.3) return
    const check = () =>
      stored.get(player).includes(item) || faults.push(`A save of ${player} was confirmed, and is not there`)
    lease.save().then(check, ignore)
  }

  /** Gives the field a promise that is pending for that long. */
  async function block(owner, field, ms) {
    await Object.assign(owner, { [field]: pause(ms) })[field]
    owner[field] = undefined
  }

  async function breakRoute({ route }, state, over) {
    route.state = state
    if (state === 'refuses') route.cut()
    await over
    route.state = 'open'
  }

  const restartRelay = (how) => async (_, ms) => {
    relay[how]()
    await pause(ms)
    relay.start()
  }

  const TROUBLES = {
    'relay-stop': restartRelay('stop'),
    'relay-kill': restartRelay('kill'),
    cut: (server, ms) => breakRoute(server, pick(['refuses', 'refuses', 'swallows']), pause(ms)),
    stall: (server, ms) => block(server, 'stalled', 2 * ms),
    backup: (_, ms) => block(database, 'writable', ms),
    async database(_, ms) {
      database.failing = pick([0.1, 1])
      await pause(ms)
      database.failing = 0
    },
    kill(server) {
      Object.assign(server, { thawed: new Promise(ignore), diedOrFrozeUntil: Infinity }).route.kill()
      servers[servers.indexOf(server)] = start(server.id)
    },
    freeze(server, ms) {
      server.diedOrFrozeUntil = performance.now() + ms
      return breakRoute(server, 'swallows', block(server, 'thawed', ms))
    },
  }

  /** A kill waits for a freeze to end, as the end of that would wake the victim. */
  const troubles = new Set()
  async function trouble(kind) {
    const group = { 'relay-kill': 'relay-stop', kill: 'freeze' }[kind] ?? kind
    if (troubles.has(group)) return
    troubles.add(group)
    await TROUBLES[kind](pick(servers), pick([300, 3000, 25_000]))
    await pause(4000)
    troubles.delete(group)
  }

  const servers = ['hub', 'survival', setUps.includes('twins') ? 'hub' : 'games'].map(start)
  await advance(5000)
  for (let step = 0; step < steps; step++) {
    const dice = script()
    if (dice < 0.65) play(pick(PLAYERS))
    else if (dice < 0.92) move(pick(PLAYERS), pick([...servers, ...servers, undefined]))
    else if (kinds.length > 0) void trouble(pick(kinds))
    await advance(troubles.size > 0 && script() < 0.1 ? 12_000 : pick([0, 5, 60, 600]))
  }
  while (troubles.size > 0) await advance(1000)
  for (const player of PLAYERS) move(player, undefined)
  await advance(60_000)
  for (const [item, { player, server, since }] of collected.entries())
    if (!stored.get(player).includes(item) && since > server.diedOrFrozeUntil)
      faults.push(`${player} lost an item on ${server.id}, which had neither died nor frozen`)
  database.close()
  const drawn = [...kinds, ...setUps]
  return {
    ...totals,
    items: collected.length,
    drawn,
    faults: faults.map((fault) => `Seed ${seed}: ${fault} (${drawn})`),
  }
}
