import { LRUCache } from 'lru-cache'
import { RECENT_MS } from '../base/timing.ts'
import type { Parting } from '../relay/hub-observer.ts'
import type { Session } from '../relay/session.ts'
import type { DepartureLog } from './departure-log.ts'
import type { Departure } from './report.ts'

/** For each of the two lists, so that minigames cannot push out a server that the config names. */
const MAX_NAMES = 1000
const PASSING_MS = 3_600_000
/** A minigame that is killed after its round has lived longer. */
const SHORT_LIFE_MS = 60_000
const MAX_CRASHES = 100

interface Entry {
  session: Pick<Session, 'key' | 'name' | 'section'>
  how: Parting
  at: number
  resumed: boolean
  /** When its link ended, which is before it is given up on. */
  endedAt: number
  /** When it died soon after starting. Workers and channels that end together count once. */
  crashes: number[]
}

/** Whether the config gives this name itself, and not by a pattern. */
export type IsNamed = (section: string, name: string) => boolean

/** The last departure of each name. */
export class Departures {
  /** By section and parting. */
  readonly totals = new Map<string, { name: string; how: Parting; count: number }>()
  readonly #named = new LRUCache<string, Entry>({ max: MAX_NAMES })
  readonly #passing = new LRUCache<string, Entry>({ max: MAX_NAMES, ttl: PASSING_MS })
  readonly #lives = new WeakMap<Session, { since: number; how: Parting; endedAt?: number }>()
  readonly #isNamed: IsNamed
  readonly #log: DepartureLog

  constructor(isNamed: IsNamed, log: DepartureLog) {
    this.#isNamed = isNamed
    this.#log = log
  }

  linked(session: Session): void {
    const entry = this.#find(session.name)
    if (!this.#lives.has(session)) this.#lives.set(session, { since: performance.now(), how: 'closed' })
    if (entry?.session.key !== session.key || entry.resumed || entry.how === 'goodbye') return
    entry.resumed = true
    if (entry.crashes.at(-1) === entry.at) entry.crashes.pop()
    if (this.#named.has(session.name) && entry.how !== 'cut-off') this.#log.back(session.name)
  }

  unlinked(session: Session, how: Parting): void {
    const life = this.#lives.get(session)
    if (life) Object.assign(life, { how, endedAt: performance.now() })
  }

  left(session: Session): void {
    const { key, name, section } = session
    // One that the last relay handed on, and that never came back, has no life here.
    const at = performance.now()
    const { since = -Infinity, how = 'closed', endedAt = at } = this.#lives.get(session) ?? {}
    const last = this.#find(name)
    const crashes = last?.crashes.slice(1 - MAX_CRASHES) ?? []
    if (how === 'closed' && at - since < SHORT_LIFE_MS && since > (last?.endedAt ?? -Infinity)) crashes.push(at)
    const isNamed = this.#isNamed(section, name)
    const [list, other] = isNamed ? [this.#named, this.#passing] : [this.#passing, this.#named]
    other.delete(name)
    list.set(name, { session: { key, name, section }, how, at, endedAt, crashes, resumed: false })
    const total = this.totals.get(`${how} ${section}`) ?? { name: section, how, count: 0 }
    this.totals.set(`${how} ${section}`, { ...total, count: total.count + 1 })
    this.#log.add(section, name, how, isNamed)
  }

  /** Newest first. */
  list(isHere: (name: string) => boolean): Departure[] {
    const now = performance.now()
    return [...this.#named.values(), ...this.#passing.values()]
      .map(({ session: { name, section }, how, at, crashes, resumed }) => ({
        name,
        section,
        how,
        msAgo: Math.round(now - at),
        named: this.#isNamed(section, name),
        back: isHere(name),
        resumed,
        crashes: crashes.filter((time) => now - time < RECENT_MS).length,
      }))
      .filter(({ named, back, msAgo }) => (named && !back) || msAgo < PASSING_MS)
      .sort((a, b) => a.msAgo - b.msAgo)
  }

  #find(name: string): Entry | undefined {
    return this.#named.peek(name) ?? this.#passing.peek(name)
  }
}
