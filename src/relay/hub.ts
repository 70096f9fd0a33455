import { Message } from '../message/message.ts'
import { GAP, RELAY_ORIGIN } from '../message/reserved.ts'
import { type News, RESUME_MS, type Subscribe } from '../protocol/link/control.ts'
import { CHECK_MS } from '../protocol/tracking/tracker.ts'
import { Dispatch } from './dispatch.ts'
import { labelled, RELAY, type Receiver } from './envelope.ts'
import { type GapParts, Gaps } from './gaps.ts'
import { Hearing } from './hearing.ts'
import { Heartbeats } from './heartbeats.ts'
import type { HubObserver, Parting } from './hub-observer.ts'
import { Outside } from './outside.ts'
import type { Reader, Wire } from './reader.ts'
import { Readers } from './readers.ts'
import { Requests } from './requests.ts'
import { Roster } from './roster.ts'
import type { Router } from './router.ts'
import { isPresent, SETTLE_MS, type Session } from './session.ts'
import { Sessions, type Subscriber } from './sessions.ts'
import { type SavedStream, Stream } from './stream.ts'
import { doubtOf, typesInDoubt, unfinished } from './writes.ts'

/** With more links than this, joins and leaves wait for the next tick, so that a fleet's start costs few writes. */
const MANY_LINKS = 100

export interface SavedHub {
  stream: SavedStream
  sessions: Session[]
  members: string[]
  owesBroker: boolean
}

export interface HubContext {
  readonly router: Router
  /** False for a relay that no link can reach, which has no use for a stream. */
  readonly hasLinks: boolean
  readonly clock: () => number
  readonly observer?: HubObserver | undefined
  /** Asks for a `flush` soon. */
  wake(): void
  duplicate(channel: string, serverId: string): void
}

/** One channel: its stream, and its members here and outside. It has no socket or timer. */
export class Hub {
  readonly channel: string
  readonly stream: Stream
  readonly sessions: Sessions
  readonly hearing: Hearing
  readonly gaps: Gaps
  readonly dispatch: Dispatch
  readonly #context: HubContext
  readonly #outside: Outside
  readonly #heartbeats: Heartbeats
  readonly #requests: Requests
  readonly #roster: Roster
  readonly #readers: Readers
  readonly #startedAt: number
  #checkedAt: number

