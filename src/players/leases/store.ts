import { CraftbusError } from '../../base/errors.ts'
import { backoff, pause } from '../../base/timing.ts'
import type { Connections } from './connections.ts'
import type { Sql } from './driver.ts'
import { MailTable } from './mail/table.ts'
import { ANSWERS, createTables, LEASES } from './tables.ts'
import { Turns } from './turns.ts'

/** The default `checkEvery`. A newcomer expects it of every owner that has not stated a longer one. */
export const CHECK_MS = 1000

/** An owner's word to a newcomer. `saving`: the final save only waits for its turn. `stalled`: it has no snapshot, or failed. */
export type Answer = 'saving' | 'stalled'

/** Of a write. A lease that is `freed` has been let go and nobody has had it since. One that is `taken` has had another owner. */
export type Outcome = 'written' | 'freed' | 'taken'

export interface LeaseRow {
  /** A server id, or undefined if the lease is free. */
  owner: string | undefined
  /** The ticket with which the last owner took the lease. */
  token: number
  /** The last ticket that was given out. Only its holder may take the lease, so the later of two newcomers wins. */
  ticket: number
  /** How often owners have given each answer. Undefined until the key has a row of answers. */
  answers: Record<Answer, number> | undefined
  /** How often `tryAcquire` has asked whether anyone lives who has or awaits the lease. */
  knocks: number
  /** What `knocks` was when such a server last answered. */
  heard: number
  /** The owner's. */
  checkEvery: number
  /** The digest of the waiting letters, which is 0 for none. It is not known until the key has a row. */
  mail: number | undefined
}

/** Nobody has the lease, and nobody has taken a ticket for it since it was let go. */
export const isIdle = ({ owner, token, ticket }: LeaseRow): boolean => owner === undefined && token === ticket

/** What a check may do, on one connection. */
export interface Check {
  /** Resolves once these keys' owners could write an answer. A database that blocks writes must not pass for silence. */
  awaitWritable(keys: string[]): Promise<void>
  read(keys: string[]): Promise<Map<string, LeaseRow>>
  answer(answer: Answer, keys: string[]): Promise<void>
  answerKnocks(keys: string[]): Promise<void>
}

export interface Take<Transaction, Value> {
  /** The lease is taken only while this is the row's last ticket. */
  ticket: number
  /** The same, or the next ticket for a caller that has taken none. */
  token: number
  /** Whether to take the lease from the owner in this locked row. Without it, only a free lease is taken. */
  mayForce: ((row: LeaseRow) => boolean) | undefined
  load(transaction: Transaction): Promise<Value>
}

const ROW = 'name = ? AND `key` = ?'
const NEW_ROW: LeaseRow = {
  owner: undefined,
  token: 0,
  ticket: 0,
  answers: undefined,
  knocks: 0,
  heard: 0,
  checkEvery: CHECK_MS,
  mail: undefined,
}
const KEYS_PER_STATEMENT = 5000
/** A save may think for this long between two statements, however short `takeOverAfter` is. */
const MIN_IDLE_MS = 5000
const MAX_TRIES = 20
const MAX_RETRY_MS = 200
/** A deadlock, and MariaDB's refusal of a write to a row that has changed since the transaction's snapshot. */
const CONFLICTS: unknown[] = [1213, 1020]

/** A `save` may wrap the driver's error in its own. */
function isConflict(error: unknown, depth = 8): boolean {
  const { errno, cause } = Object(error) as { errno?: unknown; cause?: unknown }
  return CONFLICTS.includes(errno) || (depth > 0 && cause !== undefined && isConflict(cause, depth - 1))
}

/** The statements on the rows of one name. */
export class Store<Transaction> {
  readonly mail: MailTable
  readonly #connections: Connections<Transaction>
  readonly #name: string
  readonly #serverId: string
  readonly #checkEvery: number
  readonly #idleMs: number
  readonly #retries = new Turns<'retry'>()
  #hasTables = false

  constructor(
    connections: Connections<Transaction>,
    serverId: string,
    { name, checkEvery, takeOverAfter }: { name: string; checkEvery: number; takeOverAfter: number },
  ) {
    this.mail = new MailTable(name, connections.driver.dialect)
    this.#connections = connections
    this.#name = name
    this.#serverId = serverId
    this.#checkEvery = checkEvery
    this.#idleMs = Math.max(MIN_IDLE_MS, takeOverAfter)
  }

