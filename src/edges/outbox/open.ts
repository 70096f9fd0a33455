import { invalidUrl } from '../../base/url.ts'
import { mysqlDatabase } from './mysql.ts'
import { MYSQL_SCHEMES } from './mysql-url.ts'
import { sqliteDatabase } from './sqlite.ts'
import type { DatabaseOptions, OutboxDatabase } from './table.ts'

/** By the URL's scheme, which may follow `jdbc:`. Nothing connects yet. */
export function openDatabase(text: string, options: DatabaseOptions): OutboxDatabase {
  const url = text.replace(/^jdbc:/i, '')
  const scheme = /^(\w+):/.exec(url)?.[1]?.toLowerCase() ?? ''
  if (MYSQL_SCHEMES.includes(scheme)) return mysqlDatabase(url, options)
  if (scheme === 'sqlite') return sqliteDatabase(url, options)
  throw invalidUrl("The outbox's address", [...MYSQL_SCHEMES, 'sqlite'])
}
