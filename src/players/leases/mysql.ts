import { within } from '../../base/timing.ts'
import { BORROW_MS, type Borrowed, type Driver, type Sql } from './driver.ts'

/** A connection from a `mysql2/promise` pool. */
export interface MysqlConnection {
  query(options: { sql: string; values: unknown[]; rowsAsArray: true }): Promise<unknown[]>
  release(): void
  destroy(): void
}

export interface MysqlPool<Connection> {
  getConnection(): Promise<Connection>
}

/** For a job, beyond the time that a frozen owner can hold it up. */
const WORK_MS = 30_000
/** Autocommit is off so that the statements which a save has queued behind a deadlock cannot commit by themselves. */
const ENTER = `SET @craftbus_wait = @@wait_timeout, @craftbus_autocommit = @@autocommit, wait_timeout = ?, autocommit = 0`
const LEAVE = `SET wait_timeout = @craftbus_wait, autocommit = @craftbus_autocommit, @craftbus_wait = NULL, @craftbus_autocommit = NULL`

/** Text is sent as bytes, which mean the same whatever the connection's character set and SQL mode. */
const exact = (value: unknown): unknown => (typeof value === 'string' ? Buffer.from(value) : value)

function sqlOf(connection: MysqlConnection): Sql {
  const query = async (sql: string, values: unknown[] = []): Promise<unknown> =>
    (await connection.query({ sql, values: values.map(exact), rowsAsArray: true }))[0]
  return {
    select: async (sql, values) => (await query(sql, values)) as unknown[][],
    change: async (sql, values) => ((await query(sql, values)) as { affectedRows: number }).affectedRows,
  }
}

export function mysqlDriver<Connection extends MysqlConnection>(pool: MysqlPool<Connection>): Driver<Connection> {
  let poolAutocommits: boolean | undefined

  function lend(connection: Connection): Borrowed<Connection> {
    const sql = sqlOf(connection)

    /** After any failure the connection is closed, which rolls back, and stops a `save` that is still running. */
    async function use<Result>(idleMs: number, work: () => Promise<[Result, restore?: string]>): Promise<Result> {
      const [result, restore] = await within(idleMs + WORK_MS, "A lease's transaction", work()).catch((error) => {
        connection.destroy()
        throw error
      })
      try {
        if (restore) await within(idleMs, 'Restoring a connection', sql.change(restore))
        connection.release()
      } catch {
        // The work has committed, so this is only the pool's loss.
        connection.destroy()
      }
      return result
    }

    return {
      giveBack: () => connection.release(),
      statements: (idleMs, work) =>
        use(idleMs, async () => {
          poolAutocommits ??= Number((await sql.select('SELECT @@autocommit'))[0]?.[0]) === 1
          if (poolAutocommits) return [await work(sql)]
          await sql.change('SET autocommit = 1')
          return [await work(sql), 'SET autocommit = 0']
        }),
      transaction: (idleMs, work) =>
        use(idleMs, async () => {
          await sql.change(ENTER, [Math.ceil(idleMs / 1000)])
          await sql.change('BEGIN')
          const result = await work(sql, connection)
          await sql.change('COMMIT')
          return [result, LEAVE]
        }),
    }
  }

  return {
    dialect: 'mysql',
    async borrow() {
      const asked = pool.getConnection()
      try {
        return lend(await within(BORROW_MS, 'Waiting for a connection from the pool', asked))
      } catch (error) {
        asked.then((late) => late.release()).catch(() => {})
        throw error
      }
    },
  }
}
