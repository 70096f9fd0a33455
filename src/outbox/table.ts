import type { TlsOptions } from '../base/tls.ts'

export const TABLE = 'craftbus_outbox'
export const MAX_TYPE_LENGTH = 255
/** A reader that the database has not heard from for this long loses its turn to a standby. */
export const TURN_SECONDS = 4
/** For one query. Reading past a million rows that are not yet committed takes about a second. */
export const QUERY_MS = 20_000

export interface Row {
  id: bigint
  channel: string
  type: string
  /** Cut short only if it is too large to publish. */
  payload: string
}

/** One connection to the outbox table. After any rejection, close it. */
export interface OutboxTable {
  /** Waits up to a second to become the one reader, which it then stays until it is closed or stops asking. */
  takeTurn(): Promise<boolean>
  /** The committed rows with the lowest ids. */
  read(limit: number): Promise<Row[]>
  remove(ids: bigint[]): Promise<void>
  count(): Promise<number>
  close(): void
}

export interface Trigger {
  table: string
  key: string
  channel: string
  type: string
}

/** The database that a config names. */
export interface OutboxDatabase {
  /** Safe for a log. */
  readonly location: string
  /** Rejects unless it may both read and delete: a reader that could only read would repeat its rows for ever. */
  connect(): Promise<OutboxTable>
  /** What to do about a failure. Failures with the same advice are one fault. */
  advice(error: unknown): string
  /** The statements that make the table, and the triggers if they are asked for. */
  sql(trigger?: Trigger): string
}

export interface DatabaseOptions {
  tls: TlsOptions | undefined
  resolve(path: string): string
}

export const CREATE_TABLE = 'Create the table with craftbus outbox sql.'
