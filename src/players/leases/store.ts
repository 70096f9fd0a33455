// The leases' table. docs/players.md describes it, and later releases must read it unchanged.
export const TABLE = 'craftbus_leases'

export type Query = (sql: string, values?: unknown[]) => Promise<unknown[][]>

/** What differs between databases. */
export interface Driver<Transaction> {
  readonly create: string
  /** Ends an insert, so that it takes the next ticket of a row that is there. */
  readonly onDuplicate: string
  readonly forUpdate: string
  /** Outside any transaction. */
  readonly query: Query
  /** Commits if `work` resolves, and rolls back if not. */
  transaction<Result>(work: (query: Query, transaction: Transaction) => Promise<Result>): Promise<Result>
}

export interface LeaseRow {
  /** A server id, or undefined if it is free. */
  owner: string | undefined
  /** The ticket with which the last owner took it. */
  token: number
  /** The last that was given out. Only its holder may take the lease, so the later of two newcomers wins. */
  ticket: number
}

/** One row, inside a transaction. */
export interface Locked<Transaction> extends LeaseRow {
  readonly transaction: Transaction
  take(owner: string): Promise<unknown>
  free(): Promise<unknown>
}

const WHERE = 'WHERE name = ? AND `key` = ?'
const KEYS_PER_QUERY = 500

const rowOf = ([owner, token, ticket]: unknown[] = []): LeaseRow => ({
  owner: owner === null || owner === undefined ? undefined : String(owner),
  token: Number(token ?? 0),
  ticket: Number(ticket ?? 0),
})

/** The rows of one name. */
export class Store<Transaction> {
  readonly #driver: Driver<Transaction>
  readonly #name: string
  #created: Promise<unknown> | undefined

  constructor(driver: Driver<Transaction>, name: string) {
    this.#driver = driver
    this.#name = name
  }

  /** Runs `work` with the row locked, and with the next ticket taken first if `ticket` says so. */
  async locked<Result>(
    key: string,
    ticket: 'take-ticket' | 'as-it-is',
    work: (row: Locked<Transaction>) => Promise<Result>,
  ): Promise<Result> {
    const { onDuplicate, forUpdate } = this.#driver
    const id = [this.#name, key]
    await this.#create()
    return this.#driver.transaction(async (query, transaction) => {
      if (ticket === 'take-ticket')
        await query(
          `INSERT INTO ${TABLE} (name, \`key\`, token, ticket) VALUES (?, ?, 0, 1) ${onDuplicate} ticket = ticket + 1`,
          id,
        )
      const [row] = await query(`SELECT owner, token, ticket FROM ${TABLE} ${WHERE} ${forUpdate}`, id)
      return work({
        ...rowOf(row),
        transaction,
        take: (owner) => query(`UPDATE ${TABLE} SET owner = ?, token = ticket ${WHERE}`, [owner, ...id]),
        free: () => query(`UPDATE ${TABLE} SET owner = NULL ${WHERE}`, id),
      })
    })
  }

  /** As last committed. It waits for no lock. */
  async read(keys: string[]): Promise<Map<string, LeaseRow>> {
    const rows = new Map<string, LeaseRow>()
    for (let at = 0; at < keys.length; at += KEYS_PER_QUERY) {
      const some = keys.slice(at, at + KEYS_PER_QUERY)
      const sql = `SELECT owner, token, ticket, \`key\` FROM ${TABLE} WHERE name = ? AND \`key\` IN (${some.map(() => '?')})`
      for (const row of await this.#driver.query(sql, [this.#name, ...some])) rows.set(String(row[3]), rowOf(row))
    }
    return rows
  }

  /** An account that may not create tables can use one that an admin has made. */
  #create(): Promise<unknown> {
    const { query, create } = this.#driver
    this.#created ??= query(`SELECT ticket FROM ${TABLE} LIMIT 0`)
      .catch(() => query(create))
      .catch((error) => {
        this.#created = undefined
        throw error
      })
    return this.#created
  }
}
