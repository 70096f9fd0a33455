import Sqlite from 'libsql'
import { deferred, pause } from '../../src/base/timing.ts'
import { CREATE_MAIL } from '../../src/players/leases/mail/schema.ts'

/** A fair lock with room for `size` holders. `take` resolves with the function that gives the place back. */
function places(size) {
  const waiting = []
  let free = size
  const giveBack = () => (waiting.length > 0 ? waiting.shift()(giveBack) : free++)
  return { take: () => new Promise((resolve) => (free > 0 ? free-- && resolve(giveBack) : waiting.push(resolve))) }
}

/**
 * Pools like mysql2's, for `withVirtualClock`. SQLite runs the statements. A write to a lease's row takes that row's lock, and
 * a transaction's writes are put aside until it commits, so a read waits for nothing and sees only what has committed.
 */
export class VirtualDatabase {
  /** The chance that a statement fails, before it has run or after. */
  failing = 0
  /** Writes wait for this, as under a backup's lock. */
  writable = undefined
  readonly #sqlite = new Sqlite(':memory:')
  readonly #statements = new Map()
  readonly #rowLocks = new Map()

  constructor() {
    for (const statement of CREATE_MAIL.sqlite) this.#sqlite.exec(statement)
  }

  /**
   * A process makes no progress until its `thawed` has resolved. It may have a `poolSize`, the `distanceMs` of a round trip, and
   * an `onAnswer` that sees each statement that has run and may throw or wait.
   */
  pool(process) {
    const connections = places(process.poolSize ?? 10)
    return { getConnection: async () => this.#connect(process, await connections.take()) }
  }

  run(sql, values = []) {
    const plain = sql
      .replace('INSERT IGNORE', 'INSERT OR IGNORE')
      .replace(/ ENGINE.*| CHARACTER SET \w+| FORCE INDEX \(\w+\)| ON DUPLICATE KEY.*/g, '')
      .replaceAll('AS BINARY', 'AS BLOB')
      .replace(/CURRENT_TIMESTAMP - INTERVAL (\d+) DAY/, "datetime('now', '-$1 days')")
      .replaceAll('VARBINARY', 'VARCHAR')
      .replace('@@autocommit', '1')
    if (!this.#statements.has(plain)) this.#statements.set(plain, this.#sqlite.prepare(plain))
    const statement = this.#statements.get(plain)
    return sql.startsWith('SELECT') ? statement.raw().all(values) : { affectedRows: statement.run(values).changes }
  }

  close() {
    this.#sqlite.close()
  }

  #tryOut(sql, values) {
    this.#sqlite.exec('BEGIN')
    const result = this.run(sql, values)
    this.#sqlite.exec('ROLLBACK')
    return result
  }

  #connect(process, giveBack) {
    const session = { isClosed: false, idleMs: 0, idleTimer: undefined, unlock: undefined, onCommit: undefined }
    const end = (how) => {
      clearTimeout(session.idleTimer)
      if (how === 'COMMIT') for (const effect of session.onCommit) effect()
      session.unlock?.()
      session.onCommit = session.unlock = undefined
    }
    const close = () => {
      session.isClosed = true
      end('ROLLBACK')
    }
    const write = async (sql, values) => {
      await this.writable
      if (/^(UPDATE|INSERT IGNORE INTO) craftbus_leases/.test(sql) && !session.unlock) {
        const key = values[sql.includes('SET owner = ?') ? 4 : 1]
        if (!this.#rowLocks.has(key)) this.#rowLocks.set(key, places(1))
        session.unlock = await this.#rowLocks.get(key).take()
      }
      if (session.isClosed) return end('ROLLBACK')
      if (!session.onCommit) return [this.run(sql, values), end('ROLLBACK')][0]
      session.onCommit.push(() => this.run(sql, values))
      return this.#tryOut(sql, values)
    }
    const execute = async (sql, values) => {
      if (sql.startsWith('SELECT')) return this.run(sql, values)
      if (sql.startsWith('SET')) session.idleMs = values[0] * 1000
      else if (sql === 'BEGIN') session.onCommit = []
      else if (sql === 'COMMIT') end(sql)
      else return write(sql, values)
      return {}
    }
    const travel = () => pause((process.distanceMs ?? Math.random() * 8) / 2).then(() => process.thawed)
    const query = async ({ sql, values }) => {
      await travel()
      clearTimeout(session.idleTimer)
      const dice = Math.random() / this.failing
      if (session.isClosed || dice < 0.5) throw new Error('The database failed')
      const texts = values.map((value) => (Buffer.isBuffer(value) ? String(value) : value))
      const rows = await execute(sql, texts)
      if (session.onCommit) session.idleTimer = setTimeout(close, session.idleMs)
      await process.onAnswer?.(sql)
      await travel()
      if (dice < 1) throw new Error('The answer was lost')
      return [rows]
    }
    const { promise: isBack, resolve: release } = deferred()
    void isBack.then(giveBack)
    return { query, release, destroy: () => release(close()), onCommit: (effect) => session.onCommit?.push(effect) }
  }
}
