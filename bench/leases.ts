// How fast leases are on MariaDB: a hand-over, its round trips, and a full server's stop.
import { Leases, MessageBus, relayLink } from 'craftbus'
import { createPool } from 'mysql2/promise'
import { interleaved, mapValues, median, quantile, repeated, table, target } from './figures.ts'
import { leaseNetwork, playersOf } from './lease-network.ts'
import { CHANNEL, QUIET } from './measure.ts'

const HAND_OVERS = 300
const TURNS = 30
const FAR_MS = 30
const TRIPS = 'round trips in a hand-over'

const load = async (db, key) => (await db.query('SELECT item FROM items WHERE id = ?', [key]))[0][0]?.item
const save = (db, key, item) => db.query('REPLACE INTO items VALUES (?, ?)', [key, item])

/** Both servers are in this process, so that only `acquire` is timed. */
async function timeHandOvers({ relay, database }) {
  const servers = await Promise.all(
    ['m0', 'm1'].map(async (id) => {
      const bus = new MessageBus(relayLink(relay.url, { token: 'fleet' }), CHANNEL, id, { logger: QUIET })
      await bus.register()
      return new Leases(bus, createPool(database.url), { name: 'timed', load, save })
    }),
  )
  const round = async () => {
    const times = []
    for (let turn = 0; turn < HAND_OVERS; turn++) {
      const started = performance.now()
      const lease = await servers[turn % 2].acquire('alex')
      times.push(performance.now() - started)
      lease.value = String(turn)
    }
    return { 'median, ms': quantile(times, 0.5), 'p99, ms': quantile(times, 0.99) }
  }
  await round()
  const times = await repeated(round, 5)
  await Promise.all(servers.map((server) => server.close()))
  return times
}

/** Round trips are counted nearby, where a hand-over is too short to meet an owner's check. */
async function handOvers(network, client) {
  const servers = await Promise.all([network.start(client), network.start(client)])
  const [player] = playersOf(1)
  const medianOf = async (read) => {
    const differences = []
    for (let turn = 0; turn < TURNS; turn++) {
      const before = read()
      await servers[turn % 2].enter(player, 'plain').acquired
      differences.push(read() - before)
    }
    return median(differences)
  }
  const trips = await medianOf(() => servers.reduce((sum, { sql }) => sum + sql.commands.length, 0))
  for (const { sql } of servers) sql.distanceMs = FAR_MS
  const ms = await medianOf(() => performance.now())
  network.stopServers()
  return { [TRIPS]: trips, 'a hand-over, ms': ms }
}

async function stop(network, client) {
  const server = await network.start(client, { poolSize: 10 })
  await server.hold(playersOf(500), 'sword')
  server.sql.distanceMs = FAR_MS
  const started = performance.now()
  const answer = await server.call('close')
  if (answer !== 'ok') throw new Error(`close gave ${answer}`)
  network.stopServers()
  return { 'a stop with 500 players and a pool of 10, s': (performance.now() - started) / 1000 }
}

export async function leases() {
  const network = await leaseNetwork()
  const times = await timeHandOvers(network)
  table('From acquire until the old owner has saved and the new one has loaded', { leases: times })
  target('median, ms', times['median, ms'], { under: 20 })
  target('p99, ms', times['p99, ms'], { under: 100 })

  const clients = { Node: 'node', "Java, MariaDB's driver": 'mariadb', 'Java, Connector/J': 'mysql' }
  const far = await interleaved(
    mapValues(clients, (client) => async () => ({
      ...(await handOvers(network, client)),
      ...(await stop(network, client)),
    })),
    3,
  )
  table(`With the database ${FAR_MS} ms away`, far)
  for (const client of Object.keys(clients)) target(`${TRIPS}, ${client}`, far[client][TRIPS], { atMost: 14 })
  await network.close()
}
