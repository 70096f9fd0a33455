import { deferred } from '../../base/timing.ts'
import { Silence, type Word } from './silence.ts'
import { isIdle, type LeaseRow } from './store.ts'
import type { Follower } from './watch.ts'

/** One wait of `tryAcquire` for a sign of life, from the lease's owner or from a newcomer that has a ticket for it. */
export class Knock implements Follower {
  readonly key: string
  readonly since = performance.now()
  readonly pollMs: number
  readonly #first: LeaseRow
  readonly #silence: Silence
  readonly #verdict = deferred<'occupied' | 'vacant'>()

  /** `row` is from before the knock. */
  constructor(key: string, row: LeaseRow, takeOverAfter: number) {
    this.key = key
    this.#first = row
    this.#silence = new Silence(row, takeOverAfter)
    this.pollMs = this.#silence.pollMs
    // The row does not name a newcomer, and one that is silent has no data to lose.
    if (row.owner === undefined) this.#silence.word = 'absent'
  }

  get verdict(): Promise<'occupied' | 'vacant'> {
    return this.#verdict.promise
  }

  hear(word: Word): void {
    if (word === 'working') this.#verdict.resolve('occupied')
    this.#silence.word = word
  }

  see(row: LeaseRow | undefined): void {
    this.#silence.grow()
    if (!row || !this.isUnanswered(row)) this.#verdict.resolve('occupied')
    else if (isIdle(row) || this.#silence.allowsForce) this.#verdict.resolve('vacant')
  }

  failed(error: unknown): void {
    this.#verdict.reject(error)
  }

  abort(reason: unknown): void {
    this.#verdict.reject(reason)
  }

  isUnanswered({ token, ticket, heard }: LeaseRow): boolean {
    return token === this.#first.token && ticket === this.#first.ticket && heard <= this.#first.knocks
  }
}
