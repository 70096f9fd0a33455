import { randomBytes } from 'node:crypto'
import type { Gap } from '../message/gap.ts'
import { REPLY } from '../message/reserved.ts'
import type { News, Resume } from '../protocol/link/control.ts'
import type { Delivery } from './delivery.ts'
import type { Loss } from './edge.ts'
import type { Envelope } from './envelope.ts'
import { Reader, type Wire } from './reader.ts'
import { type Arrival, decideStart, type Start } from './resume.ts'
import { isPresent, type LinkSession, type Session } from './session.ts'
import type { Sessions } from './sessions.ts'
import type { Audience, Stream } from './stream.ts'

/** Among many links, joins and leaves wait for each other, or a fleet's start would cost a write for each pair. */
const MEMBER_NEWS = { fewLinks: 100, msPerLink: 0.2, maxMs: 1000 }

/** One channel's links: what goes into the stream for them, where each is in it, and which have something to read. */
export class Links {
  readonly #channel: string
  readonly #stream: Stream
  readonly #sessions: Sessions
  readonly #askForFlush: () => void
  readonly #readers = new Map<Session, Reader>()
  readonly #delivery: readonly Delivery[] = [
    { to: { kind: 'links', name: 'links' }, outcome: 'sent', each: (envelope) => this.#deliveries(envelope) },
  ]
  /** Starts each epoch that this process gives out. */
  readonly #epochPrefix = randomBytes(4).toString('hex')
  #due: Set<Session> | 'all' = new Set()
  #memberNewsAt = Infinity
  /** Every link has re-read everything since this time, or has a gap on its way. */
  #rereadAt = -Infinity

  constructor(channel: string, stream: Stream, sessions: Sessions, askForFlush: () => void) {
    this.#channel = channel
    this.#stream = stream
    this.#sessions = sessions
    this.#askForFlush = askForFlush
  }

  gaveOut({ epoch }: Resume): boolean {
    return epoch?.startsWith(this.#epochPrefix) ?? false
  }

  /** Starts a link's reading, where the member left off if that can be. */
  open(session: LinkSession, wire: Wire, arrival: Omit<Arrival, 'epoch'>): Start & { reader: Reader } {
    this.#readers.get(session)?.wire.end('it has reconnected', 'routine')
    this.#stream.seal()
    const epoch = this.#epochPrefix + randomBytes(4).toString('hex')
    const start = decideStart(this.#stream, session.place, { ...arrival, epoch })
    session.place = start.place
    const reader = new Reader(this.#channel, this.#stream, session, wire, start.offset)
    this.#readers.set(session, reader)
    this.#wake([session])
    return { ...start, reader }
  }

  /** False for a reader that was closed before. */
  close(reader: Reader): boolean {
    if (this.#readers.get(reader.session) !== reader) return false
    this.#readers.delete(reader.session)
    reader.release()
    return true
  }

  endAll(reason: string): void {
    for (const { wire } of this.#readers.values()) wire.end(reason, 'routine')
  }

  received({ place }: LinkSession): void {
    place.received++
  }

  /** The member's callers are told that it has left, so it must not get their requests if it comes back. */
  left({ place }: LinkSession): void {
    this.#stream.seal()
    place.skipsRequestsUpTo = this.#stream.head
  }

  /** The member has lost its right to read, so it may not resume even if a later reload gives that back. */
  revoke({ place }: LinkSession): void {
    place.floor = Infinity
  }

  append(data: Uint8Array, audience: Audience): readonly Delivery[] {
    this.#stream.add(data, audience)
    this.#wake(audience.to === undefined ? 'all' : this.#sessions.named(audience.to))
    return this.#delivery
  }

  tell(news: News, lostAt?: number): void {
    this.#stream.tell(news, lostAt)
    this.#wake('all')
  }

  tellMember(name: string, change: 'joined' | 'left', now: number): void {
    const { size } = this.#readers
    const waitMs = size <= MEMBER_NEWS.fewLinks ? 0 : Math.min(MEMBER_NEWS.maxMs, size * MEMBER_NEWS.msPerLink)
    this.#stream.addMember(name, change)
    this.#memberNewsAt = Math.min(this.#memberNewsAt, now + waitMs)
    this.#askForFlush()
  }

  /** False if an earlier gap has covered the loss. */
  tellGap(gap: Gap, { lostAt, doubted }: Loss, now: number): boolean {
    if (lostAt < this.#rereadAt) return false
    if (!gap.type && !doubted) {
      this.#rereadAt = now
      // A link that has re-read since the loss skips this gap.
      for (const session of this.#sessions.all())
        if (session.via === 'link' && session.place.rereadAt > lostAt)
          this.#rereadAt = Math.min(this.#rereadAt, session.place.rereadAt)
    }
    this.tell({ op: 'gap', ...gap, ...(doubted && { doubted }) }, lostAt)
    return true
  }

  /** Writes what is new to the links. */
  flush(now: number): void {
    if (now >= this.#memberNewsAt) {
      this.#memberNewsAt = Infinity
      this.#stream.sealAll()
      this.#due = 'all'
    }
    const due = this.#due
    this.#due = new Set()
    this.#stream.seal()
    if (due === 'all') for (const reader of this.#readers.values()) reader.pump(now)
    else for (const session of due) this.#readers.get(session)?.pump(now)
  }

  confirm(): void {
    for (const reader of this.#readers.values()) if (reader.owesConfirmation) reader.confirm()
  }

  /** A direct message that is dropped unread is a gap for its addressee. A caller notices a lost request or reply. */
  dropOldest(): void {
    const entry = this.#stream.dropOldest()
    const { to, request, isReply } = entry?.audience ?? {}
    if (!entry || to === undefined || request || isReply) return
    for (const session of this.#sessions.named(to))
      if (session.via === 'link' && !session.traits.publishOnly)
        session.place.floor = Math.max(session.place.floor, entry.offset)
  }

  #wake(sessions: readonly Session[] | 'all'): void {
    if (sessions === 'all') this.#due = sessions
    else if (this.#due !== 'all') for (const session of sessions) this.#due.add(session)
    this.#askForFlush()
  }

  #deliveries({ label, session: sender }: Envelope): Delivery[] {
    const to = label?.addressed?.to
    const isReply = label?.message.type === REPLY
    return (to ? this.#sessions.named(to) : [...this.#sessions.all()].filter(isPresent))
      .filter((session): session is LinkSession => session.via === 'link' && session !== sender)
      .map(({ name, section, traits, absence }) => ({
        to: { kind: 'service', name, group: section },
        outcome: traits.publishOnly && !isReply ? 'publish-only' : absence ? 'queued' : 'sent',
      }))
  }
}
