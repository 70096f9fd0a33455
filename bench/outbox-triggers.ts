// What the triggers cost a writer: the same updates on like tables, with and without them. No relay reads meanwhile.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import Sqlite from 'libsql'
import { createConnection } from 'mysql2/promise'
import { Installer } from '../src/edges/outbox/installer.ts'
import { openDatabase } from '../src/edges/outbox/open.ts'
import { startMariaDb, startMySql } from '../test/support/servers.ts'
import { interleaved, median, table } from './figures.ts'
import { CHANNEL } from './measure.ts'

const ROWS = 10_000
const SAVES = 500
/** A commit's wait for the disk is the same with and without triggers, and would drown their cost. */
const NO_FLUSH = ['--innodb-flush-log-at-trx-commit=0', '--sync-binlog=0']
const uuidOf = (row) => `00000000-0000-4000-8000-${`${row}`.padStart(12, '0')}`
const TABLES = { 'no triggers': 'plain', announced: 'announced', 'skipped by columns': 'filtered' }

async function compare(title, url, run) {
  const rows = Array.from({ length: ROWS }, (_, row) => `('${uuidOf(row)}', 'halo', 0)`)
  for (const name of Object.values(TABLES)) {
    await run(`CREATE TABLE ${name} (uuid CHAR(36) PRIMARY KEY, hat VARCHAR(20), seen INT)`)
    await run(`INSERT INTO ${name} VALUES ${rows}`)
  }
  const watch = { key: 'uuid', channel: CHANNEL, type: 't' }
  const watches = [
    { ...watch, table: 'announced' },
    { ...watch, table: 'filtered', columns: ['hat'] },
  ]
  await new Installer(openDatabase(url, { tls: undefined, resolve: (path) => path }), watches).install(() => {})

  const microseconds = async (sql) => {
    const started = performance.now()
    await run(sql)
    return (performance.now() - started) * 1000
  }
  const measure = (name) => async () => {
    const saves = []
    for (let row = 0; row < SAVES; row++)
      saves.push(await microseconds(`UPDATE ${name} SET seen = seen + 1 WHERE uuid = '${uuidOf(row)}'`))
    const bulk = await microseconds(`UPDATE ${name} SET seen = seen + 1`)
    return { 'one row and its commit, µs': median(saves), 'each row of a bulk update, µs': bulk / ROWS }
  }
  const candidates = Object.entries(TABLES).map(([label, name]) => [label, measure(name)])
  table(title, await interleaved(Object.fromEntries(candidates)))
}

export async function outboxTriggers() {
  for (const [product, start] of Object.entries({ MariaDB: startMariaDb, MySQL: startMySql })) {
    const server = await start(NO_FLUSH)
    const connection = await createConnection(server.url)
    await compare(`What triggers cost a writer on ${product}`, server.url, (sql) => connection.query(sql))
    await connection.end()
    await server.kill()
  }
  const folder = mkdtempSync(join(tmpdir(), 'craftbus-'))
  const path = join(folder, 'network.db')
  const file = new Sqlite(path)
  file.exec('PRAGMA synchronous = OFF')
  await compare('What triggers cost a writer on SQLite', `sqlite:${path}`, (sql) => file.exec(sql))
  file.close()
  rmSync(folder, { recursive: true })
}
