import { setTimeout as sleep } from 'node:timers/promises'
import { pathToFileURL } from 'node:url'
import type Sqlite from 'libsql'
import { CraftbusError, reasonOf } from '../../base/errors.ts'
import { requirePeer } from '../../base/peer-package.ts'
import { QUERY_MS } from './table.ts'

const BUSY_PAUSE_MS = 10

export const isLocked = (error: unknown): boolean => reasonOf(error).includes('database is locked')

/** One connection to an SQLite file. */
export class SqliteFile {
  readonly #database: Sqlite.Database
  readonly #statements = new Map<string, Sqlite.Statement<unknown[]>>()

  /** Read-only, it does not even move the WAL into the file as it closes. */
  constructor(path: string, mode: 'ro' | 'rw' | 'rwc') {
    const Database = requirePeer<typeof Sqlite>('libsql', 'An outbox in SQLite')
    this.#database = new Database(`${pathToFileURL(path)}?mode=${mode}`)
  }

  exec(sql: string): void {
    this.#database.exec(sql)
  }

  /** The statement is kept for the next time. */
  rows<Row extends unknown[]>(sql: string, ...values: unknown[]): Row[] {
    const statement = this.#statements.get(sql) ?? this.#database.prepare(sql).raw()
    // A statement that has failed cannot be run again.
    this.#statements.delete(sql)
    const rows = statement.all(values) as Row[]
    this.#statements.set(sql, statement)
    return rows
  }

  transaction<Result>(kind: 'deferred' | 'immediate', work: () => Result): Result {
    return this.#database.transaction(work)[kind]()
  }

  /** The driver would wait for a lock on this thread, and every player with it. So the waiting is done here. */
  async whenFree<Result>(work: () => Result, ms = QUERY_MS): Promise<Result> {
    for (const deadline = performance.now() + ms; this.#database.open; await sleep(BUSY_PAUSE_MS)) {
      try {
        return work()
      } catch (error) {
        if (!isLocked(error) || performance.now() > deadline) throw error
      }
    }
    throw new CraftbusError('CLOSED', 'The outbox was closed')
  }

  close(): void {
    this.#statements.clear()
    this.#database.close()
  }
}
