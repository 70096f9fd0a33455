import { isDeepStrictEqual } from 'node:util'
import type { Gap } from '../message/gap.ts'
import { Message } from '../message/message.ts'
import { DOUBT, RELAY_ORIGIN } from '../message/reserved.ts'
import { RESUME_MS } from '../protocol/link/control.ts'
import { type Deafness, DeafSpots } from '../protocol/tracking/deafness.ts'
import { CHECK_MS } from '../protocol/tracking/tracker.ts'
import { typesInDoubt, unfinishedSaves } from './debts.ts'
import type { Delivery } from './delivery.ts'
import type { Edge, Loss } from './edge.ts'
import { type Envelope, enveloped, RELAY } from './envelope.ts'
import { Links } from './links.ts'
import type { Observers } from './observers.ts'
import type { Quota } from './quota.ts'
import { Requests } from './requests.ts'
import { route } from './route.ts'
import {
  type EdgeSession,
  isPresent,
  type LinkSession,
  type Parting,
  SETTLE_MS,
  type Session,
  type Traits,
} from './session.ts'
import { Sessions } from './sessions.ts'
import { type SavedStream, Stream } from './stream.ts'

/** A gap in a longer type is told as a gap in all types, which keeps its frame small. */
const MAX_GAP_TYPE_LENGTH = 1000

export interface SavedChannel {
  savedAt: number
  stream: SavedStream
  sessions: Session[]
}

/** What all of a relay's channels share. */
export interface Shared {
  readonly clock: () => number
  readonly observers: Observers
  readonly quota: Quota
  /** Asks for the links to be flushed soon. */
  wake(): void
}

/** One channel's sessions and stream. Edges give it messages, members and gaps. It has no socket or timer. */
export class Channel {
  readonly name: string
  readonly clock: () => number
  readonly observers: Observers
  readonly quota: Quota
  readonly stream: Stream
  readonly sessions: Sessions
  readonly links: Links
  readonly requests: Requests
  readonly edges = new Set<Edge>()
  /** What the relay cannot hear for this channel's members. `setDeaf` changes it. */
  readonly deaf = new DeafSpots()
  readonly startedAt: number
  /** When the last relay stopped, if this one took over its state. */
  readonly savedAt: number | undefined
  /** While it is `starting`, the members of an earlier relay may still be on their way back. */
  state: 'starting' | 'settled' = 'starting'
  #checkedAt: number

  constructor(name: string, shared: Shared, saved?: SavedChannel) {
    const now = shared.clock()
    this.name = name
    this.clock = shared.clock
    this.observers = shared.observers
    this.quota = shared.quota
    this.stream = new Stream(name, shared.clock, saved?.stream)
    this.sessions = new Sessions(shared.quota)
    this.links = new Links(name, this.stream, this.sessions, () => shared.wake())
    this.requests = new Requests(this.sessions, shared.quota, now)
    this.startedAt = this.#checkedAt = now
    this.savedAt = saved?.savedAt
    if (saved) this.#restore(saved, now)
  }

  /** Whether a member is linked, or may still resume. */
  get hasLinks(): boolean {
    for (const { via } of this.sessions.all()) if (via === 'link') return true
    return false
  }

  publish(envelope: Envelope): readonly Delivery[] {
    const { deliveries, replies } = route(this, envelope)
    this.observers.tell((observer) => observer.routed?.(envelope, deliveries))
    if (replies) this.say(replies)
    return deliveries
  }

  /** Publishes messages of the relay's own. */
  say(messages: readonly Message[]): void {
    for (const message of messages) this.publish(enveloped(this.name, message, RELAY))
  }

  /** For a member that reads no stream. `id` tells it from others of its name. */
  join(via: EdgeSession['via'], name: string, id: string, traits: Traits): Session {
    const key = [via, id, name].join('\0')
    const audience = { from: key, viaBroker: via === 'broker' }
    const session = this.sessions.get(key) ?? {
      via,
      key,
      name,
      createdAt: this.clock(),
      audience,
      traits,
      absence: undefined,
    }
    this.connect(session, traits)
    return session
  }

  /** For a session that is new, is back, or has new traits. */
  connect(session: Session, traits: Traits): void {
    if (this.sessions.get(session.key) && !session.absence && isDeepStrictEqual(session.traits, traits)) return
    this.sessions.connect(session, traits)
    this.#changed(session)
  }

