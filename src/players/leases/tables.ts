// The tables of leases. docs/players.md describes them, and later releases must read them.
import { CraftbusError, clauseOf } from '../../base/errors.ts'
import type { Dialect, Sql } from './driver.ts'
import { CREATE_MAIL, MAIL } from './mail/schema.ts'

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

export async function createTables(sql: Sql, dialect: Dialect): Promise<void> {
  const { id, text, number, engine } = TYPES[dialect]
  const create = (table: string, columns: string[]): Promise<void> => {
    const statement = `CREATE TABLE IF NOT EXISTS ${table} (${id}, ${columns.join(', ')}, PRIMARY KEY (name, \`key\`))`
    return createIfMissing(sql, table, statement + engine, 'SELECT, INSERT and UPDATE')
  }
  const numbers = (...columns: string[]): string[] => columns.map((column) => `${column} ${number}`)
  await create(LEASES, [`owner ${text}`, ...numbers('token', 'ticket')])
  await create(ANSWERS, numbers('saving', 'stalled', 'knocks', 'heard', 'token', 'check_every'))
  if (dialect === 'mysql') await createIfMissing(sql, MAIL, CREATE_MAIL.mysql, 'SELECT, INSERT, UPDATE and DELETE')
  else for (const statement of CREATE_MAIL.sqlite) await sql.change(statement)
}

/** An account that may not create tables can use those that an admin has made. */
async function createIfMissing(sql: Sql, table: string, create: string, grants: string): Promise<void> {
  try {
    await sql.select(`SELECT name FROM ${table} LIMIT 0`).catch(() => sql.change(create))
  } catch (cause) {
    const advice = `If this account may not make tables, grant it ${grants} after running: ${create}`
    throw new CraftbusError('REFUSED', `Leases cannot use ${table}: ${clauseOf(cause)}. ${advice}`, { cause })
  }
}
