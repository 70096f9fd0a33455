// One seeded history of players who switch servers through faults. A game says what they do, and which rules must hold.
import { pause } from '../../src/base/timing.ts'
import { Leases, MessageBus } from '../../src/index.ts'
import { seededRandom } from '../../src/testing/random.ts'
import { VirtualDatabase } from './virtual-database.ts'
import { SILENT, VirtualRelay, VirtualRoute } from './virtual-link.ts'

const CHANNEL = 'sim:sync'
export const PLAYERS = ['alex', 'sam', 'kim']
/** These come and go, and overlap. Only a kill or a freeze may lose what a server had not saved. */
const FAULTS = ['relay-stop', 'relay-kill', 'cut', 'stall', 'database', 'lost-commits', 'backup', 'kill', 'freeze']
/** These last for a whole history. */
const SET_UPS = ['twins', 'slow-pools', 'slow-checks']
export const ignore = () => {}

/**
 * `makeGame` gets the world, and gives `load` and `save`, `hold` for each new lease, `play` for a player whose server is
 * running, and `judge` for the end. It may give `step`, which runs at every step, and `finish`, which runs once all is calm.
 */
export async function runWorld(makeGame, { seed, steps }, advance) {
  const script = seededRandom(seed)
  const pick = (items) => items[Math.floor(script() * items.length)]
  const [kinds, setUps] = [FAULTS, SET_UPS].map((all) => all.filter(() => script() < 0.35))
  const relay = new VirtualRelay({ channel: CHANNEL })
  const database = new VirtualDatabase()
  const faults = []
  const totals = { switches: 0, lost: 0 }
  const visits = new Map()
  const isSlow = setUps.includes('slow-pools')
  const anyServer = () => pick(servers)
  const game = makeGame({ script, pick, database, visits, faults, move, anyServer })

  function start(id) {
    const server = { id, route: new VirtualRoute(relay), diedOrFrozeUntil: -1 }
    if (isSlow) Object.assign(server, { poolSize: 2, distanceMs: 30 })
    const bus = new MessageBus(server.route, CHANNEL, id, { logger: SILENT })
    server.leases = new Leases(bus, database.pool(server), {
      name: 'items',
      checkEvery: setUps.includes('slow-checks') ? pick([1000, 8000]) : 1000,
      load: game.load,
      async save(transaction, player, value) {
        if (isSlow) await pause(pick([0, 0, 0, 3000]))
        game.save(transaction, player, value)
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
      lease.on('end', ({ reason }) => reason === 'lost' && totals.lost++)
      game.hold(lease, server)
      if (visit.stop.signal.aborted) quit(visit)
    }
    server.leases.acquire(player, { signal: visit.stop.signal }).then(hold, ignore)
  }

  function play(visit) {
    if (visit?.lease?.held && !visit.server.thawed && !visit.server.stalled) game.play(visit)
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
    async 'lost-commits'(server, ms) {
      server.onAnswer = (sql) => sql === 'COMMIT' && script() < 0.5 && Promise.reject(new Error('The answer was lost'))
      await pause(ms)
      server.onAnswer = undefined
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
    if (dice < 0.65) play(visits.get(pick(PLAYERS)))
    else if (dice < 0.92) move(pick(PLAYERS), pick([...servers, ...servers, undefined]))
    else if (kinds.length > 0) void trouble(pick(kinds))
    game.step?.()
    await advance(troubles.size > 0 && script() < 0.1 ? 12_000 : pick([0, 5, 60, 600]))
  }
  while (troubles.size > 0) await advance(1000)
  await game.finish?.(advance)
  for (const player of PLAYERS) move(player, undefined)
  await advance(60_000)
  const counts = { ...totals, ...game.judge() }
  database.close()
  const drawn = [...kinds, ...setUps]
  return { counts, drawn, faults: faults.map((fault) => `Seed ${seed}: ${fault} (${drawn})`) }
}
