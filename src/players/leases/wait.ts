import { CraftbusError } from '../../base/errors.ts'
import { printable } from '../../base/text.ts'
import { type Deferred, deferred } from '../../base/timing.ts'
import type { LeaseRow } from './store.ts'
import { FIRST_POLL_MS, type Follower, POLLS_PER_CHECK } from './watch.ts'

/** An owner that is off the bus may miss one check, and then has this long for its answer to land. */
const ANSWER_MS = 300
/** A stalled owner is waited for this many times as long as a silent one. */
const STALLED_FACTOR = 3
/** However long the owner's queue of saves is. */
const MAX_SAVING_MS = 300_000

/**
 * What the bus says of an owner.
 * - `working`: it has the lease, and has not saved yet
 * - `let-go`: a server with its id does not have the lease. That may be a twin, or the owner after a restart
 * - `absent`: no server has its id. The owner's link may only be cut
 */
export type Word = 'working' | 'let-go' | 'absent' | 'unknown'

/** How a newcomer may try to take the lease: if it is `free`, or by force because its owner is `silent`. */
export type Verdict = 'free' | 'silent'

/** One newcomer's wait for one owner. The bus can shorten the wait, but only the table's silence allows force. */
export class Wait implements Follower {
  readonly key: string
  readonly since = performance.now()
  readonly pollMs: number
  readonly #options: { what: string; takeOverAfter: number }
  #row: LeaseRow
  #word: Word = 'unknown'
  /** Only time in which the database was seen to work counts, so that its outage does not pass for the owner's death. */
  #silentMs = 0
  #seenAt = this.since
  #savingAt = this.since
  #verdict: Deferred<Verdict> = deferred()

  /** `row` has the newcomer's ticket. */
  constructor(key: string, row: LeaseRow, options: { what: string; takeOverAfter: number }) {
    this.key = key
    this.pollMs = row.checkEvery / POLLS_PER_CHECK
    this.#row = row
    this.#options = options
  }

  /** Resolves when the lease is next worth trying for, and rejects when the newcomer must give up. */
  next(): Promise<Verdict> {
    this.#verdict = deferred()
    return this.#verdict.promise
  }

  abort(reason: unknown): void {
    this.#verdict.reject(reason)
  }

  hear(word: Word): void {
    if (word === 'working') this.#silentMs = 0
    if (word === 'let-go' && this.#word !== word) this.#verdict.resolve('free')
    this.#word = word
  }

  see(row: LeaseRow | undefined): void {
    if (row?.ticket !== this.#row.ticket) this.abort(overtaken(this.#options.what))
    else if (row.owner === undefined) this.#verdict.resolve('free')
    else {
      const now = performance.now()
      this.#silentMs += Math.min(now - this.#seenAt, this.pollMs + FIRST_POLL_MS)
      this.#seenAt = now
      if (this.isSilent(row)) this.#verdict.resolve('silent')
      else if (this.#isOverdue()) this.abort(this.#unsaved())
    }
  }

  failed(error: unknown): void {
    this.#silentMs = 0
    this.#seenAt = performance.now()
    if (this.#isOverdue()) this.abort(error)
  }

  /** Notes the answers in the row, and says whether its owner has now been silent for long enough. */
  isSilent(row: LeaseRow): boolean {
    const { saving = 0, stalled = 0 } = this.#row.answers ?? {}
    const { saving: savingNow = 0, stalled: stalledNow = 0 } = row.answers ?? {}
    if (savingNow > saving) this.#savingAt = performance.now()
    if (savingNow + stalledNow > saving + stalled) {
      this.#silentMs = 0
      this.#row = { ...this.#row, answers: row.answers }
    }
    const isOffTheBus = this.#word === 'let-go' || this.#word === 'absent'
    return this.#silentMs >= (isOffTheBus ? this.#deadAfter() : this.#frozenAfter())
  }

  #deadAfter(): number {
    return 2 * this.#row.checkEvery + ANSWER_MS
  }

  #frozenAfter(): number {
    return Math.max(this.#deadAfter(), this.#options.takeOverAfter)
  }

  #isOverdue(): boolean {
    const from = Math.min(this.#savingAt, this.since + MAX_SAVING_MS)
    return performance.now() - from >= STALLED_FACTOR * this.#frozenAfter()
  }

  #unsaved(): CraftbusError {
    const seconds = Math.round((performance.now() - this.since) / 1000)
    const why = `has not saved ${this.#options.what} in ${seconds} s. Its game has stalled, or its log says why`
    return new CraftbusError('SAVE_FAILED', printable(`${this.#row.owner} ${why}`))
  }
}

export const overtaken = (what: string): CraftbusError =>
  new CraftbusError('LEASE_LOST', `A later call has asked for the lease of ${what}`)
