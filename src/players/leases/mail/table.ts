import type { Dialect, Sql } from '../driver.ts'
import type { Letter, Outgoing } from './letter.ts'
import { BY_STATE, MAIL } from './schema.ts'

/** Done letters are kept for 30 days, and one more because sessions differ in their time zones. */
const KEEP_DAYS = 31
/** With the next two, a statement stays within SQLite's 999 values, and within a packet of 1 MB. */
const LETTERS_PER_INSERT = 200
const BYTES_PER_INSERT = 300_000
const LETTERS_PER_DELETE = 1000
/** It makes the digest depend on the count of letters, as well as on the sum of their numbers. */
const DIGEST_STEP = 2 ** 32

/** Indexes are named, as on a small table MySQL would rather scan, and then lock the rows and gaps of everyone's mail. */
const WORDS = {
  mysql: {
    byState: `${MAIL} m FORCE INDEX (${BY_STATE})`,
    update: `UPDATE ${MAIL} FORCE INDEX (PRIMARY)`,
    remove: `DELETE m FROM ${MAIL} m FORCE INDEX (PRIMARY)`,
    onRepeat: 'ON DUPLICATE KEY UPDATE id = id',
    bytes: 'BINARY',
    expiry: `CURRENT_TIMESTAMP - INTERVAL ${KEEP_DAYS} DAY`,
  },
  sqlite: {
    byState: `${MAIL} m INDEXED BY ${BY_STATE}`,
    update: `UPDATE ${MAIL}`,
    remove: `DELETE FROM ${MAIL}`,
    onRepeat: '',
    bytes: 'BLOB',
    expiry: `datetime('now', '-${KEEP_DAYS} days')`,
  },
}

/** A waiting letter's number. The letter itself is left out if the reader had it already. */
export interface Listed {
  seq: number
  letter: Letter | undefined
}

/** What a save must store beside its snapshot: the numbers of the letters that were applied, and the letters that were posted. */
export interface MailChanges {
  done: number[]
  posted: Outgoing[]
}

/** One number for a set of waiting letters. A highest number would not do, since letters may commit out of order. */
export function digestOf(seqs: Iterable<number>): number {
  return [...seqs].reduce((sum, seq) => sum + seq + DIGEST_STEP, 0)
}

/** The statements on the letters of one name. */
export class MailTable {
  /** An expression for `digestOf` the waiting letters of the lease row `l`. It is NULL for none. */
  readonly digest: string
  readonly #name: string
  readonly #words: (typeof WORDS)[Dialect]

  constructor(name: string, dialect: Dialect) {
    this.#name = name
    this.#words = WORDS[dialect]
    this.digest = `(SELECT SUM(m.seq + ${DIGEST_STEP}) FROM ${this.#words.byState}
      WHERE m.done_at IS NULL AND m.name = l.name AND m.lease_key = l.\`key\`)`
  }

  /** The key's first waiting letters, in order: as many as are `known`, and `more`. */
  async list(sql: Sql, key: string, known: number[], more: number): Promise<Listed[]> {
    const { byState, bytes } = this.#words
    const select = `SELECT seq, CAST(id AS ${bytes}),
      CASE WHEN seq NOT IN (${[0, ...known]}) THEN CAST(payload AS ${bytes}) END FROM ${byState}
      WHERE done_at IS NULL AND name = ? AND lease_key = ? ORDER BY seq LIMIT ${known.length + more}`
    const text = (value: unknown): string => Buffer.from(value as Buffer).toString()
    return (await sql.select(select, [this.#name, key])).map(([seq, id, payload]) => ({
      seq: Number(seq),
      letter: payload === null ? undefined : Object.freeze({ id: text(id), payload: text(payload) }),
    }))
  }

  async insert(sql: Sql, letters: Outgoing[]): Promise<void> {
    for (const some of inStatements(letters)) {
      const rows = some.map(() => '(?, ?, ?, ?)')
      const values = some.flatMap(({ key, id, payload }) => [this.#name, key, id, payload])
      await sql.change(
        `INSERT INTO ${MAIL} (name, \`key\`, id, payload) VALUES ${rows} ${this.#words.onRepeat}`,
        values,
      )
    }
  }

  /** It may be repeated, after a commit whose answer was lost. */
  async store(sql: Sql, { done, posted }: MailChanges): Promise<void> {
    if (done.length > 0)
      await sql.change(`${this.#words.update} SET done_at = CURRENT_TIMESTAMP WHERE seq IN (${done})`)
    await this.insert(sql, posted)
  }

  /** Deletes some of the done letters whose time is up, whatever their name. Resolves with whether there may be more. */
  async prune(sql: Sql): Promise<boolean> {
    const { byState, remove, expiry } = this.#words
    const old = await sql.select(`SELECT seq FROM ${byState} WHERE done_at < ${expiry} LIMIT ${LETTERS_PER_DELETE}`)
    if (old.length > 0) await sql.change(`${remove} WHERE seq IN (${old.map(([seq]) => Number(seq))})`)
    return old.length === LETTERS_PER_DELETE
  }
}

function* inStatements(letters: Outgoing[]): Generator<Outgoing[]> {
  let some: Outgoing[] = []
  let bytes = 0
  for (const letter of letters) {
    some.push(letter)
    bytes += Buffer.byteLength(letter.key + letter.id + letter.payload)
    if (some.length < LETTERS_PER_INSERT && bytes < BYTES_PER_INSERT) continue
    yield some
    some = []
    bytes = 0
  }
  if (some.length > 0) yield some
}
