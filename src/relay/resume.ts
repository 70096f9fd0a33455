import { RESUME_MS, type Resume } from '../protocol/link/control.ts'
import type { Place } from './session.ts'
import type { Stream } from './stream.ts'

/** A member that cannot be given all starts well clear of what is about to be dropped, or it would fall behind again. */
const REPLAY = { ms: RESUME_MS - 5000, bytes: 32 * 1024 * 1024 }

export const NO_PLACE: Readonly<Place> = {
  epochs: [],
  received: 0,
  floor: 0,
  rereadAt: -Infinity,
  returnedAt: -Infinity,
  skipsBrokerUpTo: 0,
  skipsRequestsUpTo: 0,
}

/** A link's wish to subscribe. */
export interface Arrival {
  /** A plain link has none. */
  resume: Resume | undefined
  /** The epoch that the reply will have. */
  epoch: string
  /** Since when the member's token has allowed what it allows now. */
  grantedAt: number
  /** Whether the member reads only replies, and whether it did at its last link. */
  publishOnly: { now: boolean; before: boolean }
  now: number
}

export interface Start {
  /** The last two asked to resume and could not, which is a gap for that member alone. */
  outcome: 'new' | 'resumed' | 'unknown-session' | 'fell-behind'
  /** The link reads what comes after this. */
  offset: number
  place: Place
}

type Held = Pick<Stream, 'head' | 'droppedUpTo' | 'startedAt' | 'offsetAfter'>

/** Whether the stream still has all that is due to a member after `offset`. */
export function holdsAll(stream: Held, { floor }: Place, offset: number, publishOnly: boolean): boolean {
  return offset >= floor && offset <= stream.head && (publishOnly || offset >= stream.droppedUpTo)
}

/** Decides whether a link resumes, and where it starts to read. It changes nothing. */
export function decideStart(
  stream: Held,
  before: Place,
  { resume, epoch, grantedAt, publishOnly, now }: Arrival,
): Start {
  const shown = before.epochs.filter((each) => each === resume?.epoch)
  const isKnown = shown.length > 0
  const position = isKnown && publishOnly.now === publishOnly.before ? resume?.offset : undefined
  const place: Place = {
    ...before,
    epochs: resume ? [...shown, epoch] : [],
    received: isKnown ? before.received : 0,
    returnedAt: resume?.away === undefined ? -Infinity : now,
  }
  if (position !== undefined && holdsAll(stream, before, position, publishOnly.now))
    return { outcome: 'resumed', offset: position, place }

  const outcome = isKnown ? 'fell-behind' : resume?.epoch === undefined ? 'new' : 'unknown-session'
  if (outcome === 'new' || resume?.away === undefined)
    return { outcome, offset: stream.head, place: { ...place, floor: stream.head, rereadAt: now } }

  // The member gets a gap, and then what it cannot have had from this relay or another.
  const heardAt = position === undefined ? now - resume.away : -Infinity
  const recent = stream.offsetAfter(Math.max(heardAt, grantedAt, now - REPLAY.ms), REPLAY.bytes)
  const offset = Math.min(stream.head, Math.max(recent, position ?? 0))
  const skipsBrokerUpTo = stream.startedAt < heardAt ? stream.head : before.skipsBrokerUpTo
  return { outcome, offset, place: { ...place, floor: offset, rereadAt: now, skipsBrokerUpTo } }
}
