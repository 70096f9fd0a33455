import { LRUCache } from 'lru-cache'
import { RECENT_MS } from '../base/timing.ts'
import type { LeaseTrouble } from '../message/lease-trouble.ts'
import type { GapCause } from './edge.ts'
import type { Parting } from './session.ts'

/** A departure with no goodbye. `endedAt` is when the link ended, by the relay's clock. A crash came soon after a start. */
interface Death {
  key: string
  how: 'closed' | 'silent'
  at: number
  endedAt: number
  isCrash: boolean
}

/** What is kept of each kind of event. Whoever logs one clips the text that a caller gave. */
export interface Events {
  /** `no-token` is anyone on the network. `unsubscribed` got in, and ended before it subscribed. The name is unproven. */
  'link-refused': {
    name: string | undefined
    address: string
    reason: string
    kind: 'refused' | 'no-token' | 'unsubscribed'
  }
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
  /** A name's last departure, and its latest deaths, oldest first. */
  left: { key: string; name: string; section: string; how: Parting; deaths: Death[] }
  /** `server` has reported it. */
  'lease-trouble': LeaseTrouble & { server: string; time: string }
  /** Another relay on the broker has one of this relay's servers too. */
  'server-claimed': { name: string }
  /** These four are counts, by subjects from the config. `latest` says whom the last few were about. */
  departure: { section: string; how: Parting }
  resume: { section: string; latest: string[] }
  gap: { cause: GapCause | 'unknown-session' | 'fell-behind' | 'requested' | 'outbox-row'; latest: string[] }
  'lease-count': { section: string; what: LeaseTrouble['what'] }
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
  /** It has happened again after it was resolved. */
  recurs: boolean
}

/**
 * For how long an event is kept. Each of these has a room of its own, so that no flood of one pushes out another.
 * `lasting` and `named` never expire. The second is for a subject that the config names.
 */
const KEEP_MS = { minutes: RECENT_MS, hour: 3_600_000, lasting: 0, named: 0 }
export type Keep = keyof typeof KEEP_MS

const MAX_SUBJECTS = 8192
/** The status page is sent all of these. They do not limit the subjects that the config names. */
const FEWER_SUBJECTS: Partial<Record<keyof Events, number>> = {
  'link-refused': 256,
  'post-refused': 256,
  left: 1000,
  'lease-trouble': 1000,
}
const MAX_TIMES = 250

export const msSince = (at: number): number => Math.round(performance.now() - at)

/** How many of the events happened in the last ten minutes. */
export const recently = ({ times }: { times: number[] }): number =>
  times.filter((time) => msSince(time) < RECENT_MS).length

/** All that the doctor, the page and the metrics know of the past. Repeats about one subject share an entry. */
export class EventLog {
  readonly #kinds = new Map<keyof Events, Map<Keep, LRUCache<string, object>>>()

  add<Kind extends keyof Events>(kind: Kind, subject: string, event: Events[Kind], keep: Keep): void {
    const { count = 0, times = [], resolved = false, recurs = false } = this.find(kind, subject) ?? {}
    const at = performance.now()
    if (times.push(at) > MAX_TIMES) times.shift()
    for (const room of this.#roomsOf(kind)) room.delete(subject)
    const logged = { ...event, at, count: count + 1, times, resolved: false, recurs: recurs || resolved }
    this.#room(kind, keep).set(subject, logged)
  }

  resolve(kind: keyof Events, subject: string): void {
    const logged = this.find(kind, subject)
    if (logged) logged.resolved = true
  }

  find<Kind extends keyof Events>(kind: Kind, subject: string): Logged<Kind> | undefined {
    return this.#roomsOf(kind)
      .map((room) => room.peek(subject) as Logged<Kind> | undefined)
      .find(Boolean)
  }

  /** Newest first. */
  list<Kind extends keyof Events>(kind: Kind): Logged<Kind>[] {
    return this.#roomsOf(kind)
      .flatMap((room) => [...room.values()] as Logged<Kind>[])
      .sort((a, b) => b.at - a.at)
  }

  #roomsOf(kind: keyof Events): LRUCache<string, object>[] {
    return [...(this.#kinds.get(kind)?.values() ?? [])]
  }

  #room(kind: keyof Events, keep: Keep): LRUCache<string, object> {
    const rooms = this.#kinds.get(kind) ?? new Map<Keep, LRUCache<string, object>>()
    const maxSize = keep === 'named' ? MAX_SUBJECTS : (FEWER_SUBJECTS[kind] ?? MAX_SUBJECTS)
    // With `max` in place of a size, the cache would allocate all its room at once.
    const room = rooms.get(keep) ?? new LRUCache({ maxSize, ttl: KEEP_MS[keep], sizeCalculation: () => 1 })
    this.#kinds.set(kind, rooms.set(keep, room))
    return room
  }
}
