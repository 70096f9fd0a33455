// Empty databases for tests of leases: `connect` for each server, and `run` for a statement.
import { join } from 'node:path'
import Sqlite from 'libsql'
import { createPool } from 'mysql2/promise'
import { afterAll, beforeAll, onTestFinished } from 'vitest'
import { tempDir } from './basics.ts'

export function openSqlite() {
  const path = join(tempDir(), 'network.db')
  return {
    connect() {
      const database = new Sqlite(path)
      database.exec('PRAGMA journal_mode = WAL')
      return database
    },
    run: (database, sql, values = []) => database.prepare(sql)[sql.startsWith('SELECT') ? 'all' : 'run'](values),
  }
}

/** Starts one MariaDB or MySQL server for the tests of the suite that calls it. */
export function withMySql(start) {
  let server
  let databases = 0
  beforeAll(async () => {
    server = await start()
  })
  afterAll(() => server.kill())

  /** `settings` are the pools', and `onConnect` is a statement for each of their connections. */
  function open({ onConnect = 'DO 0', ...settings } = {}) {
    const database = `leases${++databases}`
    server.client(`CREATE DATABASE ${database}`)
    return {
      database,
      connect() {
        const pool = createPool({
          host: '127.0.0.1',
          port: server.port,
          user: 'root',
          database,
          connectionLimit: 2,
          ...settings,
        })
        pool.on('connection', (connection) => connection.query(onConnect))
        onTestFinished(() => pool.end().catch(() => {}))
        return pool
      },
      run: async (connection, sql, values) => (await connection.query(sql, values))[0],
    }
  }

  return { server: () => server, open }
}
