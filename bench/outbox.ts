import { setTimeout as sleep } from 'node:timers/promises'
import { createPool } from 'mysql2/promise'
import { mysqlDialect } from '../src/edges/outbox/mysql-sql.ts'
import { printedSql } from '../src/edges/outbox/sql-text.ts'
import { startMariaDb } from '../test/support/servers.ts'
import { interleaved, mapValues, quantile, ratio, repeated, table, target } from './figures.ts'
import { CHANNEL, machineMs, peakResidentBytes, startRelay, worker } from './measure.ts'
import { logIn, startBackend } from './proxies.ts'

const MEMBERS = 20
const COMMITS = { perSecond: 300, count: 1500 }
const BULK_ROWS = 1_000_000

/** Each transaction feeds both the outbox and the poller's table. A delay starts as COMMIT is sent. */
async function delays(pool, members) {
  const started = machineMs()
  const commits = []
  const commit = async (id) => {
    const connection = await pool.getConnection()
    await connection.beginTransaction()
    await connection.query("INSERT INTO craftbus_outbox (channel, type, payload) VALUES (?, 'timed', ?)", [CHANNEL, id])
    await connection.query('INSERT INTO polled VALUES (?)', [id])
    const at = machineMs()
    await connection.commit()
    connection.release()
    return at
  }
  for (let id = 0; id < COMMITS.count; id++) {
    await sleep(Math.max(0, started + (id * 1000) / COMMITS.perSecond - machineMs()))
    commits.push(commit(id))
  }
  const committedAt = await Promise.all(commits)
  return mapValues(await members.call('arrivals', COMMITS.count), (arrivedAt) => {
    const all = committedAt.map((at, id) => arrivedAt.get(`${id}`) - at)
    return { 'median, ms': quantile(all, 0.5), 'p99, ms': quantile(all, 0.99) }
  })
}

async function idleQueries(pool) {
  const count = async () => Number((await pool.query("SHOW GLOBAL STATUS LIKE 'Questions'"))[0][0].Value)
  const before = await count()
  await sleep(3000)
  return { 'queries a second': ((await count()) - before - 1) / 3 }
}

async function takeover(settings, signal) {
  const says = async (relay, text) => {
    while (!relay.output.includes(text)) await sleep(5)
    return relay
  }
  const reader = await says(await startRelay(settings), 'Reading the outbox')
  const standby = await says(await startRelay(settings), 'Standing by')
  const started = machineMs()
  process.kill(reader.pid, signal)
  await says(standby, 'Reading the outbox')
  const seconds = (machineMs() - started) / 1000
  await Promise.all([reader.kill(), standby.kill()])
  return { 'takeover, s': seconds }
}

export async function outbox() {
  const database = await startMariaDb()
  database.client(`CREATE TABLE polled (id INT PRIMARY KEY);
    CREATE TABLE bulk (id INT PRIMARY KEY, version INT);
    INSERT INTO bulk SELECT seq, 0 FROM seq_1_to_${BULK_ROWS};
    ${printedSql(mysqlDialect(), { table: 'bulk', key: 'id', channel: CHANNEL, type: 'bulk' })}`)
  const pool = createPool(database.url)
  const settings = { outbox: { url: database.url } }
  const takeovers = await interleaved(
    { killed: () => takeover(settings, 'SIGKILL'), frozen: () => takeover(settings, 'SIGSTOP') },
    3,
  )
  table('From the end of a reader until a standby has read', takeovers)
  target('takeover from a dead reader, s', takeovers.killed['takeover, s'], { under: 5 })

  const backend = await startBackend()
  const relay = await startRelay({
    ...settings,
    link: { listen: 0 },
    services: { fleet: { token: 'fleet', names: ['m*'] } },
    servers: { hub: { listen: 0, backend: backend.port } },
  })
  const members = worker('outbox-worker.ts')
  await members.call('join', relay.url, MEMBERS)
  const idle = await repeated(() => idleQueries(pool), 5)
  target(`idle queries a second, with ${MEMBERS} members`, idle['queries a second'], { atMost: 21 })

  await members.call('startPolling', database.url)
  const rounds = []
  while (rounds.length < 5) rounds.push(await delays(pool, members))
  const results = mapValues(rounds[0], (figures, way) =>
    mapValues(figures, (_, figure) => rounds.map((round) => round[way][figure])),
  )
  table(`From commit to a handler, at ${COMMITS.perSecond} commits a second`, results)
  target('p99, ms', results.outbox['p99, ms'], { atMost: 100 })
  target('times better than a one-second poll', ratio('p99, ms', results.poll, results.outbox), { atLeast: 5 })

  const player = await logIn(relay.ports.hub, backend)
  player.server.resume()
  const peakBefore = peakResidentBytes(relay.pid)
  const bulk = await repeated(async () => {
    await pool.query('UPDATE bulk SET version = version + 1')
    const { seconds, chatter, gaps } = await members.call('drain', BULK_ROWS)
    return {
      'rows a second': Math.round(BULK_ROWS / seconds),
      "other messages' p99, ms": quantile(chatter, 0.99),
      "relay's peak memory so far, MB": peakResidentBytes(relay.pid) / 1e6,
      'gaps, links cut off and players lost': gaps + relay.output.includes('Cut off') + player.client.destroyed,
    }
  }, 3)
  table(`An UPDATE of a million rows. The relay's peak was ${Math.round(peakBefore / 1e6)} MB before`, { outbox: bulk })
  target('rows a second', bulk['rows a second'], { atLeast: 10_000 })
  target('harm done', Math.max(...bulk['gaps, links cut off and players lost']), { atMost: 0 })
  player.close()
  backend.server.close()
  await Promise.all([members.kill(), relay.kill(), pool.end()])
  await database.kill()
}
