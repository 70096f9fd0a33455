import { connect } from 'node:net'
import type { ConnectionOptions, RowDataPacket } from 'mysql2/promise'
import { formatAddress } from '../base/address.ts'
import { requireUsable } from '../base/tls.ts'
import { MAX_MESSAGE_BYTES } from '../message/message.ts'
import { mysqlSql } from './mysql-sql.ts'
import { type MysqlTarget, readMysqlUrl } from './mysql-url.ts'
import {
  CREATE_TABLE,
  type DatabaseOptions,
  type OutboxDatabase,
  type OutboxTable,
  QUERY_MS,
  TABLE,
  TURN_SECONDS,
} from './table.ts'

const CONNECT_MS = 5000
const GRANT = 'Give its account the grant that craftbus outbox sql prints.'
const ADVICE: Record<string, string> = {
  ER_NO_SUCH_TABLE: CREATE_TABLE,
  ER_BAD_FIELD_ERROR: 'Give the table the columns that craftbus outbox sql prints.',
  ER_BAD_DB_ERROR: 'Correct the name of the database in outbox.url.',
  ER_ACCESS_DENIED_ERROR: 'Correct the user and password in outbox.url, and add ssl-mode if the account needs TLS.',
  ER_DBACCESS_DENIED_ERROR: GRANT,
  ER_TABLEACCESS_DENIED_ERROR: GRANT,
  ER_OPTION_PREVENTS_STATEMENT: 'Point outbox.url at the primary, not at a replica.',
  ER_BINLOG_STMT_MODE_AND_ROW_ENGINE: "Set the database's binlog_format to MIXED or ROW.",
  PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED:
    'Add ?ssl-mode=REQUIRED to outbox.url or, on a network that you trust, ?allowPublicKeyRetrieval=true.',
  HANDSHAKE_NO_SSL_SUPPORT: 'Turn on TLS in the database, or take it out of [outbox].',
  HANDSHAKE_SSL_ERROR:
    "Give the issuer of the database's certificate as outbox.ca-file, and use the name that it is for.",
}

const SET_UP = [
  // Whatever the server's defaults are: no uncommitted row is seen, and no gap between rows is locked.
  'SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED',
  // Guards against an admin's slips, which would refuse the reader's queries.
  'SET sql_safe_updates = 0, sql_big_selects = 1',
  // The server ends a connection that stalls at any point, and that frees its lock.
  `SET autocommit = 1, wait_timeout = ${TURN_SECONDS}, net_read_timeout = ${TURN_SECONDS}, net_write_timeout = ${TURN_SECONDS}`,
  `SELECT id, channel, type, payload FROM ${TABLE} LIMIT 0`,
  `DELETE FROM ${TABLE} WHERE FALSE`,
]
/** A lock's name is the whole server's, and holds 64 characters. */
const TAKE_TURN = "SELECT GET_LOCK(CONCAT('craftbus', SHA2(DATABASE(), 224)), 1) AS taken"
const READ = `SELECT id, channel, type, LEFT(payload, ${MAX_MESSAGE_BYTES}) AS payload FROM ${TABLE} ORDER BY id LIMIT ?`

/**
 * A join, so that each row is looked up by itself. For `id IN (...)` both servers scan a small table, even under FORCE
 * INDEX, and the scan then waits for every row that is not yet committed.
 */
function removal(ids: bigint[]): string {
  const list = ids.map((id) => `SELECT ${id} AS id`).join(' UNION ALL ')
  return `DELETE outbox FROM (${list}) AS routed STRAIGHT_JOIN ${TABLE} AS outbox FORCE INDEX (PRIMARY) USING (id)`
}

export function mysqlDatabase(url: string, { tls }: DatabaseOptions): OutboxDatabase {
  const target = readMysqlUrl(url, tls)
  if (tls) requireUsable(tls)
  return {
    location: `${formatAddress(target)}/${target.database}`,
    connect: () => connectTo(target),
    advice: (error) => ADVICE[(error as { code?: string }).code ?? ''] ?? 'Start the database, or correct outbox.url.',
    sql: (trigger) => mysqlSql(target, trigger),
  }
}

async function connectTo({ tls, ...target }: MysqlTarget): Promise<OutboxTable> {
  const { createConnection } = await import('mysql2/promise')
  // mysql2 gives Node no name for an IP address, and Node then checks the certificate against the socket's `_host`.
  const socket = Object.assign(connect({ host: target.host, port: target.port, noDelay: true }), { _host: target.host })
  const close = (): void => void socket.destroy()
  try {
    const connection = await createConnection({
      ...target,
      stream: socket,
      ssl: tls && { ...tls, rejectUnauthorized: true, verifyIdentity: tls.verify === 'identity' },
      charset: 'utf8mb4',
      supportBigNumbers: true,
      flags: ['-LOCAL_FILES'],
      connectTimeout: CONNECT_MS,
    } as ConnectionOptions)
    // The next query reports it.
    connection.on('error', () => {})
    const query = async (sql: string, value?: unknown): Promise<RowDataPacket[]> =>
      (await connection.query<RowDataPacket[]>({ sql, timeout: QUERY_MS }, [value]))[0]
    for (const sql of SET_UP) await query(sql)
    return {
      takeTurn: async () => (await query(TAKE_TURN))[0]?.taken === 1,
      read: async (limit) =>
        (await query(READ, limit)).map(({ id, channel, type, payload }) => ({
          id: BigInt(id),
          channel: String(channel ?? ''),
          type: String(type ?? ''),
          payload: String(payload ?? ''),
        })),
      remove: async (ids) => void (await query(removal(ids))),
      count: async () => Number((await query(`SELECT COUNT(*) AS total FROM ${TABLE}`))[0]?.total),
      close,
    }
  } catch (error) {
    close()
    throw error
  }
}
