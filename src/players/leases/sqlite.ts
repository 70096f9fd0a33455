import { reasonOf } from '../../base/errors.ts'
import { pause } from '../../base/timing.ts'
import { type Driver, type Query, TABLE } from './store.ts'
import { Turns } from './turns.ts'

/** A connection from `libsql` or `better-sqlite3`, which nothing but leases uses. */
export interface SqliteDatabase {
  readonly inTransaction: boolean
  exec(sql: string): unknown
  prepare(sql: string): { raw(): { all(values: unknown[]): unknown[] }; run(values: unknown[]): unknown }
}

const CREATE = `CREATE TABLE IF NOT EXISTS ${TABLE} (
  name TEXT NOT NULL,
  \`key\` TEXT NOT NULL,
  owner TEXT,
  token INTEGER NOT NULL,
  ticket INTEGER NOT NULL,
  PRIMARY KEY (name, \`key\`)
)`
const BUSY_PAUSE_MS = 5

/** A connection has one transaction at a time, however many `Leases` share it. */
const turns = new Turns<SqliteDatabase>()

export function sqliteDriver<Database extends SqliteDatabase>(database: Database, limitMs: number): Driver<Database> {
  // The driver would wait for a lock on the game's thread.
  database.exec('PRAGMA busy_timeout = 0')
  const query: Query = async (sql, values = []) => {
    for (const deadline = performance.now() + limitMs; ; await pause(BUSY_PAUSE_MS)) {
      try {
        if (sql.startsWith('SELECT')) return database.prepare(sql).raw().all(values) as unknown[][]
        if (values.length > 0) database.prepare(sql).run(values)
        else database.exec(sql)
        return []
      } catch (error) {
        if (!reasonOf(error).includes('database is locked') || performance.now() > deadline) throw error
      }
    }
  }
  return {
    create: CREATE,
    onDuplicate: 'ON CONFLICT (name, `key`) DO UPDATE SET',
    forUpdate: '',
    query: (sql, values) => turns.run(database, () => query(sql, values)),
    transaction: (work) =>
      turns.run(database, async () => {
        await query('BEGIN IMMEDIATE')
        try {
          // There is no time limit: a save that went on after a rollback would write outside any transaction.
          const result = await work(query, database)
          await query('COMMIT')
          return result
        } finally {
          if (database.inTransaction) database.exec('ROLLBACK')
        }
      }),
  }
}
