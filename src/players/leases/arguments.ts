import { CraftbusError } from '../../base/errors.ts'
import { Connections } from './connections.ts'
import type { Driver } from './driver.ts'
import { type MysqlConnection, type MysqlPool, mysqlDriver } from './mysql.ts'
import { type SqliteDatabase, sqliteDriver } from './sqlite.ts'

/** A `mysql2/promise` pool, whose connections are the transactions, or a SQLite connection, which is its own. */
export type LeaseDatabase<Transaction> = MysqlPool<Transaction & MysqlConnection> | (Transaction & SqliteDatabase)

const MAX_KEY_BYTES = 255

const shared = new WeakMap<object, Connections<unknown>>()

/** All `Leases` on one pool share its queue, or together they could take the connection that their checks need. */
export function connectionsOf<Transaction>(database: LeaseDatabase<Transaction>): Connections<Transaction> {
  if (!shared.has(database)) shared.set(database, new Connections(driverFor(database)))
  return shared.get(database) as Connections<Transaction>
}

function driverFor<Transaction>(database: LeaseDatabase<Transaction>): Driver<Transaction> {
  const has = (method: string): boolean => method in Object(database)
  if (has('getConnection') && !has('promise')) return mysqlDriver(database as MysqlPool<Transaction & MysqlConnection>)
  if (has('prepare') && has('exec')) return sqliteDriver(database as Transaction & SqliteDatabase)
  throw new CraftbusError(
    'INVALID_ARGUMENT',
    'Leases need a pool from mysql2/promise, or a connection from libsql or better-sqlite3',
  )
}

export function requireName(name: string): string {
  if (typeof name === 'string' && /^[a-z0-9_.-]{1,64}$/.test(name)) return name
  throw new CraftbusError('INVALID_ARGUMENT', 'The name of leases must be 1 to 64 of a-z, 0-9, "_", "." and "-"')
}

/** Half of a surrogate pair is not text, as a database would store something else for it. */
export function requireText(what: string, text: string, minBytes: number, maxBytes: number): string {
  const bytes = typeof text === 'string' && !/\p{Cs}/u.test(text) ? Buffer.byteLength(text) : -1
  if (bytes >= minBytes && bytes <= maxBytes) return text
  throw new CraftbusError('INVALID_ARGUMENT', `${what} must be text of ${minBytes} to ${maxBytes} bytes`)
}

/** Two spellings that reach one row of the user's table must be one lease, so case and a UUID's dashes are ignored. */
export function rowKeyOf(key: string): string {
  const lower = requireText("A lease's key", key, 1, MAX_KEY_BYTES).replace(/[A-Z]/g, (letter) => letter.toLowerCase())
  return lower.replace(/^([\da-f]{8})([\da-f]{4})([\da-f]{4})([\da-f]{4})([\da-f]{12})$/, '$1-$2-$3-$4-$5')
}
