import type { Gap } from '../message/gap.ts'
import type { GapCause } from './hub-observer.ts'
import type { Sessions } from './sessions.ts'

export interface GapParts {
  readonly sessions: Sessions
  readonly clock: () => number
  tellLinks(gap: Gap, lostAt: number, cause: GapCause): void
  tellOutside(type: string | undefined): void
}

/** Tells one channel's members of losses, but not of one that an earlier gap has covered. */
export class Gaps {
  readonly #parts: GapParts
  /** Every link has re-read everything since this time, or has a gap on its way. */
  #rereadAt = -Infinity
  /** The same for those outside. */
  #announcedAt: number

  constructor(parts: GapParts, announcedAt: number) {
    this.#parts = parts
    this.#announcedAt = announcedAt
  }

  /** Everyone, here and outside, may have missed something that was published by `lostAt`. */
  announce(gap: Gap, lostAt = this.#parts.clock(), cause?: GapCause): void {
    this.tellLinks(gap, lostAt, cause)
    if (lostAt < this.#announcedAt) return
    if (!gap.type) this.#announcedAt = this.#parts.clock()
    this.#parts.tellOutside(gap.type)
  }

  tellLinks(gap: Gap, lostAt: number, cause: GapCause = gap.reason): void {
    if (lostAt < this.#rereadAt) return
    if (!gap.type) {
      this.#rereadAt = this.#parts.clock()
      for (const { rereadAt } of this.#parts.sessions.all())
        if (rereadAt > lostAt) this.#rereadAt = Math.min(this.#rereadAt, rereadAt)
    }
    this.#parts.tellLinks(gap, lostAt, cause)
  }
}
