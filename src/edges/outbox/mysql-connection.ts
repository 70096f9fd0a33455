import { connect } from 'node:net'
import type { Connection, ConnectionOptions, RowDataPacket } from 'mysql2/promise'
import { within } from '../../base/timing.ts'
import type { Allowance, Resource } from './allowance.ts'
import { SET_MODE } from './mysql-sql.ts'
import type { MysqlTarget } from './mysql-url.ts'
import { QUERY_MS } from './table.ts'

const CONNECT_MS = 5000
const LIMIT = /MAX_(QUERIES|UPDATES|CONNECTIONS)_PER_HOUR (\d+)/g

export interface MysqlConnection {
  query(sql: string): Promise<RowDataPacket[]>
  ping(): Promise<void>
  close(): void
}

export const codeOf = (error: unknown): string => (error as { code?: string } | undefined)?.code ?? ''

/** Whether the server itself said no, which leaves the connection fit for more. */
export const isRefusal = (error: unknown): boolean => typeof Object(error).sqlState === 'string'

/** Each use counts against `allowance`, which learns the account's limits here. It is closed if `setUp` fails. */
export async function openMysql<Result>(
  target: MysqlTarget,
  allowance: Allowance,
  setUp: (connection: MysqlConnection) => Promise<Result>,
): Promise<Result> {
  const { driver, close } = await dial(target).catch((error) => {
    if (target.tls?.verify === 'if-offered' && codeOf(error) === 'HANDSHAKE_NO_SSL_SUPPORT')
      return dial({ ...target, tls: undefined })
    throw error
  })
  const query = async (sql: string): Promise<RowDataPacket[]> => {
    allowance.spend('queries')
    if (/^(INSERT|UPDATE|DELETE)/.test(sql)) allowance.spend('updates')
    return (await driver.query<RowDataPacket[]>({ sql, timeout: QUERY_MS }))[0]
  }
  try {
    await readLimits(query, allowance).finally(() => allowance.spend('connections'))
    // The guards against an admin's slips would refuse these queries.
    await query(`${SET_MODE}, autocommit = 1, sql_safe_updates = 0, sql_big_selects = 1, sql_select_limit = ${2 ** 32}`)
    return await setUp({ query, ping: () => within(QUERY_MS, 'A ping', driver.ping()), close })
  } catch (error) {
    close()
    throw error
  }
}

async function readLimits(query: MysqlConnection['query'], allowance: Allowance): Promise<void> {
  try {
    const [account = {}] = await query('SHOW CREATE USER CURRENT_USER()')
    const found = [...String(Object.values(account)[0]).matchAll(LIMIT)]
    allowance.limits = Object.fromEntries(found.map(([, name = '', n]) => [name.toLowerCase() as Resource, Number(n)]))
  } catch (error) {
    // A proxy may not know the statement.
    if (!isRefusal(error) || codeOf(error) === 'ER_USER_LIMIT_REACHED') throw error
  }
}

async function dial({ tls, ...target }: MysqlTarget): Promise<{ driver: Connection; close(): void }> {
  const { createConnection } = await import('mysql2/promise')
  // mysql2 gives Node no name for an IP address, and Node then checks the certificate against the socket's `_host`.
  const socket = Object.assign(connect({ host: target.host, port: target.port, noDelay: true }), { _host: target.host })
  try {
    const rejectUnauthorized = tls?.verify === 'identity' || tls?.verify === 'issuer'
    const driver = await createConnection({
      ...target,
      stream: socket,
      ssl: tls && { ...tls, rejectUnauthorized, verifyIdentity: tls.verify === 'identity' },
      charset: 'utf8mb4',
      supportBigNumbers: true,
      dateStrings: true,
      flags: ['-LOCAL_FILES'],
      connectTimeout: CONNECT_MS,
    } as ConnectionOptions)
    // The next query reports it.
    driver.on('error', () => {})
    const close = (): void => {
      // The goodbye is written at once if no query is open. Without it, the server logs a warning at each check.
      driver.end().catch(() => {})
      socket.destroy()
    }
    return { driver, close }
  } catch (error) {
    socket.destroy()
    throw error
  }
}
