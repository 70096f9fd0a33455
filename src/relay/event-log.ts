import { LRUCache } from 'lru-cache'
import { RECENT_MS } from '../base/timing.ts'
import type { GapCause } from './edge.ts'
import type { Parting } from './session.ts'

/** A member's last departure. `endedAt` is when its link ended, by the relay's clock. */
interface Left {
  key: string
  name: string
  section: string
  how: Parting
  endedAt: number
  isCrash: boolean
}

/** What is kept of each kind of event. Whoever logs one clips the text that a caller gave. */
export interface Events {
  /** `no-token` is anyone on the network. `left` got in, and went without subscribing. The name is unproven. */
  'link-refused': { name: string | undefined; address: string; reason: string; kind: 'refused' | 'no-token' | 'left' }
  /** A `retired` token was that section's until a reload. A `stranger` is named by its address. */
  'post-refused': {
    kind: 'service' | 'retired' | 'admin' | 'stranger' | 'no-token'
    name: string
    status: number
    error: string
  }
  'message-refused': { section: string; name: string; reason: 'malformed' | 'not-allowed' | 'over-quota' }
  'link-opened': { name: string }
  'link-closed': { name: string; lastFault: string | undefined }
  /** These two are apart, so that minigames cannot push out a server that the config names. */
  'named-left': Left
  'unnamed-left': Left
  /** The member died soon after it started. */
  crashed: { name: string }
  /** Another relay on the broker has one of this relay's servers too. */
  'server-claimed': { name: string }
  /** The subjects of these three come from the config, so their counts last. `latest` says whom the last few were about. */
  departure: { section: string; how: Parting }
  resume: { section: string; latest: string[] }
  gap: { cause: GapCause | 'unknown-session' | 'fell-behind'; latest: string[] }
}

/** The latest event of one kind about one subject. */
export type Logged<Kind extends keyof Events> = Events[Kind] & {
  /** By `performance.now`. */
  at: number
  count: number
  /** When the last of these events happened. */
  times: number[]
  /** What the event tells of has been put right since. */
  resolved: boolean
}

const MAX_SUBJECTS = 8192
const MAX_TIMES = 250
/** The kinds that keep fewer subjects, or forget one that has been quiet. */
const LIMITS: Partial<Record<keyof Events, { maxSize: number; ttl: number }>> = {
  'link-refused': { maxSize: 256, ttl: RECENT_MS },
  'post-refused': { maxSize: 256, ttl: RECENT_MS },
  'message-refused': { maxSize: MAX_SUBJECTS, ttl: RECENT_MS },
  'unnamed-left': { maxSize: 1000, ttl: 3_600_000 },
}

/** How many of the events happened within the doctor's memory. */
export const recently = (logged: { times: number[] } | undefined): number =>
  logged?.times.filter((time) => performance.now() - time < RECENT_MS).length ?? 0

/** All that the doctor, the page and the metrics know of the past. Repeats about one subject share an entry. */
export class EventLog {
  readonly #kinds = new Map<keyof Events, LRUCache<string, object>>()

  add<Kind extends keyof Events>(kind: Kind, subject: string, event: Events[Kind]): void {
    const { count = 0, times = [] } = this.find(kind, subject) ?? {}
    const at = performance.now()
    if (times.push(at) > MAX_TIMES) times.shift()
    this.#of(kind).set(subject, { ...event, at, count: count + 1, times, resolved: false })
  }

  /** Takes back the latest event. */
  retract(kind: keyof Events, subject: string): void {
    this.find(kind, subject)?.times.pop()
  }

  resolve(kind: keyof Events, subject: string): void {
    const logged = this.find(kind, subject)
    if (logged) logged.resolved = true
  }

  find<Kind extends keyof Events>(kind: Kind, subject: string): Logged<Kind> | undefined {
    return this.#of(kind).peek(subject) as Logged<Kind> | undefined
  }

  /** Newest first. */
  list<Kind extends keyof Events>(kind: Kind): Logged<Kind>[] {
    return [...this.#of(kind).values()] as Logged<Kind>[]
  }

  #of(kind: keyof Events): LRUCache<string, object> {
    // With `max` in place of a size, the cache would allocate all its room at once.
    const events =
      this.#kinds.get(kind) ?? new LRUCache({ maxSize: MAX_SUBJECTS, ...LIMITS[kind], sizeCalculation: () => 1 })
    this.#kinds.set(kind, events)
    return events
  }
}
