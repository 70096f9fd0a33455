import { setTimeout as sleep } from 'node:timers/promises'
import { formatAddress } from '../../base/address.ts'
import { requireUsable } from '../../base/tls.ts'
import { allowances } from './allowance.ts'
import { mysqlAdvice } from './mysql-advice.ts'
import { codeOf, type MysqlConnection, openMysql } from './mysql-connection.ts'
import { readMysqlSchema } from './mysql-schema.ts'
import { mysqlDialect } from './mysql-sql.ts'
import { mysqlTable } from './mysql-table.ts'
import { readMysqlUrl } from './mysql-url.ts'
import { CHANGE_MS, type DatabaseOptions, type OutboxDatabase } from './table.ts'

/**
 * For this long, a change only takes a table that is free, since one that waits can deadlock a transaction that reads
 * and then writes. MySQL cannot be told not to wait, and takes 0 for a second.
 */
const POLITE_MS = 10_000
const PAUSE_MS = 50

export function mysqlDatabase(url: string, { tls }: DatabaseOptions): OutboxDatabase {
  const target = readMysqlUrl(url, tls)
  if (tls) requireUsable(tls)
  const { reading, checking } = allowances()
  const briefly = <Result>(work: (connection: MysqlConnection) => Promise<Result>): Promise<Result> =>
    openMysql(target, checking, (connection) => work(connection).finally(connection.close))
  return {
    location: `${formatAddress(target)}/${target.database}`,
    dialect: mysqlDialect(target),
    allowances: { reading, checking },
    connect: () => openMysql(target, reading, mysqlTable),
    readSchema: () => briefly(readMysqlSchema),
    change: (statements, done) =>
      briefly(async (connection) => {
        for (const [index, sql] of statements.entries()) {
          await whenFree(connection, sql)
          done(index)
        }
      }),
    advice: mysqlAdvice,
  }
}

/** Writers queue behind a change that waits for its table. So it waits a second at most, and then gives them as long. */
async function whenFree({ query }: MysqlConnection, sql: string): Promise<void> {
  const started = performance.now()
  for (;;) {
    const triedAt = performance.now()
    try {
      await query(`SET lock_wait_timeout = ${triedAt - started < POLITE_MS ? 0 : 1}`)
      await query(sql)
      return
    } catch (error) {
      const isBusy = ['ER_LOCK_WAIT_TIMEOUT', 'ER_LOCK_DEADLOCK'].includes(codeOf(error))
      if (!isBusy || triedAt - started > CHANGE_MS) throw error
      await sleep(performance.now() - triedAt + PAUSE_MS)
    }
  }
}
