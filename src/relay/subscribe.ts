// How a link's subscription to a channel begins and ends.
import { randomBytes } from 'node:crypto'
import { inParts } from '../base/bytes.ts'
import type { Resume, Subscribe } from '../protocol/link/control.ts'
import type { Grant } from '../protocol/link/grant.ts'
import type { Channel } from './channel.ts'
import { carryOver } from './debts.ts'
import type { Reader, Wire } from './reader.ts'
import { NO_PLACE } from './resume.ts'
import type { LinkSession, Parting, Traits } from './session.ts'
import { sessionBytes } from './sessions.ts'
import { NAME_BYTES } from './stream.ts'

export interface Subscriber {
  grant: Grant
  /** Since when the token has allowed what it allows now, by the relay's clock. */
  grantedAt: number
  section: string
  /** Without it, each link is a session of its own. */
  client: string | undefined
}

/** Returns nothing if the session does not fit its token's quota. */
export function subscribe(
  channel: Channel,
  subscriber: Subscriber,
  request: Subscribe,
  wire: Wire,
): Reader | undefined {
  const { sessions, links, quota, observers } = channel
  const { grant, grantedAt, section, client } = subscriber
  const { resume, responds, used } = request
  const { name, publishOnly, shared = false, types } = grant
  const now = channel.clock()
  const key = [section, name, (resume && client) ?? randomBytes(8).toString('hex')].join('\n')
  const traits = {
    track: resume !== undefined && request.track === true,
    publishOnly,
    shared,
    leaving: false,
    responds,
    types,
  }
  const known = sessions.get(key) as LinkSession | undefined
  const session = known ?? newSession(key, section, name, traits, now)
  if (!quota.fits(session, sessionBytes(key, traits) - (known ? sessionBytes(key, known.traits) : 0))) return undefined

  const arrival = { resume, grantedAt, publishOnly: { now: publishOnly, before: session.traits.publishOnly }, now }
  const { outcome, offset, place, reader } = links.open(session, wire, arrival)
  channel.connect(session, traits)
  observers.tell((observer) => observer.subscribed?.(session, outcome))
  if (!resume) return reader

  if (outcome === 'unknown-session') {
    carryOver(quota, session, used)
    // The other edges find a loss by their senders' numbers, so only the links are told.
    if (showsOldState(channel, session, resume))
      channel.gap({ reason: 'announced' }, { cause: 'state-file', lostAt: channel.startedAt }, [])
  }
  const resumed = outcome === 'resumed'
  if (!resumed && traits.track && !publishOnly)
    for (const names of inParts(sessions.members, NAME_BYTES))
      wire.tell({ op: 'present', channel: channel.name, names })
  wire.tell({
    op: 'subscribed',
    channel: channel.name,
    epoch: place.epochs.at(-1) as string,
    offset,
    resumed,
    confirmed: resumed || outcome === 'fell-behind' ? place.received : undefined,
    settled: channel.state === 'settled',
    deaf: channel.deaf.list(now),
  })
  return reader
}

/** False if the new traits do not fit the token's quota. */
export function describe(channel: Channel, session: LinkSession, change: Partial<Traits>): boolean {
  const traits = { ...session.traits, ...change }
  const fits = channel.quota.fits(
    session,
    sessionBytes(session.key, traits) - sessionBytes(session.key, session.traits),
  )
  if (fits) channel.connect(session, traits)
  return fits
}

/** A goodbye is final, unless a save is still running. After any other end, the member may resume. */
export function unsubscribe(channel: Channel, reader: Reader, how: Parting): void {
  const { session } = reader
  if (!channel.links.close(reader)) return
  const isFinal = session.place.epochs.length === 0 || (how === 'goodbye' && session.debts.saves.size === 0)
  if (isFinal) channel.leave(session, how)
  else channel.sessions.disconnect(session, how, channel.clock())
}

/** Whether another relay has served this member since the state was saved. Those who resumed have missed what it routed. */
function showsOldState({ savedAt, links, clock }: Channel, { createdAt }: LinkSession, resume: Resume): boolean {
  if (savedAt === undefined || links.gaveOut(resume)) return false
  return createdAt <= savedAt || clock() - (resume.away ?? 0) > savedAt
}

function newSession(key: string, section: string, name: string, traits: Traits, now: number): LinkSession {
  return {
    via: 'link',
    key,
    name,
    section,
    createdAt: now,
    audience: { from: key },
    traits,
    absence: undefined,
    debts: { published: new Set(), updated: new Set(), saves: new Map() },
    place: NO_PLACE,
  }
}
