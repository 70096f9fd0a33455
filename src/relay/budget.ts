/** A message counts once for each 4 KiB that it starts. */
const BYTES_PER_MESSAGE = 4096

/** A token bucket. A large message may overdraw it, so that no size is stuck for ever. A rate of 0 has no limit. */
export class Budget {
  readonly #limits: () => { perSecond: number; burst: number }
  #spent = 0
  #at = 0

  /** `limits` is read at each use, so that a reload applies at once. */
  constructor(limits: () => { perSecond: number; burst: number }) {
    this.#limits = limits
  }

  /** Milliseconds until the next message may go. */
  wait(now: number): number {
    const { perSecond, burst } = this.#limits()
    this.#spent = perSecond === 0 ? 0 : Math.max(0, this.#spent - ((now - this.#at) * perSecond) / 1000)
    this.#at = now
    const over = this.#spent + 1 - Math.max(1, burst)
    return over > 0 ? (over * 1000) / perSecond : 0
  }

  spend(bytes: number): void {
    this.#spent += Math.max(1, Math.ceil(bytes / BYTES_PER_MESSAGE))
  }
}