  constructor(channel: string, context: HubContext, saved?: SavedHub) {
    const { router, clock } = context
    const { receivers } = router
    const now = clock()
    const stream = new Stream(channel, now, saved?.stream)
    const sessions = new Sessions({
      arrived: (session, at) => {
        this.#heartbeats.begin(session, at)
        roster.recount(session.name)
      },
      left: (session) => this.#left(session),
      doubted: (session) => this.#say(...unfinished(session), ...typesInDoubt(session).map(doubtOf)),
      expired: (session) => this.#expired(session),
    })
    const outside = new Outside(channel, receivers, saved?.owesBroker ?? true, {
      gap: (gap, lostAt, cause) => this.gaps.tellLinks(gap, lostAt, cause),
      recovered: () => this.hearing.regain('broker'),
      changed: (name) => roster.recount(name),
      duplicate: (name) => context.duplicate(channel, name),
    })
    const roster = new Roster(
      saved?.members ?? [],
      (name) => outside.isMember(name) || sessions.named(name).some((each) => each.track && isPresent(each)),
      (news) => this.#tell(news),
    )
    this.channel = channel
    this.stream = stream
    this.sessions = sessions
    this.#context = context
    this.#startedAt = this.#checkedAt = now
    this.#outside = outside
    this.#roster = roster
    this.#readers = new Readers({ channel, stream, sessions, roster, deafness: () => this.hearing.deaf, context })
    this.#heartbeats = new Heartbeats(sessions, outside, (data, origin) =>
      router.route(labelled(channel, data, RELAY, origin)),
    )
    this.hearing = new Hearing({
      clock,
      id: this.#heartbeats.prefix,
      tellLinks: (deaf) => this.#tell({ op: 'deaf', deaf }),
      tellOutside: (notice, kind) => outside.notify(notice, kind),
    })
    const gapParts: GapParts = {
      sessions,
      clock,
      tellLinks: (gap, lostAt, cause) => {
        this.#tell({ op: 'gap', ...gap }, lostAt)
        context.observer?.gap(gap, cause)
      },
      tellOutside: (type) => this.#say(new Message(GAP, RELAY_ORIGIN, type)),
    }
    // A relay that starts with no state tells those outside as it connects.
    this.gaps = new Gaps(gapParts, saved ? -Infinity : now)
    this.#requests = new Requests({
      sessions,
      outside,
      receivers,
      prefix: this.#heartbeats.prefix,
      startedAt: now,
      append: (envelope, request) => this.dispatch.append(envelope, { request, to: request.to || undefined }),
      say: (message) => this.#say(message),
    })
    this.dispatch = new Dispatch({
      context,
      stream,
      sessions,
      outside,
      links: this.#readers,
      requests: this.#requests,
      heartbeats: this.#heartbeats,
      hearing: this.hearing,
      gaps: this.gaps,
      wake: (due) => this.#wake(due),
    })
    if (saved) this.#restore(saved, now)
  }

  /** The tracked members, here and outside. */
  get members(): string[] {
    return this.#roster.names
  }

  subscribe(subscriber: Subscriber, request: Subscribe, wire: Wire): Reader {
    this.#context.wake()
    return this.#readers.add(subscriber, request, wire, this.#context.clock())
  }

  unsubscribe(reader: Reader, how: Parting): void {
    this.#readers.remove(reader, how, this.#context.clock())
  }

  /** For a tracked member inside the relay, which only publishes. End it with `sessions.remove`. */
  attach(name: string): Session {
    const grant = { name, channels: [this.channel], publishOnly: true }
    const session = this.sessions.findOrAdd({ grant, section: '', client: undefined })
    this.sessions.link(Object.assign(session, { track: true, publishOnly: true, shared: true }), this.#context.clock())
    return session
  }

  /** What it handles has changed, which other relays need to know. */
  changed(session: Session): void {
    this.#heartbeats.beat(session, this.#context.clock())
  }

  brokerDown(how: 'not-yet' | 'lost'): void {
    this.#outside.brokerDown(how, this.#context.clock())
    this.hearing.lose('broker')
  }

  /**
   * No `broker` means that a reload has removed it. The order lets other relays take the notice for all that the
   * heartbeats show, and the last beat for its end.
   */
  brokerUp(broker: Receiver | undefined, when: 'starting' | 'later'): void {
    const now = this.#context.clock()
    this.#heartbeats.beatAll(now)
    this.#outside.brokerUp(broker, when, now)
    this.#heartbeats.beatOwn(now)
  }

  /** Writes what is new to the links. */
  flush(): void {
    this.#readers.flush(this.#context.clock())
  }

  /** Call it about ten times a second. */
  tick(): void {
    const now = this.#context.clock()
    this.sessions.tick(now)
    if (now - this.#checkedAt >= CHECK_MS) {
      this.#checkedAt = now
      this.#outside.check(now)
      this.#heartbeats.tick(now)
      this.#requests.tick(now)
      this.hearing.tick(now)
      if (!this.#roster.settled && now - this.#startedAt >= SETTLE_MS) this.#roster.settle()
    }
    this.#readers.flush(now)
    this.#readers.confirm()
    while (now - this.stream.oldestAt > RESUME_MS) this.dropOldest()
  }

  dropOldest(): void {
    const entry = this.stream.dropOldest()
    const { to, request, isReply } = entry?.audience ?? {}
    if (!entry || to === undefined || request || isReply) return
    for (const session of this.sessions.named(to)) session.droppedUpTo = entry.offset
  }

  /** Its links must have ended. */
  stop(): SavedHub {
    this.#heartbeats.stop(this.#context.clock())
    return {
      stream: this.stream.save(),
      sessions: [...this.sessions.all()],
      members: this.#roster.names,
      owesBroker: this.#outside.owesBroker,
    }
  }

  #restore({ sessions, stream }: SavedHub, now: number): void {
    for (const session of sessions) {
      this.sessions.restore(session, now)
      this.#heartbeats.begin(session, now)
    }
    for (const { audience } of stream.entries) if (audience.request) this.#requests.restore(audience.request)
    this.#tell({ op: 'deaf', deaf: [] })
  }

  #left(session: Session): void {
    this.#context.observer?.left(session)
    // One key is cheap to read, so this does not wait for the doubt. That repeats it, for a commit that lands late.
    this.#say(...unfinished(session))
    this.#requests.left(session)
    this.#heartbeats.end(session)
    this.#roster.recount(session.name)
    // Nothing would say that an untracked one is back at another relay.
    if (session.track || !this.#outside.hasBroker) this.#outside.noteDeparture(session.name)
  }

  #expired(session: Session): void {
    // One that has moved has told its new relay of its saves and its losses.
    if (this.#heartbeats.hasMoved(session)) return
    this.#say(...unfinished(session))
    for (const type of typesInDoubt(session))
      this.gaps.announce({ reason: 'silent', origin: session.name, ...(type && { type }) })
  }

  #tell(news: News, lostAt?: number): void {
    this.stream.tell(news, this.#context.clock(), lostAt)
    if (news.op === 'members' && this.#readers.size > MANY_LINKS) this.#readers.mark('all')
    else this.#wake('all')
  }

  #say(...messages: Message[]): void {
    for (const message of messages) this.#context.router.route(labelled(this.channel, message.encode(), RELAY))
  }

  #wake(sessions: readonly Session[] | 'all'): void {
    this.#readers.mark(sessions)
    this.#context.wake()
  }
}
