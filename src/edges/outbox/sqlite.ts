import { realpathSync } from 'node:fs'
import { CraftbusError, hasCode, reasonOf } from '../../base/errors.ts'
import { allowances } from './allowance.ts'
import { isLocked, SqliteFile } from './sqlite-file.ts'
import { readSqliteSchema } from './sqlite-schema.ts'
import { SET_MODE, sqliteDialect } from './sqlite-sql.ts'
import { SqliteTable } from './sqlite-table.ts'
import { CHANGE_MS, type DatabaseOptions, type OutboxDatabase, RUN_INSTALL } from './table.ts'

export function sqliteDatabase(url: string, { tls, resolve }: DatabaseOptions): OutboxDatabase {
  // The options of a JDBC URL are pragmas for the plugin's own connection.
  const named = url.replace(/^sqlite:(file:)?(\/\/)?/i, '').replace(/\?\w+=.*$/, '')
  if (!named || named === ':memory:' || tls)
    throw new CraftbusError('INVALID_ARGUMENT', 'SQLite needs a file, as in sqlite:network.db, and no TLS')
  const path = resolve(named)
  const briefly = async <Result>(mode: 'ro' | 'rw', work: (file: SqliteFile) => Promise<Result>): Promise<Result> => {
    // For a missing file, this has the clearer error.
    const file = new SqliteFile(realpathSync(path), mode)
    return work(file).finally(() => file.close())
  }
  return {
    location: path,
    dialect: sqliteDialect,
    allowances: allowances(),
    connect: () => SqliteTable.open(path),
    readSchema: () =>
      briefly('ro', (file) => file.whenFree(() => file.transaction('deferred', () => readSqliteSchema(file)))),
    change: (statements, done) =>
      briefly('rw', async (file) => {
        await file.whenFree(() => file.exec(SET_MODE), CHANGE_MS)
        if (statements.length === 0) return
        await file.whenFree(() => file.transaction('immediate', () => file.exec(statements.join(';\n'))), CHANGE_MS)
        for (const index of statements.keys()) done(index)
      }),
    advice,
  }
}

function advice(error: unknown): string {
  if (hasCode(error, 'MISSING_PEER')) return 'Install it beside craftbus, and restart the relay.'
  if (isLocked(error)) return 'Another program holds the file. Let it finish, or end it.'
  const reason = reasonOf(error)
  if (reason.includes('no such table'))
    return `${RUN_INSTALL} Until then, any trigger that uses the table fails its write.`
  if (/was replaced|took over/.test(reason)) return 'The relay opens it again by itself.'
  return 'Correct the path in outbox.url, and let the relay read that file and write to its folder.'
}
