// One seeded history of players who switch servers and collect items, and the three rules that leases must keep.
import { pause } from '../../src/base/timing.ts'
import { Leases, MessageBus } from '../../src/index.ts'
import { seededRandom } from '../../src/testing/random.ts'
import { VirtualDatabase } from './virtual-database.ts'
import { SILENT, VirtualRelay, VirtualRoute } from './virtual-link.ts'

const CHANNEL = 'sim:sync'
const PLAYERS = ['alex', 'sam', 'kim']
/** With only the first two, nothing at all may be lost. */
const FAULTS = ['relay-stop', 'relay-kill', 'kill', 'freeze', 'database']
const ignore = () => {}

export async function runLeaseHistory({ seed, steps }, advance) {
  const script = seededRandom(seed)
  const pick = (items) => items[Math.floor(script() * items.length)]
  const kinds = FAULTS.filter(() => script() < 0.35)
  const isLossless = kinds.every((kind) => kind.startsWith('relay'))
  const relay = new VirtualRelay({ channel: CHANNEL })
  const database = new VirtualDatabase()
  /** By player: the items that are committed, all that were ever collected, and how often their data was loaded. */
  const [stored, collected, loads] = [[], [], 0].map((empty) => new Map(PLAYERS.map((player) => [player, empty])))
  const faults = []
  const totals = { switches: 0, saves: 0, lost: 0 }
  const visits = new Map()
  let items = 0

  function start(id) {
    const server = { id, thawed: undefined, route: new VirtualRoute(relay) }
    const bus = new MessageBus(server.route, CHANNEL, id, { logger: SILENT })
    server.leases = new Leases(bus, database.pool(server), {
      name: 'items',
      load: (transaction, player) => {
        const load = loads.get(player) + 1
        transaction.onCommit(() => loads.set(player, load))
        return { load, items: stored.get(player) }
      },
      save: (transaction, player, { load, items }) =>
        transaction.onCommit(() => {
          totals.saves++
          if (load !== loads.get(player)) faults.push(`${id} saved ${player}, whom another had loaded since`)
          if (stored.get(player).some((item) => !items.includes(item))) faults.push(`${id} undid a save of ${player}`)
          stored.set(player, items)
        }),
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
    const [before, visit] = [visits.get(player), server && { server, stop: new AbortController() }]
    visits.set(player, visit)
    void pause(server ? pick([0, 5, 50, 30_000]) : 0).then(() => quit(before))
    if (!server) return
    totals.switches++
    const hold = (lease) => {
      visit.lease = lease
      if (visit.stop.signal.aborted) quit(visit)
      lease.on('end', ({ reason }) => {
        if (reason === 'lost') totals.lost++
      })
    }
    server.leases.acquire(player, { signal: visit.stop.signal }).then(hold, ignore)
  }

  function play(player) {
    const { lease, server } = visits.get(player) ?? {}
    if (!lease?.held || server.thawed) return
    const item = ++items
    lease.value = { ...lease.value, items: [...lease.value.items, item] }
    collected.set(player, [...collected.get(player), item])
    if (script() > 0.3) return
    const check = () =>
      stored.get(player).includes(item) || faults.push(`A save of ${player} was confirmed, and is not there`)
    lease.save().then(check, ignore)
  }

  let troubled = false
  async function trouble(kind) {
    const at = Math.floor(script() * servers.length)
    const server = servers[at]
    const ms = pick([300, 3000, 25_000])
    troubled = true
    if (kind === 'kill') {
      server.thawed = new Promise(ignore)
      server.route.kill()
      servers[at] = start(server.id)
    } else if (kind === 'freeze') {
      server.route.state = 'swallows'
      await Object.assign(server, { thawed: pause(ms) }).thawed
      server.route.state = 'open'
      server.thawed = undefined
    } else if (kind === 'database') {
      database.failing = pick([0.1, 1])
      await pause(ms)
      database.failing = 0
    } else {
      relay[kind === 'relay-stop' ? 'stop' : 'kill']()
      await pause(ms)
      relay.start()
    }
    await pause(4000)
    troubled = false
  }

  const servers = ['hub', 'survival', 'games'].map(start)
  await advance(5000)
  for (let step = 0; step < steps; step++) {
    const dice = script()
    if (dice < 0.65) play(pick(PLAYERS))
    else if (dice < 0.95) move(pick(PLAYERS), pick([...servers, ...servers, undefined]))
    else if (!troubled && kinds.length > 0) void trouble(pick(kinds))
    await advance(pick([0, 5, 60, 600]))
  }
  while (troubled) await advance(1000)
  for (const player of PLAYERS) move(player, undefined)
  await advance(45_000)
  for (const player of PLAYERS)
    if (isLossless && String(stored.get(player)) !== String(collected.get(player))) faults.push(`${player} lost items`)
  database.close()
  return { ...totals, isLossless, faults: faults.map((fault) => `Seed ${seed}: ${fault} (${kinds})`) }
}