  /** Each statement of `work` commits by itself. The tables are made first, if they are missing. */
  statements<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result> {
    const withTables = async (sql: Sql): Promise<Result> => {
      if (!this.#hasTables) await createTables(sql, this.#connections.driver.dialect)
      this.#hasTables = true
      return work(sql)
    }
    return this.#retrying(() =>
      this.#connections.run('job', (connection) => connection.statements(this.#idleMs, withTables)),
    )
  }

  /** Takes the next ticket, and resolves with the row that then has it. */
  takeTicket(key: string): Promise<LeaseRow> {
    const raise = `UPDATE ${LEASES} SET ticket = ticket + 1 WHERE ${ROW} AND token = ? AND ticket = ?`
    return this.statements(async (sql) => {
      for (let tries = 0; tries < MAX_TRIES; tries++) {
        const row = await this.#readOne(sql, key)
        const changed =
          row === NEW_ROW ? this.#addLease(sql, key, 1) : sql.change(raise, [this.#name, key, row.token, row.ticket])
        if ((await changed) > 0) return { ...row, ticket: row.ticket + 1 }
      }
      throw new CraftbusError('LEASE_LOST', 'Other calls keep asking for the same lease')
    })
  }

  /** Knocks unless the lease is idle, and resolves with the row from before the knock. It takes no ticket. */
  knock(key: string): Promise<LeaseRow> {
    return this.statements(async (sql) => {
      const row = await this.#readOne(sql, key)
      if (row === NEW_ROW) await this.#addLease(sql, key, 0)
      if (!isIdle(row)) await sql.change(`UPDATE ${ANSWERS} SET knocks = knocks + 1 WHERE ${ROW}`, [this.#name, key])
      return row
    })
  }

  /** Takes the lease and loads. `from` is the owner that it was forced from. Undefined if it could not be taken. */
  take<Value>(
    key: string,
    { ticket, token, mayForce, load }: Take<Transaction, Value>,
  ): Promise<{ value: Value; from: string | undefined } | undefined> {
    const id = [this.#name, key]
    return this.#transaction(async (sql, transaction) => {
      let from: string | undefined
      if (mayForce) {
        await sql.change(`UPDATE ${LEASES} SET ticket = ticket WHERE ${ROW}`, id)
        const row = (await this.#read(sql, [key])).get(key)
        if (!row || !mayForce(row)) return undefined
        from = row.owner
      }
      const take = `UPDATE ${LEASES} SET owner = ?, token = ?, ticket = ? WHERE ${ROW} AND ticket = ?`
      const values = [this.#serverId, token, token, ...id, ticket]
      if ((await sql.change(mayForce ? take : `${take} AND owner IS NULL`, values)) === 0) return undefined
      const value = await load(transaction)
      if (this.#checkEvery > CHECK_MS) {
        const pace = [token, Math.ceil(this.#checkEvery), ...id]
        await sql.change(`UPDATE ${ANSWERS} SET token = ?, check_every = ? WHERE ${ROW}`, pace)
      }
      return { value, from }
    })
  }

  /** Runs `write` with the row locked, if the lease with this token is still held, and frees the row too if `final`. */
  write(
    key: string,
    { token, final }: { token: number; final: boolean },
    write: (transaction: Transaction, sql: Sql) => unknown,
  ): Promise<Outcome> {
    const lock = `UPDATE ${LEASES} SET owner = ${final ? 'NULL' : 'owner'} WHERE ${ROW} AND token = ? AND owner = ?`
    return this.#transaction(async (sql, transaction) => {
      // Some pools count only rows whose values change, and then a lock that succeeds counts none.
      if ((await sql.change(lock, [this.#name, key, token, this.#serverId])) === 0) {
        const row = (await this.#read(sql, [key])).get(key)
        if (row?.token === token && row.owner === undefined) return 'freed'
        if (final || row?.token !== token || row.owner !== this.#serverId) return 'taken'
      }
      await write(transaction, sql)
      return 'written'
    })
  }

  /** Goes before all other work, and waits for no lock on a lease's row. */
  check(work: (check: Check) => Promise<void>): Promise<void> {
    return this.#connections.run('check', (connection) =>
      connection.statements(this.#idleMs, (sql) => {
        const set = async (assignment: string, keys: string[]): Promise<void> => {
          for (const { marks, values } of this.#lists(keys))
            await sql.change(`UPDATE ${ANSWERS} SET ${assignment} WHERE name = ? AND \`key\` IN (${marks})`, values)
        }
        return work({
          awaitWritable: (keys) => set('saving = saving', keys),
          read: (keys) => this.#read(sql, keys),
          answer: (answer, keys) => set(`${answer} = ${answer} + 1`, keys),
          answerKnocks: (keys) => set('heard = knocks', keys),
        })
      }),
    )
  }

  /** Adds the key's row of answers if that is missing. */
  async #readOne(sql: Sql, key: string): Promise<LeaseRow> {
    const row = (await this.#read(sql, [key])).get(key) ?? NEW_ROW
    const counts = 'saving, stalled, knocks, heard, token, check_every'
    if (!row.answers) await this.#add(sql, key, `${ANSWERS} (name, \`key\`, ${counts}) VALUES (?, ?, 0, 0, 0, 0, 0, 0)`)
    return row
  }

  #addLease(sql: Sql, key: string, ticket: number): Promise<number> {
    return this.#add(sql, key, `${LEASES} (name, \`key\`, token, ticket) VALUES (?, ?, 0, ${ticket})`)
  }

  #add(sql: Sql, key: string, into: string): Promise<number> {
    const insert = this.#connections.driver.dialect === 'mysql' ? 'INSERT IGNORE' : 'INSERT OR IGNORE'
    return sql.change(`${insert} INTO ${into}`, [this.#name, key])
  }

  async #read(sql: Sql, keys: string[]): Promise<Map<string, LeaseRow>> {
    const rows = new Map<string, LeaseRow>()
    for (const { marks, values } of this.#lists(keys)) {
      const select = `SELECT l.\`key\`, l.owner, l.token, l.ticket, a.saving, a.stalled, a.token, a.check_every,
        a.knocks, a.heard, ${this.mail.digest}
        FROM ${LEASES} l LEFT JOIN ${ANSWERS} a ON a.name = l.name AND a.\`key\` = l.\`key\`
        WHERE l.name = ? AND l.\`key\` IN (${marks})`
      for (const row of await sql.select(select, values)) {
        const [key, owner, token, ticket, saving, stalled, pacedToken, pace, knocks, heard, mail] = row
        rows.set(String(key), {
          owner: owner === null ? undefined : String(owner),
          token: Number(token),
          ticket: Number(ticket),
          answers: saving === null ? undefined : { saving: Number(saving), stalled: Number(stalled) },
          knocks: Number(knocks),
          heard: Number(heard),
          checkEvery: Math.max(CHECK_MS, Number(pacedToken) === Number(token) ? Number(pace) : 0),
          mail: Number(mail),
        })
      }
    }
    return rows
  }

  *#lists(keys: string[]): Generator<{ marks: string; values: string[] }> {
    for (let at = 0; at < keys.length; at += KEYS_PER_STATEMENT) {
      const some = keys.slice(at, at + KEYS_PER_STATEMENT)
      yield { marks: some.map(() => '?').join(), values: [this.#name, ...some] }
    }
  }

  #transaction<Result>(work: (sql: Sql, transaction: Transaction) => Promise<Result>): Promise<Result> {
    return this.#retrying(() =>
      this.#connections.run('job', (connection) => connection.transaction(this.#idleMs, work)),
    )
  }

  /** Work that has lost a conflict runs again, one at a time, since the losers would otherwise meet again. */
  async #retrying<Result>(work: () => Promise<Result>): Promise<Result> {
    for (let failures = 0; ; failures++) {
      try {
        return await (failures === 0 ? work() : this.#retries.run('retry', work))
      } catch (error) {
        if (!isConflict(error) || failures + 1 >= MAX_TRIES) throw error
        await pause(backoff(failures, MAX_RETRY_MS))
      }
    }
  }
}
