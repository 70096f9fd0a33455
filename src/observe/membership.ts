import type { Logger } from '../base/logger.ts'
import { clip } from '../base/text.ts'
import type { Gap } from '../message/gap.ts'
import type { GapCause, HubObserver, Parting, Start } from '../relay/hub-observer.ts'
import type { Session } from '../relay/session.ts'
import { DepartureLog } from './departure-log.ts'
import { Departures, type IsNamed } from './departures.ts'
import type { GapCount, Occurrences } from './report.ts'

const MAX_LATEST = 5

/** Counts one kind of event, and remembers whom the last few were about. */
class Counter {
  #count = 0
  #at = 0
  #latest: string[] = []

  add(subject: string | undefined): void {
    this.#count++
    this.#at = performance.now()
    if (subject) this.#latest = [...new Set([subject, ...this.#latest])].slice(0, MAX_LATEST)
  }

  read(): Occurrences {
    return { count: this.#count, msAgo: Math.round(performance.now() - this.#at), latest: this.#latest }
  }
}

function counterOf<Key>(counters: Map<Key, Counter>, key: Key): Counter {
  const counter = counters.get(key) ?? new Counter()
  counters.set(key, counter)
  return counter
}

/** What has become of linked members: who left, who resumed, and who had a gap. Its keys are sections and fixed causes. */
export class Membership implements HubObserver {
  readonly departures: Departures
  readonly #log: DepartureLog
  readonly #resumes = new Map<string, Counter>()
  readonly #gaps = new Map<GapCount['cause'], Counter>()

  constructor(isNamed: IsNamed, logger: Logger) {
    this.#log = new DepartureLog(logger)
    this.departures = new Departures(isNamed, this.#log)
  }

  get resumes(): (Occurrences & { section: string })[] {
    return [...this.#resumes].map(([section, counter]) => ({ section, ...counter.read() }))
  }

  get gaps(): GapCount[] {
    return [...this.#gaps].map(([cause, counter]) => ({ cause, ...counter.read() }))
  }

  linked(session: Session, start: Start): void {
    this.departures.linked(session)
    if (start === 'resumed') counterOf(this.#resumes, session.section).add(session.name)
    else if (start !== 'new') counterOf(this.#gaps, start).add(session.name)
  }

  unlinked(session: Session, how: Parting): void {
    this.departures.unlinked(session, how)
  }

  left(session: Session): void {
    // A member inside the relay has no section.
    if (session.section !== '') this.departures.left(session)
  }

  gap({ origin, type }: Gap, cause: GapCause): void {
    const subject = origin && type ? `${origin} (${type})` : origin || type
    counterOf(this.#gaps, cause).add(subject && clip(subject, 100))
  }

  close(): void {
    this.#log.close()
  }
}
