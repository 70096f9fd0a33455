export interface Rate {
  /** 0 has no limit. */
  perSecond: number
  /** The units that may be spent at once, after a rest. */
  burst: number
}

/** A token bucket. One large spending may overdraw it, so that no size is stuck for ever. */
export class Pace {
  readonly #rate: () => Rate
  #spent = 0
  #at = 0

  /** `rate` is read at each use, so that a reload applies at once. */
  constructor(rate: () => Rate) {
    this.#rate = rate
  }

  /** Milliseconds until one more unit may be spent. */
  waitMs(now: number): number {
    const { perSecond, burst } = this.#rate()
    this.#spent = perSecond === 0 ? 0 : Math.max(0, this.#spent - ((now - this.#at) * perSecond) / 1000)
    this.#at = now
    const over = this.#spent + 1 - Math.max(1, burst)
    return over > 0 ? (over * 1000) / perSecond : 0
  }

  spend(units: number, now: number): void {
    if (now !== this.#at) this.waitMs(now)
    this.#spent += units
  }
}

/** Against a limit on messages a second, a message counts once for each 4 KiB that it starts. */
export const messageUnits = (bytes: number): number => Math.max(1, Math.ceil(bytes / 4096))
