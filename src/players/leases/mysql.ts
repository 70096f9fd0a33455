import { within } from '../../base/timing.ts'
import { type Driver, type Query, TABLE } from './store.ts'

/** A connection from a `mysql2/promise` pool. */
export interface MysqlConnection {
  query(options: { sql: string; values: unknown[]; rowsAsArray: true }): Promise<unknown[]>
  release(): void
  destroy(): void
}

export interface MysqlPool<Connection> {
  getConnection(): Promise<Connection>
}

const CREATE = `CREATE TABLE IF NOT EXISTS ${TABLE} (
  name VARBINARY(64) NOT NULL,
  \`key\` VARBINARY(255) NOT NULL,
  owner VARCHAR(255) CHARACTER SET utf8mb4,
  token BIGINT NOT NULL,
  ticket BIGINT NOT NULL,
  PRIMARY KEY (name, \`key\`)
) ENGINE = InnoDB`

/** `idleMs`: a transaction that is silent for this long is ended by the database, which frees a frozen owner's locks. */
export function mysqlDriver<Connection extends MysqlConnection>(
  pool: MysqlPool<Connection>,
  { idleMs, limitMs }: { idleMs: number; limitMs: number },
): Driver<Connection> {
  /** A connection that has failed is closed, which rolls back whatever state it is in. */
  async function borrow<Result>(work: (query: Query, connection: Connection) => Promise<Result>): Promise<Result> {
    const borrowed = pool.getConnection()
    try {
      const connection = await within(limitMs, 'Waiting for a connection from the pool', borrowed)
      const query: Query = async (sql, values = []) =>
        (await connection.query({ sql, values, rowsAsArray: true }))[0] as unknown[][]
      const result = await within(limitMs, "A lease's transaction", work(query, connection))
      connection.release()
      return result
    } catch (error) {
      borrowed.then((connection) => connection.destroy()).catch(() => {})
      throw error
    }
  }
  return {
    create: CREATE,
    onDuplicate: 'ON DUPLICATE KEY UPDATE',
    forUpdate: 'FOR UPDATE',
    query: (sql, values) => borrow((query) => query(sql, values)),
    transaction: (work) =>
      borrow(async (query, connection) => {
        await query('SET @craftbus_wait = @@wait_timeout, wait_timeout = ?', [Math.ceil(idleMs / 1000)])
        await query('BEGIN')
        const result = await work(query, connection)
        await query('COMMIT')
        // It has committed, so a connection that fails now is only the pool's loss.
        await query('SET wait_timeout = @craftbus_wait').catch(() => connection.destroy())
        return result
      }),
  }
}
