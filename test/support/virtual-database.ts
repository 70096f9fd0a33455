import Sqlite from 'libsql'
import { deferred, pause } from '../../src/base/timing.ts'

/**
 * Pools like mysql2's, for `withVirtualClock`. SQLite runs the statements, and one lock stands for the rows' locks. A
 * read outside a transaction waits for that lock too, so that it sees nothing uncommitted.
 */
export class VirtualDatabase {
  /** The chance that a statement fails, before it has run or after. */
  failing = 0
  readonly #sqlite = new Sqlite(':memory:')
  readonly #statements = new Map()
  #lock: Promise<unknown> = Promise.resolve()

  constructor() {
    this.#sqlite.exec('CREATE TABLE craftbus_leases (name, `key`, owner, token, ticket, PRIMARY KEY (name, `key`))')
  }

  /** A process makes no progress until its `thawed` has resolved. */
  pool(process) {
    return { getConnection: async () => this.#connect(process) }
  }

  close() {
    this.#sqlite.close()
  }

  #run(sql, values) {
    const plain = sql.replace('ON DUPLICATE KEY UPDATE', 'ON CONFLICT DO UPDATE SET').replace('FOR UPDATE', '')
    if (!this.#statements.has(plain)) this.#statements.set(plain, this.#sqlite.prepare(plain))
    const statement = this.#statements.get(plain)
    return sql.startsWith('SELECT') ? statement.raw().all(values) : statement.run(values)
  }

  async #takeLock() {
    const [before, unlocked] = [this.#lock, deferred()]
    this.#lock = before.then(() => unlocked.promise)
    await before
    return unlocked.resolve
  }

  #connect(process) {
    const session = { isClosed: false, idleMs: 0, idleTimer: undefined, unlock: undefined, onCommit: [] }
    const end = (how) => {
      clearTimeout(session.idleTimer)
      if (!session.unlock) return
      this.#sqlite.exec(how)
      for (const effect of session.onCommit.splice(0)) if (how === 'COMMIT') effect()
      session.unlock()
      session.unlock = undefined
    }
    const destroy = () => {
      session.isClosed = true
      end('ROLLBACK')
    }
    const execute = async (sql, values) => {
      if (sql.startsWith('SET')) session.idleMs = values[0] * 1000
      else if (sql === 'COMMIT') end(sql)
      else if (session.unlock) return this.#run(sql, values)
      else {
        const unlock = await this.#takeLock()
        if (sql !== 'BEGIN' || session.isClosed) return [sql !== 'BEGIN' && this.#run(sql, values), unlock()][0]
        session.unlock = unlock
        this.#sqlite.exec(sql)
      }
    }
    const travel = () => pause(Math.random() * 4).then(() => process.thawed)
    const query = async ({ sql, values }) => {
      await travel()
      clearTimeout(session.idleTimer)
      const dice = Math.random() / this.failing
      if (session.isClosed || dice < 0.5) throw new Error('The database failed')
      const rows = await execute(sql, values)
      if (session.unlock) session.idleTimer = setTimeout(destroy, session.idleMs)
      await travel()
      if (dice < 1) throw new Error('The answer was lost')
      return [rows]
    }
    return { query, destroy, release() {}, onCommit: (effect) => session.onCommit.push(effect) }
  }
}
