import type { LeaseRow } from './store.ts'
import { FIRST_POLL_MS, POLLS_PER_CHECK } from './watch.ts'

/** An owner that is off the bus may miss one check, and then has this long for its answer to land. */
const ANSWER_MS = 300

/**
 * What the bus says of an owner.
 * - `working`: it has the lease, and has not saved yet
 * - `let-go`: a server with its id does not have the lease. That may be a twin, or the owner after a restart
 * - `absent`: no server has its id. The owner's link may only be cut
 */
export type Word = 'working' | 'let-go' | 'absent' | 'unknown'

/** For how long an owner has given no answer in the table. The bus can shorten the wait, but only this silence allows force. */
export class Silence {
  word: Word = 'unknown'
  /** The time between reads of the owner's row. */
  readonly pollMs: number
  /** The silence that allows force, whatever the bus says. */
  readonly frozenAfter: number
  readonly #deadAfter: number
  /** Only time in which the database was seen to work counts, so that its outage does not pass for the owner's death. */
  #ms = 0
  #seenAt = performance.now()

  constructor({ checkEvery }: LeaseRow, takeOverAfter: number) {
    this.pollMs = checkEvery / POLLS_PER_CHECK
    this.#deadAfter = 2 * checkEvery + ANSWER_MS
    this.frozenAfter = Math.max(this.#deadAfter, takeOverAfter)
  }

  get allowsForce(): boolean {
    return this.#ms >= (this.word === 'let-go' || this.word === 'absent' ? this.#deadAfter : this.frozenAfter)
  }

  /** The row has been read again. */
  grow(): void {
    const now = performance.now()
    this.#ms += Math.min(now - this.#seenAt, this.pollMs + FIRST_POLL_MS)
    this.#seenAt = now
  }

  reset(): void {
    this.#ms = 0
    this.#seenAt = performance.now()
  }
}