  /** For a member that will not resume. */
  leave(session: Session, how: Parting): void {
    const wasPresent = isPresent(session)
    this.sessions.forget(session, how, this.clock())
    if (wasPresent) this.#left(session)
  }

  /** Tells the links, and the members of these edges, that they may have missed messages. */
  gap(
    whole: Gap,
    { cause = whole.reason, lostAt = this.clock(), doubted = false }: Partial<Loss> = {},
    edges: Iterable<Edge> = this.edges,
  ): void {
    const { type, ...untyped } = whole
    const gap = type && type.length <= MAX_GAP_TYPE_LENGTH ? whole : untyped
    const loss = { cause, lostAt, doubted }
    if (this.links.tellGap(gap, loss, this.clock())) this.observers.tell((observer) => observer.gap?.(gap, cause))
    for (const edge of edges) edge.gap(gap, loss)
  }

  /** Replaces what one source says that the relay cannot hear. Members are told, so that their caches trust less. */
  setDeaf(source: string, deaf: Deafness[], until?: number): void {
    if (this.deaf.set(source, deaf, this.clock(), until)) this.#tellDeaf()
  }

  /** Call it about ten times a second. */
  tick(): void {
    const now = this.clock()
    for (const session of this.sessions.lapse(now)) this.#lapsed(session)
    if (now - this.#checkedAt >= CHECK_MS) this.#check(now)
    this.links.flush(now)
    this.links.confirm()
    while (now - this.stream.oldestAt > RESUME_MS) this.links.dropOldest()
  }

  /** The channel's links must have ended. */
  save(): SavedChannel {
    return { savedAt: this.clock(), stream: this.stream.save(), sessions: [...this.sessions.all()] }
  }

  /** For a channel that the relay no longer carries. It frees what the members held of their quotas. */
  close(): void {
    this.edges.clear()
    this.links.endAll('its channels changed')
    for (const session of this.sessions.all()) this.sessions.forget(session, 'cut-off', this.clock())
    this.requests.close()
  }

  #check(now: number): void {
    this.#checkedAt = now
    for (const edge of this.edges) edge.check(now)
    this.say(this.requests.check(now))
    if (this.deaf.expire(now)) this.#tellDeaf()
    if (this.state === 'settled' || now - this.startedAt < SETTLE_MS) return
    this.state = 'settled'
    this.links.tell({ op: 'members', left: [], joined: [], settled: true })
  }

  #changed(session: Session): void {
    const change = this.sessions.recount(session)
    if (change) this.links.tellMember(session.name, change, this.clock())
    for (const edge of this.edges) edge.sessionChanged(session)
  }

  #lapsed(session: Session): void {
    const state = session.absence?.state
    if (session.via !== 'link' || state === 'left') this.#left(session)
    else if (state === 'doubted') this.#doubt(session)
    else this.#giveUp(session)
  }

  #left(session: Session): void {
    if (session.via === 'link') {
      this.observers.tell((observer) => observer.left?.(session))
      this.links.left(session)
      // One key is cheap to read, so this does not wait for the doubt. The doubt repeats it, for a commit that lands late.
      this.say(unfinishedSaves(session))
    }
    this.say(this.requests.left(session))
    this.#changed(session)
  }

  #doubt(session: LinkSession): void {
    this.say(unfinishedSaves(session))
    this.say(typesInDoubt(session).map((type) => new Message(DOUBT, RELAY_ORIGIN, type)))
  }

  /** Caches re-read a second time only if it was the relay that hung up, since the member may have gone on working. */
  #giveUp(session: LinkSession): void {
    const doubted = !session.absence?.unheard && session.absence?.how !== 'cut-off'
    this.say(unfinishedSaves(session))
    for (const type of typesInDoubt(session)) this.gap({ reason: 'silent', origin: session.name, type }, { doubted })
  }

  #tellDeaf(): void {
    this.links.tell({ op: 'deaf', deaf: this.deaf.list(this.clock()) })
    for (const edge of this.edges) edge.deafChanged()
  }

  #restore({ sessions, stream }: SavedChannel, now: number): void {
    for (const session of sessions) {
      this.sessions.restore(session, now)
      this.sessions.recount(session)
    }
    for (const { audience } of stream.entries)
      if (audience.request) this.requests.follow(audience.request, audience.from, now)
    this.#tellDeaf()
  }
}
