import type { Account, Event, InstalledTrigger, Schema, Table } from './schema.ts'
import type { SqliteFile } from './sqlite-file.ts'

const TRIGGER = /\b(BEFORE|AFTER) (INSERT|UPDATE|DELETE) ON .*? FOR EACH ROW (.*)$/s

/** Whoever can open the file may do anything. */
const ANYONE: Account = {
  name: undefined,
  may: () => true,
  mayAsDefiner: () => true,
  mayNameDefiner: false,
  barred: undefined,
}

export function readSqliteSchema(file: SqliteFile): Schema {
  const objects = file.rows<[string, string, string, string]>(
    "SELECT type, name, tbl_name, sql FROM sqlite_master WHERE type <> 'index' ORDER BY name",
  )
  // SQLite keeps no times. This grows with each change to the schema.
  const created = String(file.rows('PRAGMA schema_version').flat()[0])
  const tables = new Map<string, Table>()
  const triggers: InstalledTrigger[] = []
  for (const [type, name, table, sql] of objects) {
    if (type === 'trigger') {
      const [, timing, event, body = sql] = TRIGGER.exec(sql) ?? []
      triggers.push({ name, table, timing: timing as 'AFTER', event: event as Event, body, created })
      continue
    }
    const kind = type === 'view' ? 'view' : /^CREATE VIRTUAL/i.test(sql) ? 'virtual table' : 'table'
    const columns = kind === 'table' ? file.rows<[string]>('SELECT name FROM pragma_table_xinfo(?)', name).flat() : []
    tables.set(name.toLowerCase(), { name, kind, hasTransactions: true, columns, vectors: [], created })
  }
  return {
    account: ANYONE,
    table: (name) => tables.get(name.toLowerCase()),
    foreignKeys: [],
    triggers,
    readersBlockWriters: file.rows('PRAGMA journal_mode').flat()[0] !== 'wal',
    refusesMixedEngines: false,
  }
}
