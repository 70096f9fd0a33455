import { Pace } from '../base/pace.ts'

/** Every member hears of a gap at once, so each waits a random part of this before it re-reads. */
const JITTER_MS = 1000
/** So many re-reads may follow each other closely. After that, gaps merge into one re-read every five seconds. */
const RATE = { burst: 3, perSecond: 0.2 }

/** When a cache re-reads after a gap. */
export class Rereads {
  readonly #start: () => void
  #next: NodeJS.Timeout | undefined
  readonly #pace = new Pace(() => RATE)

  constructor(start: () => void) {
    this.#start = start
  }

  /** One that is under way has had its random wait, and goes back to the pinned keys at once. */
  request(isUnderWay: boolean): void {
    if (this.#next) return
    const wait = this.#pace.waitMs(performance.now())
    if (isUnderWay && wait === 0) return void this.#begin()
    this.#next = setTimeout(() => this.#begin(), wait + Math.random() * JITTER_MS).unref()
  }

  close(): void {
    clearTimeout(this.#next)
  }

  #begin(): void {
    this.#next = undefined
    this.#pace.spend(1, performance.now())
    this.#start()
  }
}
