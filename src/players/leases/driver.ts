/** For a connection from the pool, and for SQLite's lock. */
export const BORROW_MS = 40_000

export type Dialect = 'mysql' | 'sqlite'

/** Statements on one connection. */
export interface Sql {
  select(sql: string, values?: unknown[]): Promise<unknown[][]>
  /** Resolves with the number of rows that the statement changed. */
  change(sql: string, values?: unknown[]): Promise<number>
}

/**
 * A borrowed connection. Call one of these methods once, and the connection then goes back. The database ends a transaction
 * that is silent for `idleMs`, which frees a frozen owner's locks.
 */
export interface Borrowed<Transaction> {
  /** Each statement of `work` commits by itself. */
  statements<Result>(idleMs: number, work: (sql: Sql) => Promise<Result>): Promise<Result>
  /** Commits if `work` resolves, and rolls back if not. */
  transaction<Result>(idleMs: number, work: (sql: Sql, transaction: Transaction) => Promise<Result>): Promise<Result>
  giveBack(): void
}

/** What differs between databases. */
export interface Driver<Transaction> {
  readonly dialect: Dialect
  borrow(): Promise<Borrowed<Transaction>>
}
