import { randomUUID } from 'node:crypto'
import { realpathSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import type Sqlite from 'libsql'
import { CraftbusError, hasCode, reasonOf } from '../base/errors.ts'
import { requirePeer } from '../base/peer-package.ts'
import { MAX_MESSAGE_BYTES } from '../message/message.ts'
import { sqliteSql } from './sqlite-sql.ts'
import {
  CREATE_TABLE,
  type DatabaseOptions,
  type OutboxDatabase,
  type OutboxTable,
  QUERY_MS,
  type Row,
  TABLE,
  TURN_SECONDS,
} from './table.ts'

const BUSY_PAUSE_MS = 10
const STANDBY_PAUSE_MS = 250
const RENEW_MS = 500

/** As bytes, because SQLite lets a writer put anything in any column. */
const bytesOf = (column: string): string => `substr(CAST(${column} AS BLOB), 1, ${MAX_MESSAGE_BYTES})`
const READ = `SELECT CAST(id AS TEXT), ${['channel', 'type', 'payload'].map(bytesOf)} FROM ${TABLE} ORDER BY id LIMIT ?`
const CREATE_TURN = 'CREATE TABLE IF NOT EXISTS turn (id INTEGER PRIMARY KEY, reader TEXT, renewed INTEGER)'
/** `abs`, so that a clock that is set back does not leave the turn with a dead reader. */
const TAKE_TURN = `INSERT INTO turn VALUES (1, ?, ?) ON CONFLICT DO UPDATE SET reader = excluded.reader, renewed = excluded.renewed
  WHERE reader = excluded.reader OR abs(excluded.renewed - renewed) > ${TURN_SECONDS * 1000}`

export function sqliteDatabase(url: string, { tls, resolve }: DatabaseOptions): OutboxDatabase {
  const path = url.replace(/^sqlite:(\/\/)?/i, '')
  if (!path || tls)
    throw new CraftbusError('INVALID_ARGUMENT', 'SQLite needs a file, as in sqlite:network.db, and no TLS')
  return {
    location: resolve(path),
    connect: () => SqliteTable.open(resolve(path)),
    advice: (error) =>
      hasCode(error, 'MISSING_PEER')
        ? 'Install it beside craftbus, and restart the relay.'
        : reasonOf(error).includes('no such table')
          ? CREATE_TABLE
          : 'Correct the path in outbox.url, and let the relay write to that file and its folder.',
    sql: sqliteSql,
  }
}

/** Whose turn it is lies in a file of its own, so that saying so takes no lock in the user's database. */
class SqliteTable implements OutboxTable {
  readonly #rows: Sqlite.Database
  readonly #turn: Sqlite.Database
  readonly #statements = new Map<string, Sqlite.Statement<unknown[]>>()
  readonly #name = randomUUID()
  #renewedAt: number | undefined

  static async open(path: string): Promise<SqliteTable> {
    // This throws for a missing file, which the driver would create.
    const table = new SqliteTable(realpathSync(path))
    try {
      await table.#whenFree(() => table.#turn.exec(`PRAGMA synchronous = OFF; ${CREATE_TURN}`))
      await table.read(0)
      await table.remove([])
      return table
    } catch (error) {
      table.close()
      throw error
    }
  }

  constructor(path: string) {
    const Database = requirePeer<typeof Sqlite>('libsql', 'An outbox in SQLite')
    this.#rows = new Database(path)
    this.#turn = new Database(`${path}-craftbus`)
  }

  async takeTurn(): Promise<boolean> {
    return (await this.#whenFree(() => this.#claim())) || sleep(STANDBY_PAUSE_MS, false)
  }

  async read(limit: number): Promise<Row[]> {
    const rows = await this.#whenFree(() => this.#prepared(this.#rows, READ).raw().all(limit))
    const text = (bytes: Buffer | null): string => Buffer.from(bytes ?? []).toString()
    return (rows as [string, Buffer, Buffer, Buffer | null][]).map(([id, channel, type, payload]) => ({
      id: BigInt(id),
      channel: text(channel),
      type: text(type),
      payload: text(payload),
    }))
  }

  async remove(ids: bigint[]): Promise<void> {
    await this.#whenFree(() => this.#rows.exec(`DELETE FROM ${TABLE} WHERE id IN (${ids})`))
  }

  async count(): Promise<number> {
    const count = (): unknown => this.#prepared(this.#rows, `SELECT COUNT(*) FROM ${TABLE}`).raw().all().flat()[0]
    return Number(await this.#whenFree(count))
  }

  close(): void {
    try {
      this.#turn.exec(`DELETE FROM turn WHERE reader = '${this.#name}'`)
    } catch {
      // The turn then runs out by itself.
    }
    this.#statements.clear()
    this.#rows.close()
    this.#turn.close()
  }

  #prepared(database: Sqlite.Database, sql: string): Sqlite.Statement<unknown[]> {
    const statement = this.#statements.get(sql) ?? database.prepare(sql)
    this.#statements.set(sql, statement)
    return statement
  }

  #claim(): boolean {
    const taken = this.#prepared(this.#turn, TAKE_TURN).run(this.#name, Date.now()).changes > 0
    if (taken) this.#renewedAt = performance.now()
    return taken
  }

  /** The driver would wait for a lock on this thread, and every player with it. So the waiting is done here. */
  async #whenFree<Result>(work: () => Result): Promise<Result> {
    for (const deadline = performance.now() + QUERY_MS; this.#rows.open; await sleep(BUSY_PAUSE_MS)) {
      try {
        const due = performance.now() - (this.#renewedAt ?? Infinity) > RENEW_MS
        if (due && !this.#claim()) throw new Error('Another relay took over while this one was stalled')
        return work()
      } catch (error) {
        if (!reasonOf(error).includes('database is locked') || performance.now() > deadline) throw error
        // A statement that has failed cannot be run again.
        this.#statements.clear()
      }
    }
    throw new CraftbusError('CLOSED', 'The outbox was closed')
  }
}
