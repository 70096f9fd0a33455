import { CraftbusError } from '../../base/errors.ts'
import { printable } from '../../base/text.ts'
import { type Deferred, deferred } from '../../base/timing.ts'
import { Silence, type Word } from './silence.ts'
import type { LeaseRow } from './store.ts'
import type { Follower } from './watch.ts'

/** A stalled owner is waited for this many times as long as a silent one. */
const STALLED_FACTOR = 3
/** However long the owner's queue of saves is. */
const MAX_SAVING_MS = 300_000

/** How a newcomer may try to take the lease: if it is `free`, or by force because its owner is `silent`. */
export type Verdict = 'free' | 'silent'

/** One newcomer's wait for one owner to let go. */
export class Wait implements Follower {
  readonly key: string
  readonly since = performance.now()
  readonly pollMs: number
  readonly #what: string
  readonly #silence: Silence
  #row: LeaseRow
  #savingAt = this.since
  #verdict: Deferred<Verdict> = deferred()

  /** `row` has the newcomer's ticket. */
  constructor(key: string, row: LeaseRow, { what, takeOverAfter }: { what: string; takeOverAfter: number }) {
    this.key = key
    this.#row = row
    this.#what = what
    this.#silence = new Silence(row, takeOverAfter)
    this.pollMs = this.#silence.pollMs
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
    if (word === 'working') this.#silence.reset()
    if (word === 'let-go' && this.#silence.word !== word) this.#verdict.resolve('free')
    this.#silence.word = word
  }

  see(row: LeaseRow | undefined): void {
    if (row?.ticket !== this.#row.ticket) this.abort(overtaken(this.#what))
    else if (row.owner === undefined) this.#verdict.resolve('free')
    else {
      this.#silence.grow()
      if (this.isSilent(row)) this.#verdict.resolve('silent')
      else if (this.#isOverdue()) this.abort(this.#unsaved())
    }
  }

  failed(error: unknown): void {
    this.#silence.reset()
    if (this.#isOverdue()) this.abort(error)
  }

  /** Notes the answers in the row, and says whether its owner has now been silent for long enough. */
  isSilent(row: LeaseRow): boolean {
    const { saving = 0, stalled = 0 } = this.#row.answers ?? {}
    const { saving: savingNow = 0, stalled: stalledNow = 0 } = row.answers ?? {}
    if (savingNow > saving) this.#savingAt = performance.now()
    if (savingNow + stalledNow > saving + stalled) {
      this.#silence.reset()
      this.#row = { ...this.#row, answers: row.answers }
    }
    return this.#silence.allowsForce
  }

  #isOverdue(): boolean {
    const from = Math.min(this.#savingAt, this.since + MAX_SAVING_MS)
    return performance.now() - from >= STALLED_FACTOR * this.#silence.frozenAfter
  }

  #unsaved(): CraftbusError {
    const seconds = Math.round((performance.now() - this.since) / 1000)
    const why = `has not saved ${this.#what} in ${seconds} s. Its game has stalled, or its log says why`
    return new CraftbusError('SAVE_FAILED', printable(`${this.#row.owner} ${why}`))
  }
}

export const overtaken = (what: string): CraftbusError =>
  new CraftbusError('LEASE_LOST', `A later call has asked for the lease of ${what}`)
