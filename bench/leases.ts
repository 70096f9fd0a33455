// Leases on MariaDB, beside the usual recipe: save on quit, and on join sleep and load.
import { setTimeout as sleep } from 'node:timers/promises'
import { Leases, MessageBus, relayLink } from 'craftbus'
import { createPool } from 'mysql2/promise'
import { forwarder } from '../test/support/forwarder.ts'
import { startMariaDb } from '../test/support/servers.ts'
import { mapValues, quantile, repeated, table, target } from './figures.ts'
import { CHANNEL, QUIET, startRelay } from './measure.ts'

const HAND_OVERS = 300
const SWITCHES = 20
const RECIPE_SLEEP_MS = 500
/** `quitMs` is from the new login until the old server sees the quit. A crash is the old server's, at the switch. */
const FAULTS = {
  'no fault': {},
  'the save takes 1 s': { saveMs: 1000 },
  'the quit comes 1 s late': { quitMs: 1000 },
  'the relay is down': { isCutOff: true },
  'the relay is down and the quit is 1 s late': { isCutOff: true, quitMs: 1000 },
  'the old server crashes': { crashes: true },
}

const load = async (db, key) => (await db.query('SELECT item FROM items WHERE id = ?', [key]))[0][0]?.item
const save = (db, key, item) => db.query('REPLACE INTO items VALUES (?, ?)', [key, item])

async function startServer(id, relay, database, { saveMs = 0 } = {}) {
  const route = await forwarder(relay.ports.link)
  const bus = new MessageBus(relayLink(route.url, { token: 'fleet' }), CHANNEL, id, {
    logger: { ...QUIET, error() {} },
  })
  const pool = createPool({ uri: database.url, connectionLimit: SWITCHES })
  const slowSave = async (...args) => {
    if (saveMs > 0) await sleep(saveMs)
    return save(...args)
  }
  const leases = new Leases(bus, pool, { name: 'items', load, save: slowSave })
  await bus.register()
  const ways = {
    async leases(key) {
      const lease = await leases.acquire(key)
      return { item: lease.value, swap: (item) => Object.assign(lease, { value: item }), quit: () => lease.release() }
    },
    async recipe(key) {
      await sleep(RECIPE_SLEEP_MS)
      const visit = { item: await load(pool, key), quit: () => slowSave(pool, key, visit.item) }
      return Object.assign(visit, { swap: (item) => Object.assign(visit, { item }) })
    },
  }
  return { route, pool, ways, crash: () => [route.block(), pool.end()] }
}

/** Each player trades a saved sword for a shield, and switches. With the old data, one is lost and the other doubled. */
async function switchesWithOldData(way, name, relay, database) {
  const { quitMs = 20, isCutOff, crashes, saveMs } = FAULTS[name]
  const id = `m${way}${Object.keys(FAULTS).indexOf(name)}`
  const [from, to] = [
    await startServer(`${id}a`, relay, database, { saveMs }),
    await startServer(`${id}b`, relay, database),
  ]
  const keys = Array.from({ length: SWITCHES }, (_, at) => `${id} ${at}`)
  for (const key of keys) await save(to.pool, key, 'sword')
  const visits = await Promise.all(keys.map(from.ways[way]))
  for (const { swap } of visits) swap('shield')
  if (isCutOff) for (const { route } of [from, to]) route.block()
  if (crashes) from.crash()
  const quits = crashes ? [] : visits.map(({ quit }) => sleep(quitMs).then(quit))
  const arrivals = await Promise.all(keys.map(to.ways[way]))
  await Promise.all([...quits, ...arrivals.map(({ quit }) => quit())])
  await Promise.all([to.crash(), crashes || from.crash()].flat())
  return arrivals.filter(({ item }) => item !== 'shield').length
}

export async function leases() {
  const database = await startMariaDb()
  database.client('CREATE TABLE items (id VARCHAR(64) PRIMARY KEY, item VARCHAR(64))')
  const relay = await startRelay({ link: { listen: 0 }, services: { fleet: { token: 'fleet', names: ['m*'] } } })
  const servers = [await startServer('m0', relay, database), await startServer('m1', relay, database)]
  const round = async () => {
    const times = []
    for (let turn = 0; turn < HAND_OVERS; turn++) {
      const started = performance.now()
      const { swap } = await servers[turn % 2].ways.leases('alex')
      times.push(performance.now() - started)
      swap(String(turn))
    }
    return { 'median, ms': quantile(times, 0.5), 'p99, ms': quantile(times, 0.99) }
  }
  await round()
  const times = await repeated(round, 5)
  table('From acquire until the old owner has saved and the new one has loaded', { leases: times })
  target('median, ms', times['median, ms'], { under: 20 })
  target('p99, ms', times['p99, ms'], { under: 100 })

  const harm = { leases: {}, recipe: {} }
  for (const way of Object.keys(harm))
    for (const name of Object.keys(FAULTS)) harm[way][name] = await switchesWithOldData(way, name, relay, database)
  table(`Of ${SWITCHES} switches, those that lose one item and double another`, harm)
  const survived = mapValues(harm.leases, (count, name) => (FAULTS[name].crashes ? 0 : count))
  target('with leases, while the old server lives', Math.max(...Object.values(survived)), { atMost: 0 })
  await Promise.all([...servers.flatMap(({ crash }) => crash()), relay.kill()])
  await database.kill()
}
