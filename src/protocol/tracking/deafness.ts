import { Message } from '../../message/message.ts'
import { DEAF, RELAY_ORIGIN } from '../../message/reserved.ts'

/** Something that a relay cannot hear, and for how many milliseconds so far. No `type` means any. */
export interface Deafness {
  cause: string
  type?: string | undefined
  ms: number
}

/** A relay repeats its notice this often. */
export const NOTICE_MS = 2000
/** Past the silence that makes a dead relay a gap, so that nothing passes for fresh in between. */
export const NOTICE_LASTS_MS = 15_000
const MAX_SOURCES = 1000
/** A notice with more stands for every type. */
const MAX_IN_NOTICE = 16

const nameOf = (list: Omit<Deafness, 'ms'>[]): string => JSON.stringify(list.map(({ cause, type }) => [cause, type]))

export function deafNotice(from: string, deaf: Deafness[]): Message {
  const longest = deaf.toSorted((a, b) => b.ms - a.ms).slice(0, 1)
  const told = deaf.length > MAX_IN_NOTICE ? longest.map(({ cause, ms }) => ({ cause, ms })) : deaf
  return new Message(DEAF, RELAY_ORIGIN, JSON.stringify({ from, deaf: told }))
}

/** Undefined for a payload that is malformed. */
export function readDeafNotice(payload: string): { from: string; deaf: Deafness[] } | undefined {
  try {
    const { from, deaf } = JSON.parse(payload) as { from: unknown; deaf: Deafness[] }
    const list = deaf.map(({ cause, type, ms }) => ({ cause: String(cause), type: type?.toString(), ms: +ms || 0 }))
    return { from: String(from), deaf: list }
  } catch {
    return undefined
  }
}

/** What cannot be heard, by who says so. It has no clock. */
export class DeafSpots {
  readonly #bySource = new Map<string, { spots: (Deafness & { since: number })[]; until: number }>()

  /** Replaces what this source has said. True if that changes what is unheard. */
  set(source: string, deaf: Deafness[], now: number, until = Infinity): boolean {
    const before = this.#bySource.get(source)?.spots ?? []
    const spots = deaf.map((each) => ({ ...each, since: now - each.ms }))
    if (spots.length === 0) this.#bySource.delete(source)
    else if (before.length > 0 || this.#bySource.size < MAX_SOURCES) this.#bySource.set(source, { spots, until })
    return nameOf(before) !== nameOf(spots)
  }

  /** Forgets the notices that were not repeated. True if there were any. */
  expire(now: number): boolean {
    const { size } = this.#bySource
    for (const [source, { until }] of this.#bySource) if (now >= until) this.#bySource.delete(source)
    return this.#bySource.size < size
  }

  /** When this type stopped being heard. Infinity while it is heard. */
  since(type: string): number {
    let earliest = Infinity
    for (const { spots } of this.#bySource.values())
      for (const spot of spots) if ((spot.type ?? type) === type) earliest = Math.min(earliest, spot.since)
    return earliest
  }

  list(now: number, sources: Iterable<string> = this.#bySource.keys()): Deafness[] {
    return [...sources].flatMap((source) =>
      (this.#bySource.get(source)?.spots ?? []).map(({ cause, type, since }) => ({
        cause,
        type,
        ms: Math.round(now - since),
      })),
    )
  }
}
