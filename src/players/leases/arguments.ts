import { CraftbusError } from '../../base/errors.ts'
import { type MysqlConnection, type MysqlPool, mysqlDriver } from './mysql.ts'
import { type SqliteDatabase, sqliteDriver } from './sqlite.ts'
import type { Driver } from './store.ts'

/** A `mysql2/promise` pool, whose connections are the transactions, or a SQLite connection, which is its own. */
export type LeaseDatabase<Transaction> = MysqlPool<Transaction & MysqlConnection> | (Transaction & SqliteDatabase)

const MAX_KEY_BYTES = 255
/** A save may think for this long between two statements, however short `takeOverAfter` is. */
const MIN_IDLE_MS = 5000
/** For a transaction, beyond the time that a frozen owner can hold it up. */
const WORK_MS = 30_000

export function driverFor<Transaction>(
  database: LeaseDatabase<Transaction>,
  takeOverAfter: number,
): Driver<Transaction> {
  const idleMs = Math.max(MIN_IDLE_MS, takeOverAfter)
  const limitMs = idleMs + WORK_MS
  const has = (method: string): boolean => method in Object(database)
  if (has('getConnection') && !has('promise'))
    return mysqlDriver(database as MysqlPool<Transaction & MysqlConnection>, { idleMs, limitMs })
  if (has('prepare') && has('exec')) return sqliteDriver(database as Transaction & SqliteDatabase, limitMs)
  throw new CraftbusError(
    'INVALID_ARGUMENT',
    'Leases need a pool from mysql2/promise, or a connection from libsql or better-sqlite3',
  )
}

export function requireName(name: string): string {
  if (typeof name === 'string' && /^[a-z0-9_.-]{1,64}$/.test(name)) return name
  throw new CraftbusError('INVALID_ARGUMENT', 'The name of leases must be 1 to 64 of a-z, 0-9, "_", "." and "-"')
}

/** Two spellings that reach one row of the user's table must be one lease, so case and a UUID's dashes are ignored. */
export function rowKeyOf(key: string): string {
  if (typeof key !== 'string' || key === '' || Buffer.byteLength(key) > MAX_KEY_BYTES || /\p{Cs}/u.test(key))
    throw new CraftbusError('INVALID_ARGUMENT', `A lease's key must be text of 1 to ${MAX_KEY_BYTES} bytes`)
  const lower = key.replace(/[A-Z]/g, (letter) => letter.toLowerCase())
  return lower.replace(/^([\da-f]{8})([\da-f]{4})([\da-f]{4})([\da-f]{4})([\da-f]{12})$/, '$1-$2-$3-$4-$5')
}
