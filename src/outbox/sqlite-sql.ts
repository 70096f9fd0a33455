import { createTrigger, INSERT, identifier, literal } from './sql-text.ts'
import { TABLE, type Trigger } from './table.ts'

/** Without AUTOINCREMENT an id is used again, and a reader that froze could delete a row that it never read. */
const CREATE = `-- In this mode a reader never makes a writer wait.
PRAGMA journal_mode = WAL;

CREATE TABLE IF NOT EXISTS ${TABLE} (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  channel TEXT NOT NULL,
  type TEXT NOT NULL,
  payload TEXT
);`

export function sqliteSql(trigger?: Trigger): string {
  return [CREATE, ...(trigger ? triggers(trigger) : [])].join('\n\n')
}

function asText(column: string): string {
  const parts = ['1, 4', '5, 2', '7, 2', '9, 2', '11, 6'].map((range) => `hex(substr(${column}, ${range}))`)
  return `iif(typeof(${column}) = 'blob' AND length(${column}) = 16,
    lower(${parts.join(" || '-' || ")}),
    CAST(${column} AS TEXT))`
}

function triggers(trigger: Trigger): string[] {
  const key = identifier(trigger.key)
  const announce = (row: string, condition = ''): string =>
    `  ${INSERT} SELECT ${literal(trigger.channel)}, ${literal(trigger.type)}, ${asText(`${row}.${key}`)}${condition};`
  const keyChanged = `\n    WHERE OLD.${key} IS NOT NEW.${key} COLLATE BINARY`
  return [
    `-- This fails for a misspelt column. SQLite would accept the triggers, and then fail every write.
SELECT ${key} FROM ${identifier(trigger.table)} LIMIT 0;`,
    `${createTrigger(trigger, 'INSERT')} BEGIN\n${announce('NEW')}\nEND;`,
    `${createTrigger(trigger, 'DELETE')} BEGIN\n${announce('OLD')}\nEND;`,
    `${createTrigger(trigger, 'UPDATE')} BEGIN\n${announce('NEW')}\n${announce('OLD', keyChanged)}\nEND;`,
  ]
}
