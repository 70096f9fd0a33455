import { groupBy } from '../base/group-by.ts'
import { RECENT_MS } from '../base/timing.ts'
import { type EventLog, msSince, recently } from '../relay/event-log.ts'
import type { Facts } from './facts.ts'

/** A relay's move or a network's hiccup makes for one or two of these. */
const MANY = { reconnecting: 3, restarting: 5 }

type LinkFacts = Pick<Facts, 'refusedLinks' | 'unsteadyLinks' | 'refusedPosts' | 'refusedMessages'>

const isListed = ({ resolved, at }: { resolved: boolean; at: number }): boolean => !resolved || msSince(at) < RECENT_MS

/** What has gone wrong with links and posts, for the doctor. */
export function linkFacts(events: EventLog, isHere: (name: string) => boolean): LinkFacts {
  const messages = groupBy(events.list('message-refused'), ({ reason, section }) => `${reason} ${section}`)
  const [links, posts] = [events.list('link-refused').filter(isListed), events.list('post-refused').filter(isListed)]
  return {
    refusedLinks: links.map(({ name, address, reason, kind, count, at, resolved }) => {
      return { name, address, reason, kind, times: count, msAgo: msSince(at), resolved, isHere: isHere(name ?? '') }
    }),
    refusedPosts: posts.map(({ name, status, error, kind, count, at, resolved, recurs }) => {
      return { name, status, error, kind, times: count, msAgo: msSince(at), resolved, recurs }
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
    const before = found.get(name)
    if (times >= MANY[kind] && (before?.kind !== kind || times > before.times)) found.set(name, { kind, times })
  }
  for (const event of events.list('link-closed')) note(event.name, 'restarting', recently(event))
  for (const event of events.list('link-opened')) note(event.name, 'reconnecting', recently(event) - 1)
  return [...found].map(([name, how]) => ({ name, ...how, lastFault: events.find('link-closed', name)?.lastFault }))
}
