import { type Dialect, Kysely, MysqlDialect, SqliteDialect, sql } from 'kysely'
import Sqlite from 'libsql'
import { createPool } from 'mysql2'

export interface Database {
  readAll(uuids: string[]): Promise<Map<string, string>>
  write(uuid: string, cosmetic: string): Promise<unknown>
  /** Runs a statement as an admin would, with no craftbus code. */
  run(statement: string): Promise<unknown>
  close(): Promise<void>
}

export const TABLE = 'craftbus_example_selections'
const BUSY_MS = 5000

function dialectFor(location: string): Dialect {
  if (!location.includes('://')) return new SqliteDialect({ database: new Sqlite(location, { timeout: BUSY_MS }) })
  if (!/^(mysql|mariadb):/.test(location)) throw new Error('DATABASE_URL must start with mysql:// or mariadb://')
  return new MysqlDialect({ pool: createPool(location) })
}

/** `location` is a SQLite file, or a `mysql://` or `mariadb://` URL. */
export async function openDatabase(location: string): Promise<Database> {
  const db = new Kysely<{ [TABLE]: { uuid: string; cosmetic: string } }>({ dialect: dialectFor(location) })
  await db.schema
    .createTable(TABLE)
    .ifNotExists()
    .addColumn('uuid', 'char(36)', (column) => column.primaryKey())
    .addColumn('cosmetic', 'varchar(255)')
    .execute()
  return {
    readAll: async (uuids) => {
      const rows = await db.selectFrom(TABLE).selectAll().where('uuid', 'in', uuids).execute()
      return new Map(rows.map(({ uuid, cosmetic }) => [uuid, cosmetic]))
    },
    write: (uuid, cosmetic) => db.replaceInto(TABLE).values({ uuid, cosmetic }).execute(),
    run: (statement) => sql.raw(statement).execute(db),
    close: () => db.destroy(),
  }
}
