import { groupBy } from '../base/group-by.ts'
import { type EventLog, recently } from '../relay/event-log.ts'
import type { Facts } from './facts.ts'

/** A relay's move or a network's hiccup makes for one or two of these. */
const MANY = { reconnecting: 3, restarting: 5 }

type LinkFacts = Pick<Facts, 'refusedLinks' | 'unsteadyLinks' | 'refusedPosts' | 'refusedMessages'>

/** What has gone wrong with links and posts lately, for the doctor. */
export function linkFacts(events: EventLog): LinkFacts {
  const messages = groupBy(events.list('message-refused'), ({ reason, section }) => `${reason} ${section}`)
  return {
    refusedLinks: events.list('link-refused').map(({ name, address, reason, kind, count, resolved }) => {
      return { name, address, reason, kind, times: count, linkedSince: resolved }
    }),
    refusedPosts: events.list('post-refused').map(({ name, status, error, kind, count, resolved }) => {
      return { name, status, error, kind, times: count, acceptedSince: resolved }
    }),
    refusedMessages: [...messages.values()].map((alike) => {
      return { section: alike[0].section, reason: alike[0].reason, members: alike.map(({ name }) => name).sort() }
    }),
    unsteadyLinks: unsteadyLinks(events),
  }
}

/** One for each name. A process that keeps reconnecting says more than many that each link once. */
function unsteadyLinks(events: EventLog): NonNullable<Facts['unsteadyLinks']> {
  const found = new Map<string, { kind: string; times: number }>()
  const note = (name: string, kind: keyof typeof MANY, times: number): void => {
    if (times >= MANY[kind]) found.set(name, { kind, times })
  }
  for (const event of events.list('link-closed')) note(event.name, 'restarting', recently(event))
  for (const event of events.list('link-opened')) note(event.name, 'reconnecting', recently(event) - 1)
  return [...found].map(([name, how]) => ({ name, ...how, lastFault: events.find('link-closed', name)?.lastFault }))
}
