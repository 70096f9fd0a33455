/** A handful of writes. A message to 300 backends is 300 of them, and players' packets must not wait for all. */
const SLICE_MS = 0.1
/** Of the others' last turn, if that is more, so that a busy relay still gets its messages out. */
const SHARE = 1 / 8

interface Flushable {
  flush(): void
}

/** Flushes outlets in the order that they asked, a few in each turn. What is added meanwhile shares the write. */
export class Flusher {
  readonly #waiting = new Set<Flushable>()

  add(outlet: Flushable): void {
    if (this.#waiting.size === 0) setImmediate(this.#work, performance.now())
    this.#waiting.add(outlet)
  }

  readonly #work = (askedAt: number): void => {
    const now = performance.now()
    const until = now + Math.max(SLICE_MS, (now - askedAt) * SHARE)
    try {
      for (const outlet of this.#waiting) {
        this.#waiting.delete(outlet)
        outlet.flush()
        if (performance.now() > until) break
      }
    } finally {
      if (this.#waiting.size > 0) setImmediate(this.#work, performance.now())
    }
  }
}
