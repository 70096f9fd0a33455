import { randomUUID } from 'node:crypto'
import { LRUCache } from 'lru-cache'
import type { Observers } from '../relay/observers.ts'
import type { FeedPage, TapEvent, TapLine } from './report.ts'
import { EventIds, matchesFilter, type Screen, type TapFilter, Watcher } from './watcher.ts'

const EVENTS_PER_SECOND = 50
const MAX_LINES = 300
/** An answer ends once it is this long, so that a slow connection gets through each, and has room for the status. */
const ANSWER_LENGTH = 64 * 1024
/** A browser wakes a hidden tab about once a minute. */
const IDLE_MS = 90_000

/** Past this, the filter that was polled longest ago is dropped, and its page is told so. */
const MAX_FILTERS = 16

/**
 * The latest events, for every open status page. Pages poll it, because a browser has only six connections to a host
 * for all its tabs. Each filter has a cap of its own, and is watched only while it is polled.
 */
export class Feed {
  readonly #observers: Observers
  readonly #ids = new EventIds()
  readonly #spells = new LRUCache<string, Spell>({ max: MAX_FILTERS, dispose: (spell) => spell.close() })

  constructor(observers: Observers) {
    this.#observers = observers
  }

  /** `after` is the `next` of an earlier page. A reader that has none of this spell starts with what is held. */
  read(filter: TapFilter, after: string | undefined): FeedPage {
    const key = JSON.stringify(filter)
    const spell = this.#spells.get(key) ?? this.#newSpell(filter, key)
    this.#spells.set(key, spell)
    return spell.read(after)
  }

  close(): void {
    this.#spells.clear()
  }

  /** A new filter starts with the events that it matches among those which a page may have on show. */
  #newSpell(filter: TapFilter, key: string): Spell {
    const candidates = [...this.#spells.values()].map((other) => other.matching(filter))
    const earlier = candidates.reduce((most, events) => (events.length > most.length ? events : most), [])
    const watch = (screen: Screen): Watcher => new Watcher(this.#observers, filter, screen, this.#ids)
    return new Spell(earlier, watch, () => this.#spells.delete(key))
  }
}

/** One unbroken spell of watching. */
class Spell {
  readonly #watcher: Watcher
  readonly #id = randomUUID()
  #readAt = 0
  /** Each with the count of the messages before it, shown or not, so that a reader can tell how many it has lost. */
  readonly #lines: { line: TapLine; place: number; messagesBefore: number }[] = []
  #places = 0
  #messages = 0

  constructor(earlier: TapEvent[], watch: (screen: Screen) => Watcher, idle: () => void) {
    for (const event of earlier) this.#add(event)
    this.#watcher = watch({
      eventsPerSecond: EVENTS_PER_SECOND,
      hasRoom: () => true,
      write: (line) => this.#add(line),
      tick: () => performance.now() - this.#readAt > IDLE_MS && idle(),
    })
  }

  matching(filter: TapFilter): TapEvent[] {
    return this.#lines.flatMap(({ line }) => ('missed' in line || !matchesFilter(filter, line) ? [] : line))
  }

  read(after: string | undefined): FeedPage {
    this.#readAt = performance.now()
    const [id, place = 0, seen = 0] = after?.split(' ') ?? []
    const continues = id === this.#id
    const held = this.#lines.filter((each) => !continues || each.place >= Number(place))
    const missed = continues && held[0] ? held[0].messagesBefore - Number(seen) : 0
    const lines: TapLine[] = missed > 0 ? [{ missed }] : []
    for (let length = 0; length < ANSWER_LENGTH && held[0]; held.shift()) {
      lines.push(held[0].line)
      length += JSON.stringify(held[0].line).length
    }
    const [unsent] = held
    return {
      next: `${this.#id} ${unsent?.place ?? this.#places} ${unsent?.messagesBefore ?? this.#messages}`,
      interrupted: after !== undefined && !continues,
      more: unsent !== undefined,
      lines,
    }
  }

  close(): void {
    this.#watcher.close()
  }

  #add(line: TapLine): void {
    this.#lines.push({ line, place: this.#places++, messagesBefore: this.#messages })
    this.#messages += 'missed' in line ? line.missed : Number(!line.update)
    if (this.#lines.length > MAX_LINES) this.#lines.shift()
  }
}
