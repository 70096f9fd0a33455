import type { Logger } from '../base/logger.ts'
import { clip } from '../base/text.ts'
import { RECENT_MS } from '../base/timing.ts'
import type { Gap } from '../message/gap.ts'
import { GAP, RELAY_ORIGIN } from '../message/reserved.ts'
import type { GapCause } from '../relay/edge.ts'
import { type Envelope, isFrom } from '../relay/envelope.ts'
import { type EventLog, type Logged, msSince } from '../relay/event-log.ts'
import type { Observer } from '../relay/observers.ts'
import type { Start } from '../relay/resume.ts'
import type { Absence, LinkSession } from '../relay/session.ts'
import { DepartureLog } from './departure-log.ts'
import { noteLeaseTrouble } from './lease-troubles.ts'
import type { Departure, Occurrences, Status } from './report.ts'

const MAX_LATEST = 5
const MAX_DEATHS = 100
/** For a member that is back, or that only a pattern names. */
const LISTED_MS = { departure: 3_600_000, death: 24 * 3_600_000 }
/** A minigame that is killed after its round has lived longer. */
const SHORT_LIFE_MS = 60_000

const latestWith = (subject: string | undefined, before: string[] = []): string[] =>
  subject ? [...new Set([subject, ...before])].slice(0, MAX_LATEST) : before

const occurrences = ({ count, at, latest }: Logged<'resume' | 'gap'>): Occurrences => ({
  count,
  msAgo: msSince(at),
  latest,
})

/** Writes to the event log what happens to members, and reads that back for the page and the doctor. */
export class MemberHistory implements Observer {
  readonly #events: EventLog
  readonly #isNamed: (name: string) => boolean
  readonly #log: DepartureLog

  /** `isNamed` says whether the config gives a name itself, and not by a pattern. */
  constructor(events: EventLog, isNamed: (name: string) => boolean, logger: Logger) {
    this.#events = events
    this.#isNamed = isNamed
    this.#log = new DepartureLog(logger)
  }

  get resumes(): Status['resumes'] {
    return this.#events.list('resume').map((event) => ({ section: event.section, ...occurrences(event) }))
  }

  get gaps(): Status['gaps'] {
    return this.#events.list('gap').map((event) => ({ cause: event.cause, ...occurrences(event) }))
  }

  /** The last departure of each name, newest first. */
  departures(isHere: (name: string) => boolean): Departure[] {
    return this.#events
      .list('left')
      .map(({ name, section, how, at, resolved, deaths }) => {
        const listed = deaths.filter((death) => msSince(death.at) < LISTED_MS.death)
        const last = listed.at(-1)
        return {
          name,
          section,
          how,
          msAgo: msSince(at),
          named: this.#isNamed(name),
          back: isHere(name),
          resumed: resolved,
          crashes: deaths.filter((death) => death.isCrash && msSince(death.at) < RECENT_MS).length,
          deaths: last && { count: listed.length, how: last.how, msAgo: msSince(last.at) },
        }
      })
      .filter(({ named, back, msAgo, deaths }) => (named && !back) || msAgo < LISTED_MS.departure || deaths)
  }

  routed(envelope: Envelope): void {
    const message = envelope.label?.message
    if (message?.type !== GAP) noteLeaseTrouble(this.#events, envelope)
    else if (isFrom(envelope, 'outbox')) this.#noteGap('outbox-row', { type: message.payload })
    // A relay's own notice to its backends is of a gap that has been counted.
    else if (message.origin !== RELAY_ORIGIN)
      this.#noteGap('requested', { origin: message.origin, type: message.payload })
  }

  subscribed({ key, name, section }: LinkSession, outcome: Start['outcome']): void {
    const events = this.#events
    if (outcome === 'resumed') {
      const latest = latestWith(name, events.find('resume', section)?.latest)
      events.add('resume', section, { section, latest }, 'named')
    } else if (outcome !== 'new') this.#noteGap(outcome, { origin: name })

    const left = events.find('left', name)
    if (!left) return
    // A process that is back had not died.
    left.deaths = left.deaths.filter((death) => death.key !== key)
    if (left.key !== key || left.resolved || left.how === 'goodbye') return
    left.resolved = true
    if (this.#isNamed(name) && left.how !== 'cut-off') this.#log.back(name)
  }

  left({ key, name, section, createdAt, absence }: LinkSession): void {
    const { how, endedAt } = absence as Absence
    const isNamed = this.#isNamed(name)
    const deaths = this.#events.find('left', name)?.deaths.slice(1 - MAX_DEATHS) ?? []
    // Workers and channels that end together count as one death.
    if ((how === 'closed' || how === 'silent') && createdAt > (deaths.at(-1)?.endedAt ?? -Infinity)) {
      const isCrash = how === 'closed' && endedAt - createdAt < SHORT_LIFE_MS
      deaths.push({ key, how, at: performance.now(), endedAt, isCrash })
    }
    const keep = isNamed ? 'named' : deaths.length > 0 ? 'lasting' : 'hour'
    this.#events.add('left', name, { key, name, section, how, deaths }, keep)
    this.#events.add('departure', `${how} ${section}`, { section, how }, 'named')
    this.#log.add(section, name, how, isNamed)
  }

  gap(gap: Gap, cause: GapCause): void {
    this.#noteGap(cause, gap)
  }

  close(): void {
    this.#log.close()
  }

  #noteGap(cause: Logged<'gap'>['cause'], { origin, type }: Omit<Gap, 'reason'>): void {
    const subject = origin && type ? `${origin} (${type})` : origin || type
    const latest = latestWith(subject && clip(subject, 100), this.#events.find('gap', cause)?.latest)
    this.#events.add('gap', cause, { cause, latest }, 'named')
  }
}
