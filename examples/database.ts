import { type Dialect, Kysely, MysqlDialect, SqliteDialect } from 'kysely'
import Sqlite from 'libsql'
import { createPool } from 'mysql2'

export interface Database {
  readAll(uuids: string[]): Promise<Map<string, string>>
  write(uuid: string, cosmetic: string): Promise<unknown>
  close(): Promise<void>
}

const TABLE = 'craftbus_example_selections'

function dialectFor(location: string): Dialect {
  if (!location.includes('://')) return new SqliteDialect({ database: new Sqlite(location) })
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
    close: () => db.destroy(),
  }
}
