import { MIB } from './limits.ts'

/** Roughly what Node keeps for each buffer, so that many tiny ones cannot slip under a limit. */
export const CHUNK_OVERHEAD = 256
/** Several of the longest frames always fit, however low the limit is set. */
const MIN_UNFINISHED_BYTES = 8 * MIB

export interface Holder {
  /** It must let go of its unfinished frames, and so end. */
  evict(): void
}

/** `byteMs` sums bytes over time, from the start of the frame until `at`. */
interface Holding {
  bytes: number
  at: number
  byteMs: number
}

const weightOf = ({ bytes, at, byteMs }: Holding, now: number): number => byteMs + bytes * (now - at)

/** What all connections hold together, against `totalReadAheadBytes`. */
export class Memory {
  /** Written, and not yet taken by the peer. */
  backlog = 0
  /** Read, and not yet a whole frame that may pass. */
  unfinished = 0
  readonly #limit: () => number
  readonly #holders = new Map<Holder, Holding>()

  constructor(limit: () => number) {
    this.#limit = limit
  }

  get full(): boolean {
    return this.backlog + this.unfinished >= this.#limit()
  }

  /**
   * Backpressure bounds a backlog, but pausing would never finish a frame. So past the limit, the connection that has held
   * the most for the longest is ended. Slow players' backlogs can take only half of the room from the others.
   */
  hold(holder: Holder, bytes: number): void {
    const before = this.#holders.get(holder)
    if (bytes === (before?.bytes ?? 0)) return
    this.unfinished += bytes - (before?.bytes ?? 0)
    if (bytes === 0) return void this.#holders.delete(holder)
    const at = performance.now()
    this.#holders.set(holder, { bytes, at, byteMs: before && bytes > before.bytes ? weightOf(before, at) : 0 })
    const limit = this.#limit()
    while (this.unfinished > Math.max(limit - this.backlog, limit / 2, MIN_UNFINISHED_BYTES)) {
      const worst = this.#worst()
      this.hold(worst, 0)
      worst.evict()
    }
  }

  #worst(): Holder {
    const now = performance.now()
    let worst = { holder: undefined as Holder | undefined, weight: -1 }
    for (const [holder, holding] of this.#holders) {
      const weight = weightOf(holding, now)
      if (weight > worst.weight) worst = { holder, weight }
    }
    return worst.holder as Holder
  }
}
