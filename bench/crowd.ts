// What 1,000 members add to the cost of a direct message and of the outbox.
import { setTimeout as sleep } from 'node:timers/promises'
import { createPool } from 'mysql2/promise'
import { mysqlDialect } from '../src/edges/outbox/mysql-sql.ts'
import { printedSql } from '../src/edges/outbox/sql-text.ts'
import { startMariaDb } from '../test/support/servers.ts'
import { interleaved, mapValues, ratio, repeated, table, target } from './figures.ts'
import { CHANNEL, cpuSeconds, machineMs, startRelay, worker } from './measure.ts'

const DIRECTS = 20_000
const COMMITS = { perSecond: 300, count: 1500 }

async function open(size, settings) {
  const relay = await startRelay({
    link: { listen: 0 },
    services: { fleet: { token: 'fleet', names: ['m*'] } },
    ...settings,
  })
  const members = worker('fleet-worker.ts')
  await members.call('join', 'link', relay.url, size)
  return { relay, members, stop: () => Promise.all([members.kill(), relay.kill()]) }
}

export async function direct() {
  const setUps = { '10 members': await open(10), '1,000 members': await open(1000) }
  // The pings of the idle members are counted too.
  const candidates = mapValues(setUps, ({ relay, members }) => async () => {
    const before = cpuSeconds(relay.pid)
    await members.call('direct', DIRECTS)
    return { "relay's CPU for each, µs": ((cpuSeconds(relay.pid) - before) * 1e6) / DIRECTS }
  })
  await interleaved(candidates, 1)
  const results = await interleaved(candidates, 9)
  table('Direct messages, one at a time', results)
  const [few, many] = Object.values(results)
  target('with 1,000 members against 10', ratio("relay's CPU for each, µs", many, few), { atMost: 1.5 })
  for (const { stop } of Object.values(setUps)) await stop()
}

export async function outboxFleet() {
  const database = await startMariaDb()
  database.client(printedSql(mysqlDialect()))
  const pool = createPool(database.url)
  const { members, stop } = await open(1000, { outbox: { url: database.url } })
  const insert = "INSERT INTO craftbus_outbox (channel, type, payload) VALUES (?, 'row', ?)"
  const round = async () => {
    const started = machineMs()
    const commits = []
    for (let id = 0; id < COMMITS.count; id++) {
      await sleep(Math.max(0, started + (id * 1000) / COMMITS.perSecond - machineMs()))
      commits.push(pool.query(insert, [CHANNEL, String(machineMs())]))
    }
    await Promise.all(commits)
    return members.call('rows', COMMITS.count)
  }
  await round()
  const delays = await repeated(round, 5)
  table(`From INSERT to each of 1,000 members, at ${COMMITS.perSecond} commits a second`, { outbox: delays })
  target('p99, ms', delays['delay, p99, ms'], { under: 250 })
  target('gaps', await members.call('gaps'), { atMost: 0 })
  await Promise.all([stop(), pool.end()])
  await database.kill()
}
