import { randomBytes } from 'node:crypto'
import { REPLY } from '../message/reserved.ts'
import { RESUME_MS, type Resume, type Subscribe } from '../protocol/link/control.ts'
import type { Deafness } from '../protocol/tracking/deafness.ts'
import type { Delivery, Envelope, Links } from './envelope.ts'
import type { HubObserver, Parting } from './hub-observer.ts'
import { Reader, type Wire } from './reader.ts'
import type { Roster } from './roster.ts'
import { isPresent, type Session } from './session.ts'
import type { Sessions, Subscriber } from './sessions.ts'
import type { Stream } from './stream.ts'

/** A member that cannot be given all starts well clear of what is about to be dropped, or it would fall behind again. */
const REPLAY = { ms: RESUME_MS - 5000, bytes: 32 * 1024 * 1024 }

export interface ReaderParts {
  readonly channel: string
  readonly stream: Stream
  readonly sessions: Sessions
  readonly roster: Roster
  readonly context: { readonly observer?: HubObserver | undefined }
  deafness(): Deafness[]
}

/** The links that read one stream: where each starts, and which have something new. It has no clock. */
export class Readers implements Links {
  readonly kind = 'links'
  readonly name = 'links'
  readonly #parts: ReaderParts
  readonly #bySession = new Map<Session, Reader>()
  #due: Set<Session> | 'all' = new Set()

  constructor(parts: ReaderParts) {
    this.#parts = parts
  }

  get size(): number {
    return this.#bySession.size
  }

  /** Starts a link's reading, where it left off if it can. */
  add(subscriber: Subscriber, { resume, track, responds }: Subscribe, wire: Wire, now: number): Reader {
    const { channel, stream, sessions, roster } = this.#parts
    const { publishOnly, shared = false } = subscriber.grant
    const session = sessions.findOrAdd(resume ? subscriber : { ...subscriber, client: undefined })
    this.#bySession.get(session)?.wire.end('it has reconnected', 'routine')
    stream.seal()
    const shown = session.epochs.filter((epoch) => epoch === resume?.epoch)
    const known = shown.length > 0
    const position = known && session.publishOnly === publishOnly ? resume?.offset : undefined
    const resumed = position !== undefined && position <= stream.head && !Reader.hasLost(stream, session, position)
    const offset = resumed ? position : this.#restart(session, resume, position, now)
    const epoch = randomBytes(8).toString('hex')
    if (!known) session.writes.clear()
    Object.assign(session, {
      track: resume !== undefined && track === true,
      publishOnly,
      shared,
      responds,
      leaving: false,
      epochs: resume ? [...shown, epoch] : [],
      received: known ? session.received : 0,
      returnedAt: resume?.away === undefined ? -Infinity : now,
    } satisfies Partial<Session>)
    sessions.link(session, now)
    const refusal = known ? 'fell-behind' : 'unknown-session'
    this.#parts.context.observer?.linked(session, resumed ? 'resumed' : resume?.epoch === undefined ? 'new' : refusal)
    const reader = new Reader(channel, stream, session, wire, offset)
    this.#bySession.set(session, reader)
    this.mark([session])
    if (!resume) return reader
    if (!resumed && session.track && !publishOnly)
      for (const names of roster.parts()) wire.tell({ op: 'present', channel, names })
    const state = { confirmed: known ? session.received : undefined, settled: roster.settled }
    wire.tell({ op: 'subscribed', channel, epoch, offset, resumed, ...state, deaf: this.#parts.deafness() })
    return reader
  }

  /** A `goodbye` is final, unless a save is still running. After any other end it may resume. */
  remove(reader: Reader, how: Parting, now: number): void {
    const { session } = reader
    if (this.#bySession.get(session) !== reader) return
    this.#bySession.delete(session)
    reader.release()
    this.#parts.context.observer?.unlinked(session, how)
    if (session.epochs.length === 0 || (how === 'goodbye' && session.writes.size === 0))
      this.#parts.sessions.remove(session)
    else this.#parts.sessions.unlink(session, now, how === 'silent')
  }

  /** These have something new. */
  mark(sessions: readonly Session[] | 'all'): void {
    if (sessions === 'all') this.#due = sessions
    else if (this.#due !== 'all') for (const session of sessions) this.#due.add(session)
  }

  flush(now: number): void {
    const due = this.#due
    this.#due = new Set()
    this.#parts.stream.seal()
    if (due === 'all') for (const reader of this.#bySession.values()) reader.pump(now)
    else for (const session of due) this.#bySession.get(session)?.pump(now)
  }

  confirm(): void {
    for (const reader of this.#bySession.values()) if (reader.owesConfirmation) reader.confirm()
  }

  each({ label, session: sender }: Envelope): Delivery[] {
    const { sessions } = this.#parts
    const to = label?.addressed?.to
    const isReply = label?.message.type === REPLY
    return (to ? sessions.named(to) : [...sessions.all()].filter(isPresent))
      .filter((session) => session !== sender && session.section !== '')
      .map(({ name, section, publishOnly, presence }) => ({
        to: { kind: 'service', name, group: section },
        outcome: publishOnly && !isReply ? 'publish-only' : presence === 'linked' ? 'sent' : 'queued',
      }))
  }

  /** Where a member that cannot resume starts: after all that it may have had, from this relay or another. */
  #restart(session: Session, resume: Resume | undefined, position: number | undefined, now: number): number {
    const { stream } = this.#parts
    session.rereadAt = now
    session.droppedUpTo = 0
    if (resume?.epoch === undefined || resume.away === undefined) return stream.head
    const heardAt = position === undefined ? now - resume.away : -Infinity
    if (stream.startedAt < heardAt) session.skipsBrokerUpTo = stream.head
    const recent = stream.offsetAfter(Math.max(heardAt, now - REPLAY.ms), REPLAY.bytes)
    return Math.min(stream.head, Math.max(recent, position ?? 0))
  }
}
