import type { RowDataPacket } from 'mysql2/promise'
import { MAX_MESSAGE_BYTES } from '../../message/message.ts'
import type { MysqlConnection } from './mysql-connection.ts'
import { asPayload } from './mysql-sql.ts'
import { identifier } from './sql-text.ts'
import { type OutboxTable, type Row, TABLE, TURN_SECONDS } from './table.ts'

/** After a failover the old primary can stay up, and an idle reader would never hear of it from an error. */
const PRIMARY_CHECK_MS = 2000
const READ_ONLY = '@@read_only AS readOnly, @@innodb_read_only AS innodbReadOnly'

const SET_UP = [
  // Whatever the server's defaults are: no uncommitted row is seen, and no gap between rows is locked.
  'SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED',
  // The server ends a connection that stalls at any point, and that frees its lock.
  `SET wait_timeout = ${TURN_SECONDS}, net_read_timeout = ${TURN_SECONDS}, net_write_timeout = ${TURN_SECONDS}`,
  `SELECT id, channel, type, payload FROM ${TABLE} LIMIT 0`,
  `DELETE FROM ${TABLE} WHERE FALSE`,
]
/** A lock's name is the whole server's, and holds 64 characters. */
const TAKE_TURN = `SELECT GET_LOCK(CONCAT('craftbus', SHA2(DATABASE(), 224)), 1) AS taken, ${READ_ONLY}`
const READ = `SELECT id, channel, type, LEFT(payload, ${MAX_MESSAGE_BYTES}) AS payload FROM ${TABLE} ORDER BY id`

/**
 * A join, so that each row is looked up by itself. For `id IN (...)` both servers scan a small table, even under FORCE
 * INDEX, and the scan then waits for every row that is not yet committed.
 */
function removal(rows: Row[]): string {
  const list = rows.map(({ id }) => `SELECT ${id} AS id`).join(' UNION ALL ')
  return `DELETE outbox FROM (${list}) AS routed STRAIGHT_JOIN ${TABLE} AS outbox FORCE INDEX (PRIMARY) USING (id)`
}

/** In hex, so that no value is ever read as SQL. */
const inHex = (value: string | Buffer): string =>
  `${typeof value === 'string' ? '_utf8mb4 ' : ''}X'${Buffer.from(value).toString('hex')}'`

/** Ids are given out before their rows commit, so a lower one can still appear. Hence it deletes, and keeps no position. */
export async function mysqlTable({ query, ping, close }: MysqlConnection): Promise<OutboxTable> {
  let primaryAt = -Infinity
  const askPrimary = async (sql: string): Promise<RowDataPacket | undefined> => {
    const [row] = await query(sql)
    if (![row?.readOnly, row?.innodbReadOnly].every((value) => ['0', 'OFF'].includes(String(value))))
      throw Object.assign(new Error('the server is read-only'), { code: 'READ_ONLY' })
    primaryAt = performance.now()
    return row
  }
  for (const sql of SET_UP) await query(sql)
  return {
    takeTurn: async () => (await askPrimary(TAKE_TURN))?.taken === 1,
    keepAlive: ping,
    idleMs: () => 0,
    read: async (limit) => {
      if (performance.now() - primaryAt >= PRIMARY_CHECK_MS) await askPrimary(`SELECT ${READ_ONLY}`)
      const rows = (await query(`${READ} LIMIT ${limit}`)).map(({ id, channel, type, payload }) => ({
        id: BigInt(id),
        channel: String(channel ?? ''),
        type: String(type ?? ''),
        payload: String(payload ?? ''),
      }))
      return { rows }
    },
    join: async ({ table, on, key }, values, limit) => {
      const rows = await query(`SELECT ${asPayload(identifier(key))} AS payload FROM ${identifier(table)}
        WHERE ${identifier(on)} IN (${values.map(inHex).join(', ')}) LIMIT ${limit}`)
      return rows.map(({ payload }) => String(payload ?? ''))
    },
    finish: async (rows) => void (await query(removal(rows))),
    count: async () => Number((await query(`SELECT COUNT(*) AS total FROM ${TABLE}`))[0]?.total),
    close,
  }
}
