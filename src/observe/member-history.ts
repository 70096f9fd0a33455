import type { Logger } from '../base/logger.ts'
import { clip } from '../base/text.ts'
import type { Gap } from '../message/gap.ts'
import type { GapCause } from '../relay/edge.ts'
import { type EventLog, type Logged, recently } from '../relay/event-log.ts'
import type { Observer } from '../relay/observers.ts'
import type { Start } from '../relay/resume.ts'
import type { Absence, LinkSession } from '../relay/session.ts'
import { DepartureLog } from './departure-log.ts'
import type { Departure, Occurrences, Status } from './report.ts'

const MAX_LATEST = 5
/** A member that is back, or that only a pattern names, is listed for this long. */
const LISTED_MS = 3_600_000
/** A minigame that is killed after its round has lived longer. */
const SHORT_LIFE_MS = 60_000

/** Whether the config gives this name itself, and not by a pattern. */
export type IsNamed = (section: string, name: string) => boolean

const latestWith = (subject: string | undefined, before: string[] = []): string[] =>
  subject ? [...new Set([subject, ...before])].slice(0, MAX_LATEST) : before

const occurrences = ({ count, at, latest }: Logged<'resume' | 'gap'>): Occurrences => ({
  count,
  msAgo: Math.round(performance.now() - at),
  latest,
})

/** Writes to the event log who left, who resumed and who had a gap, and reads that back for the page and the doctor. */
export class MemberHistory implements Observer {
  readonly #events: EventLog
  readonly #isNamed: IsNamed
  readonly #log: DepartureLog

  constructor(events: EventLog, isNamed: IsNamed, logger: Logger) {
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
    return [...this.#events.list('named-left'), ...this.#events.list('unnamed-left')]
      .filter((event) => event === this.#lastLeft(event.name))
      .map(({ name, section, how, at, resolved }) => ({
        name,
        section,
        how,
        msAgo: Math.round(performance.now() - at),
        named: this.#isNamed(section, name),
        back: isHere(name),
        resumed: resolved,
        crashes: recently(this.#events.find('crashed', name)),
      }))
      .filter(({ named, back, msAgo }) => (named && !back) || msAgo < LISTED_MS)
      .sort((a, b) => a.msAgo - b.msAgo)
  }

  subscribed({ key, name, section }: LinkSession, outcome: Start['outcome']): void {
    const events = this.#events
    if (outcome === 'resumed')
      events.add('resume', section, { section, latest: latestWith(name, events.find('resume', section)?.latest) })
    else if (outcome !== 'new') this.#noteGap(outcome, name)

    const left = this.#lastLeft(name)
    if (left?.key !== key || left.resolved || left.how === 'goodbye') return
    // The same process is back, so it had not died.
    left.resolved = true
    if (left.isCrash) events.retract('crashed', name)
    if (this.#isNamed(section, name) && left.how !== 'cut-off') this.#log.back(name)
  }

  left({ key, name, section, createdAt, absence }: LinkSession): void {
    const { how, endedAt } = absence as Absence
    // Workers and channels that end together count as one crash.
    const isFresh = createdAt > (this.#lastLeft(name)?.endedAt ?? -Infinity)
    const isCrash = how === 'closed' && endedAt - createdAt < SHORT_LIFE_MS && isFresh
    const isNamed = this.#isNamed(section, name)
    if (isCrash) this.#events.add('crashed', name, { name })
    this.#events.add(isNamed ? 'named-left' : 'unnamed-left', name, { key, name, section, how, endedAt, isCrash })
    this.#events.add('departure', `${how} ${section}`, { section, how })
    this.#log.add(section, name, how, isNamed)
  }

  gap({ origin, type }: Gap, cause: GapCause): void {
    const subject = origin && type ? `${origin} (${type})` : origin || type
    this.#noteGap(cause, subject && clip(subject, 100))
  }

  close(): void {
    this.#log.close()
  }

  #noteGap(cause: Logged<'gap'>['cause'], subject: string | undefined): void {
    this.#events.add('gap', cause, { cause, latest: latestWith(subject, this.#events.find('gap', cause)?.latest) })
  }

  /** A reload may have moved the name from one list to the other. */
  #lastLeft(name: string): Logged<'named-left'> | undefined {
    const [named, unnamed] = [this.#events.find('named-left', name), this.#events.find('unnamed-left', name)]
    return (named?.at ?? -Infinity) > (unnamed?.at ?? -Infinity) ? named : unnamed
  }
}
