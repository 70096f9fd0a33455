// The writer's own engine runs a trigger, so all of this must be valid in SQLite 3.7.2, which old servers bundle.

import { MAX_MESSAGE_BYTES } from '../../message/message.ts'
import type { Dialect } from './dialect.ts'
import { JOIN, joinPrefix } from './joins.ts'
import type { Event } from './schema.ts'
import { INSERT, identifier, literal } from './sql-text.ts'
import { TABLE } from './table.ts'
import type { Watch } from './watch.ts'

export const KEPT_ROWS = 100_000
const PRUNE_EVERY = 100

/** In this mode a reader never makes a writer wait. */
export const SET_MODE = 'PRAGMA journal_mode = WAL'

/** Without AUTOINCREMENT an id could be used again, behind the reader's position. */
const CREATE = `CREATE TABLE IF NOT EXISTS ${TABLE} (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  channel TEXT NOT NULL,
  type TEXT NOT NULL,
  payload TEXT
)`

/** Writers prune, because a write by anyone else fails a transaction that has read and then writes. */
const PRUNE = `WHEN NEW.id % ${PRUNE_EVERY} = 0 BEGIN
  DELETE FROM ${TABLE} WHERE id <= NEW.id - ${KEPT_ROWS};
END`

export const sqliteDialect: Dialect = {
  createTable: CREATE,
  keeper: { role: 'prunes', table: TABLE, timing: 'AFTER', event: 'INSERT', body: PRUNE },
  rowTrigger,
  // SQLite would accept a trigger with a misspelt column, and then fail every write.
  guards: ({ table, key, columns = [] }) => [
    `SELECT ${[key, ...columns].map(identifier).join(', ')} FROM ${identifier(table)} LIMIT 0`,
  ],
  script: (statements) => [SET_MODE, ...statements].map((sql) => `${sql};`).join('\n\n'),
}

const hexOf = (column: string): string => `lower(hex(substr(${column}, 1, ${MAX_MESSAGE_BYTES})))`

export function asPayload(column: string): string {
  const parts = ['1, 4', '5, 2', '7, 2', '9, 2', '11, 6'].map((range) => `hex(substr(${column}, ${range}))`)
  return `CASE WHEN typeof(${column}) <> 'blob' THEN CAST(${column} AS TEXT)
    WHEN length(${column}) = 16 THEN lower(${parts.join(" || '-' || ")})
    ELSE ${hexOf(column)} END`
}

function messageFor(watch: Watch, column: string): string {
  if (!watch.via) return `${literal(watch.type)}, ${asPayload(column)}`
  const value = `CASE WHEN typeof(${column}) IN ('blob', 'null') THEN 'x' || ${hexOf(column)} ELSE 't' || ${column} END`
  return `${literal(JOIN)}, ${literal(joinPrefix(watch))} || ${value}`
}

function changed(columns: string[]): string {
  return columns
    .map(identifier)
    .map((name) => `OLD.${name} IS NOT NEW.${name} COLLATE BINARY`)
    .join(' OR ')
}

function rowTrigger(watch: Watch, event: Event): string {
  const announce = (row: 'OLD' | 'NEW', condition = ''): string =>
    `  ${INSERT} SELECT ${literal(watch.channel)}, ${messageFor(watch, `${row}.${identifier(watch.key)}`)}${condition};\n`
  if (event !== 'UPDATE') return `BEGIN\n${announce(event === 'INSERT' ? 'NEW' : 'OLD')}END`
  const filter = watch.columns ? `WHEN ${changed([watch.key, ...watch.columns])} ` : ''
  return `${filter}BEGIN\n${announce('NEW')}${announce('OLD', `\n    WHERE ${changed([watch.key])}`)}END`
}
