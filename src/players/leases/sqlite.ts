import { reasonOf } from '../../base/errors.ts'
import { deferred, pause } from '../../base/timing.ts'
import { BORROW_MS, type Driver, type Sql } from './driver.ts'
import { Turns } from './turns.ts'

/** A connection from `libsql` or `better-sqlite3`, which nothing but leases uses. */
export interface SqliteDatabase {
  readonly inTransaction: boolean
  exec(sql: string): unknown
  prepare(sql: string): { raw(): { all(values: unknown[]): unknown[] }; run(values: unknown[]): unknown }
}

const BUSY_PAUSE_MS = 5

/** The connection is lent to one borrower at a time, as if by a pool of one. */
export function sqliteDriver<Database extends SqliteDatabase>(database: Database): Driver<Database> {
  const turns = new Turns<Database>()
  // The driver would wait for a lock on the game's thread.
  database.exec('PRAGMA busy_timeout = 0')

  async function onceUnlocked<Result>(statement: () => Result): Promise<Result> {
    for (const deadline = performance.now() + BORROW_MS; ; await pause(BUSY_PAUSE_MS)) {
      try {
        return statement()
      } catch (error) {
        if (!reasonOf(error).includes('database is locked') || performance.now() > deadline) throw error
      }
    }
  }

  const sql: Sql = {
    select: (text, values = []) => onceUnlocked(() => database.prepare(text).raw().all(values) as unknown[][]),
    change: (text, values = []) =>
      onceUnlocked(() => Number((database.prepare(text).run(values) as { changes: number }).changes)),
  }

  async function transaction<Result>(work: (sql: Sql, database: Database) => Promise<Result>): Promise<Result> {
    await onceUnlocked(() => database.exec('BEGIN IMMEDIATE'))
    try {
      // There is no time limit: a save that went on after a rollback would write outside any transaction.
      const result = await work(sql, database)
      await onceUnlocked(() => database.exec('COMMIT'))
      return result
    } finally {
      if (database.inTransaction) database.exec('ROLLBACK')
    }
  }

  return {
    dialect: 'sqlite',
    borrow: () =>
      new Promise((lend) => {
        void turns.run(database, () => {
          const { promise: returned, resolve: giveBack } = deferred()
          lend({
            giveBack,
            statements: (_, work) => work(sql).finally(giveBack),
            transaction: (_, work) => transaction(work).finally(giveBack),
          })
          return returned
        })
      }),
  }
}
