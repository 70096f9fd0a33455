import type { TlsOptions } from '../../base/tls.ts'
import type { Allowance } from './allowance.ts'
import type { Dialect } from './dialect.ts'
import type { Schema } from './schema.ts'
import type { Via } from './watch.ts'

export const TABLE = 'craftbus_outbox'
export const COLUMNS = ['id', 'channel', 'type', 'payload']
export const MAX_TYPE_LENGTH = 255
/** A reader that the database has not heard from for this long loses its turn to a standby. */
export const TURN_SECONDS = 4
/** For one query. Reading past a million rows that are not yet committed takes about a second. */
export const QUERY_MS = 20_000
/** For a change of the schema to find its table free. */
export const CHANGE_MS = 30_000
/** The most rows in one read, and so the most that a fault can repeat. */
export const MAX_BATCH = 500
export const RUN_INSTALL = 'Run craftbus outbox install.'

export interface Row {
  id: bigint
  channel: string
  type: string
  /** Cut short only if it is too large to publish. */
  payload: string
}

export interface Batch {
  rows: Row[]
  /** Why some rows before these will never be read. */
  loss?: string | undefined
}

/** One connection to the outbox table. After any rejection but that of `join`, close it. */
export interface OutboxTable {
  /** Waits up to a second to become the one reader, which it then stays until it is closed or falls silent. */
  takeTurn(): Promise<boolean>
  /** Keeps the connection and any turn, and counts as no query. */
  keepAlive(): Promise<void>
  /** Once it has the turn: for how long the reader before it is known to have finished no row. */
  idleMs(): number
  /** The committed rows with the lowest ids, among those that are not finished. */
  read(limit: number): Promise<Batch>
  /** The keys, as payloads, of the rows whose `on` holds one of these values. */
  join(via: Via, values: (string | Buffer)[], limit: number): Promise<string[]>
  /** Takes the start of what was read, which no reader then reads again. */
  finish(rows: Row[]): Promise<void>
  count(): Promise<number>
  close(): void
}

/** The database that a config names. */
export interface OutboxDatabase {
  /** Safe for a log. */
  readonly location: string
  readonly dialect: Dialect
  readonly allowances: Record<'reading' | 'checking', Allowance>
  /** Rejects unless it may also finish rows: a reader that could only read would repeat them for ever. */
  connect(): Promise<OutboxTable>
  readSchema(): Promise<Schema>
  /** Runs the statements in order, and says of each when it has taken effect. */
  change(statements: string[], done: (index: number) => void): Promise<void>
  /** What to do about a failure. Failures with the same advice are one fault. */
  advice(error: unknown): string
}

export interface DatabaseOptions {
  tls: TlsOptions | undefined
  resolve(path: string): string
}
