/** While its member cannot hear, a cache trusts a value for this long. */
export const DEAF_TRUST_MS = 5000
/** Early enough to land before that has passed. */
const RENEW_MS = 4000
/** A relay may say that it has been deaf for some time already. */
const LOOK_MS = 1000

/** Renews a cache's pinned keys while its member is deaf. It has a timer only while there are any. */
export class DeafWatch {
  readonly #heardUntil: () => number
  readonly #renew: () => void
  #timer: NodeJS.Timeout | undefined
  #pins = 0

  constructor(heardUntil: () => number, renew: () => void) {
    this.#heardUntil = heardUntil
    this.#renew = renew
  }

  pinned(): void {
    if (this.#pins++ === 0) this.#lookIn(this.#trustedFor() > 0 ? 0 : RENEW_MS)
  }

  released(): void {
    if (--this.#pins === 0) this.close()
  }

  close(): void {
    clearTimeout(this.#timer)
  }

  #trustedFor(): number {
    return this.#heardUntil() + DEAF_TRUST_MS - performance.now()
  }

  #lookIn(ms: number): void {
    this.#timer = setTimeout(() => {
      const trustedFor = this.#trustedFor()
      this.#lookIn(trustedFor > 0 ? Math.min(trustedFor, LOOK_MS) : RENEW_MS)
      if (trustedFor <= 0) this.#renew()
    }, Math.ceil(ms)).unref()
  }
}
