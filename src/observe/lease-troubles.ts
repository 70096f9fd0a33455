// What servers report of their leases, into the event log and out of it.
import { clip } from '../base/text.ts'
import { troubleIn } from '../message/lease-trouble.ts'
import type { Envelope } from '../relay/envelope.ts'
import { type EventLog, msSince } from '../relay/event-log.ts'
import type { LeaseReport } from './report.ts'

/** Does nothing for any other message. */
export function noteLeaseTrouble(events: EventLog, { label, from: source }: Envelope): void {
  const trouble = label && troubleIn(label.message)
  if (!trouble || source === 'client') return
  const { what, from } = trouble
  const [lease, key, server] = [clip(trouble.lease, 64), clip(trouble.key, 255), clip(label.message.origin, 64)]
  const subjectOf = (kind: string): string => [kind, lease, key].join('\n')
  const failing = events.find('lease-trouble', subjectOf('failing'))
  const isRepeat = what === 'failing' && failing?.server === server && !failing.resolved
  if (what !== 'failing') events.resolve('lease-trouble', subjectOf('failing'))
  const event = { what, lease, key, from: from && clip(from, 64), server, time: new Date().toISOString() }
  events.add('lease-trouble', subjectOf(what), event, 'lasting')
  const section = source.group ?? source.name
  if (!isRepeat) events.add('lease-count', `${what} ${section}`, { section, what }, 'named')
}

/** Newest first. A failing save that has ended is listed by how it ended. */
export function leaseReports(events: EventLog): LeaseReport[] {
  return events
    .list('lease-trouble')
    .filter(({ resolved }) => !resolved)
    .map(({ what, lease, key, server, from, time, at }) => ({
      what,
      lease,
      key,
      server,
      from,
      time,
      msAgo: msSince(at),
    }))
}
