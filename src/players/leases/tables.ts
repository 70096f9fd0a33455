// The tables of leases. docs/players.md describes them, and later releases must read them.
import { CraftbusError, clauseOf } from '../../base/errors.ts'
import type { Driver, Sql } from './driver.ts'

export const LEASES = 'craftbus_leases'
/** Answers have their own rows, since a slow or frozen transaction may hold the lock on a lease's row. */
export const ANSWERS = 'craftbus_lease_answers'

const TYPES = {
  mysql: {
    id: 'name VARBINARY(64) NOT NULL, `key` VARBINARY(255) NOT NULL',
    text: 'VARCHAR(255) CHARACTER SET utf8mb4',
    number: 'BIGINT NOT NULL',
    engine: ' ENGINE = InnoDB',
  },
  sqlite: { id: 'name TEXT NOT NULL, `key` TEXT NOT NULL', text: 'TEXT', number: 'INTEGER NOT NULL', engine: '' },
}

/** An account that may not create tables can use those that an admin has made. */
export async function createTables(sql: Sql, dialect: Driver<unknown>['dialect']): Promise<void> {
  const { id, text, number, engine } = TYPES[dialect]
  const tables = {
    [LEASES]: `owner ${text}, token ${number}, ticket ${number}`,
    [ANSWERS]: `saving ${number}, stalled ${number}, token ${number}, check_every ${number}`,
  }
  for (const [table, columns] of Object.entries(tables)) {
    const create = `CREATE TABLE IF NOT EXISTS ${table} (${id}, ${columns}, PRIMARY KEY (name, \`key\`))${engine}`
    try {
      await sql.select(`SELECT token FROM ${table} LIMIT 0`).catch(() => sql.change(create))
    } catch (cause) {
      const advice = `If this account may not make tables, grant it SELECT, INSERT and UPDATE after running: ${create}`
      throw new CraftbusError('REFUSED', `Leases cannot use ${table}: ${clauseOf(cause)}. ${advice}`, { cause })
    }
  }
}
