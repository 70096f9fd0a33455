import { randomUUID } from 'node:crypto'
import { realpathSync, statSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { MAX_MESSAGE_BYTES } from '../../message/message.ts'
import { identifier } from './sql-text.ts'
import { SqliteFile } from './sqlite-file.ts'
import { advance, continuity, decodePosition, encodePosition, type Position } from './sqlite-position.ts'
import { asPayload } from './sqlite-sql.ts'
import { type Batch, MAX_BATCH, type OutboxTable, type Row, TABLE, TURN_SECONDS } from './table.ts'
import type { Via } from './watch.ts'

const STANDBY_PAUSE_MS = 250
const RENEW_MS = 500

/** As bytes, because SQLite lets a writer put anything in any column. */
const bytesOf = (column: string): string => `substr(CAST(${column} AS BLOB), 1, ${MAX_MESSAGE_BYTES})`
const text = (bytes: Buffer | null): string => Buffer.from(bytes ?? []).toString()
const AFTER = `FROM ${TABLE} WHERE id > CAST(? AS INTEGER)`
const READ = `SELECT CAST(id AS TEXT), ${['channel', 'type', 'payload'].map(bytesOf)} ${AFTER} ORDER BY id LIMIT ?`
const LAST_ID = `SELECT CAST(ifnull(max(id), 0) AS TEXT) FROM ${TABLE}`

const CREATE_SIDE = `PRAGMA synchronous = OFF;
  CREATE TABLE IF NOT EXISTS turn (id INTEGER PRIMARY KEY, reader TEXT, renewed INTEGER);
  CREATE TABLE IF NOT EXISTS position (id INTEGER PRIMARY KEY, json TEXT)`
/** `abs`, so that a clock that is set back does not leave the turn with a dead reader. */
const TAKE_TURN = `INSERT INTO turn VALUES (1, ?, ?) ON CONFLICT DO UPDATE SET reader = excluded.reader, renewed = excluded.renewed
  WHERE reader = excluded.reader OR abs(excluded.renewed - renewed) > ${TURN_SECONDS * 1000} RETURNING 1`

const fileAt = (path: string): string => `${statSync(path, { bigint: true }).ino}`

/** It never writes to the user's database. Whose turn it is, and how far they have read, lies in a file beside it. */
export class SqliteTable implements OutboxTable {
  readonly #path: string
  readonly #file: string
  readonly #rows: SqliteFile
  readonly #side: SqliteFile
  readonly #name = randomUUID()
  #renewedAt: number | undefined
  /** The turn as another reader last left it, and when that was first seen. */
  #seen: { turn: unknown; at: number } = { turn: undefined, at: 0 }

  static async open(path: string): Promise<SqliteTable> {
    const table = new SqliteTable(path)
    try {
      await table.#whenFree(() => table.#side.exec(CREATE_SIDE))
      await table.#whenFree(() => table.#rowsAfter(0n, 0))
      return table
    } catch (error) {
      table.close()
      throw error
    }
  }

  constructor(path: string) {
    this.#path = path
    this.#file = fileAt(path)
    this.#rows = new SqliteFile(path, 'ro')
    this.#side = new SqliteFile(`${realpathSync(path)}-craftbus`, 'rwc')
  }

  async takeTurn(): Promise<boolean> {
    const attempt = (): boolean => {
      const [turn] = this.#side.rows(`SELECT reader || ' ' || renewed FROM turn`).flat()
      if (turn === undefined || turn !== this.#seen.turn) this.#seen = { turn, at: performance.now() }
      return this.#claim()
    }
    return (await this.#whenFree(() => this.#side.transaction('immediate', attempt))) || sleep(STANDBY_PAUSE_MS, false)
  }

  keepAlive(): Promise<void> {
    return this.#whenFree(() => {})
  }

  idleMs(): number {
    return performance.now() - this.#seen.at
  }

  read(limit: number): Promise<Batch> {
    return this.#whenFree(() => {
      const position = this.#position()
      const { after, marks, file } = position
      const found = this.#rowsAfter(marks[0] ? marks[0].id - 1n : after, marks.length + limit)
      const state = continuity(position, found)
      if (state === 'rewound') return this.#startOver(limit)
      const rows = found.filter(({ id }) => id > after).slice(0, limit)
      if (state === 'holed') return { rows, loss: 'Some rows were deleted before the relay had read them' }
      if (file === this.#file) return { rows }
      this.#save({ ...position, file: this.#file })
      return { rows, loss: 'The file was replaced' }
    })
  }

  join({ table, on, key }: Via, values: (string | Buffer)[], limit: number): Promise<string[]> {
    // A column with no declared type does not take "7" for 7.
    const texts = values.filter((value) => typeof value === 'string')
    const numbers = texts.filter((value) => /^-?\d+(\.\d+)?$/.test(value))
    const bytes = values.flatMap((value) => (typeof value === 'string' ? [] : value.toString('hex')))
    const sql = `SELECT ${bytesOf(asPayload(identifier(key)))} FROM ${identifier(table)} WHERE ${identifier(on)} IN (
      SELECT value FROM json_each(?) UNION ALL SELECT value + 0 FROM json_each(?)
      UNION ALL SELECT unhex(value) FROM json_each(?)) LIMIT ?`
    const lists = [texts, numbers, bytes].map((list) => JSON.stringify(list))
    return this.#whenFree(() => this.#rows.rows<[Buffer | null]>(sql, ...lists, limit).map(([each]) => text(each)))
  }

  finish(rows: Row[]): Promise<void> {
    return this.#whenFree(() => this.#save(advance(this.#position(), rows)))
  }

  count(): Promise<number> {
    return this.#whenFree(() =>
      Number(this.#rows.rows(`SELECT COUNT(*) ${AFTER}`, `${this.#position().after}`).flat()[0]),
    )
  }

  close(): void {
    try {
      this.#side.exec(`DELETE FROM turn WHERE reader = '${this.#name}'`)
    } catch {
      // The turn then runs out by itself.
    }
    this.#rows.close()
    this.#side.close()
  }

  /** Old rows cannot be told from those written since, so the last few go out, perhaps again, and a gap covers the rest. */
  #startOver(limit: number): Batch {
    const after = BigInt(String(this.#rows.rows(LAST_ID).flat()[0])) - BigInt(MAX_BATCH)
    const rows = this.#rowsAfter(after, limit)
    this.#save({ after, marks: [], file: this.#file })
    return { rows, loss: 'The table was emptied, made anew or restored from a backup' }
  }

  #rowsAfter(id: bigint, limit: number): Row[] {
    return this.#rows
      .rows<[string, Buffer, Buffer, Buffer | null]>(READ, `${id}`, limit)
      .map(([id, channel, type, payload]) => ({
        id: BigInt(id),
        channel: text(channel),
        type: text(type),
        payload: text(payload),
      }))
  }

  #position(): Position {
    const [json] = this.#side.rows<[string]>('SELECT json FROM position').flat()
    return json ? decodePosition(json) : { after: 0n, marks: [], file: this.#file }
  }

  /** With the turn renewed, which lets a standby see that rows have gone. */
  #save(position: Position): void {
    this.#side.transaction('immediate', () => {
      this.#renew()
      this.#side.rows('REPLACE INTO position VALUES (1, ?) RETURNING 1', encodePosition(position))
    })
  }

  #claim(): boolean {
    const taken = this.#side.rows(TAKE_TURN, this.#name, Date.now()).length > 0
    if (taken) this.#renewedAt = performance.now()
    return taken
  }

  #renew(): void {
    if (!this.#claim()) throw new Error('Another relay took over while this one was stalled')
  }

  #whenFree<Result>(work: () => Result): Promise<Result> {
    return this.#rows.whenFree(() => {
      if (fileAt(this.#path) !== this.#file) throw new Error('The file was replaced')
      if (performance.now() - (this.#renewedAt ?? Infinity) >= RENEW_MS)
        this.#side.transaction('immediate', () => this.#renew())
      return work()
    })
  }
}
