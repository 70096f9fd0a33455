import { randomBytes } from 'node:crypto'
import { RESUME_MS } from '../protocol/link/control.ts'
import type { Grant } from '../protocol/link/grant.ts'
import { isPresent, SETTLE_MS, type Session } from './session.ts'

/** A member redials within 100 ms, so one that is not back after this is taken for gone. */
const AWAY_MS = 500
/** Late enough that a blip costs no read, and soon enough for caches to be right within five seconds. */
const DOUBT_MS = 4000
/** Past this, the one that has been away longest is given up on. */
const MAX_UNLINKED = 16_384

/** Who is subscribing. */
export interface Subscriber {
  grant: Grant
  section: string
  /** Without it, each link is a session of its own. */
  client: string | undefined
}

export interface SessionEvents {
  /** It is new, or back after it had left. */
  arrived(session: Session, now: number): void
  left(session: Session): void
  doubted(session: Session): void
  /** It is forgotten, and has not said goodbye. */
  expired(session: Session): void
}

/** One channel's sessions, and what becomes of one whose link has ended. It has no clock. */
export class Sessions {
  readonly #byKey = new Map<string, Session>()
  readonly #byName = new Map<string, Session[]>()
  readonly #unlinked = new Set<Session>()
  readonly #events: SessionEvents

  constructor(events: SessionEvents) {
    this.#events = events
  }

  all(): IterableIterator<Session> {
    return this.#byKey.values()
  }

  names(): IterableIterator<string> {
    return this.#byName.keys()
  }

  named(name: string): readonly Session[] {
    return this.#byName.get(name) ?? []
  }

  /** A new one has `left`, until it is linked. */
  findOrAdd({ grant: { name }, section, client = randomBytes(8).toString('hex') }: Subscriber): Session {
    const key = [section, name, client].join('\n')
    return (
      this.#byKey.get(key) ??
      this.#add({
        key,
        name,
        section,
        audience: { from: key },
        presence: 'left',
        dueAt: Infinity,
        ended: undefined,
        returnedAt: -Infinity,
        track: false,
        publishOnly: false,
        shared: false,
        responds: undefined,
        leaving: false,
        epochs: [],
        received: 0,
        rereadAt: -Infinity,
        droppedUpTo: 0,
        skipsBrokerUpTo: 0,
        published: new Set(),
        updated: new Set(),
        writes: new Map(),
        run: { run: '', sequence: 0 },
        beatAt: 0,
      })
    )
  }

  /** From the last relay. None has had a chance to link since that stopped. */
  restore(session: Session, now: number): void {
    session.dueAt = Math.max(session.dueAt, now + SETTLE_MS)
    // It was the relay that hung up, so the member has gone on working.
    if (session.presence === 'away' && session.ended) session.ended.silent = true
    this.#unlinked.add(this.#add(session))
  }

  link(session: Session, now: number): void {
    const wasPresent = isPresent(session)
    session.presence = 'linked'
    session.ended = undefined
    this.#unlinked.delete(session)
    if (!wasPresent) this.#events.arrived(session, now)
  }

  unlink(session: Session, now: number, silent: boolean): void {
    session.presence = 'away'
    session.ended = { at: now, silent }
    session.dueAt = silent ? now : now + AWAY_MS
    this.#unlinked.add(session)
  }

  /** It has said goodbye, or cannot resume. */
  remove(session: Session): void {
    const wasPresent = isPresent(session)
    const others = this.named(session.name).filter((other) => other !== session)
    session.presence = 'left'
    this.#byKey.delete(session.key)
    this.#unlinked.delete(session)
    if (others.length > 0) this.#byName.set(session.name, others)
    else this.#byName.delete(session.name)
    if (wasPresent) this.#events.left(session)
  }

  tick(now: number): void {
    for (const session of this.#unlinked) {
      const endedAt = session.ended?.at ?? now
      if (this.#unlinked.size > MAX_UNLINKED || (session.presence === 'doubted' && now >= session.dueAt)) {
        this.remove(session)
        this.#events.expired(session)
      } else if (now < session.dueAt) continue
      else if (session.presence === 'away') {
        session.presence = 'left'
        session.dueAt = session.ended?.silent ? now : endedAt + DOUBT_MS
        this.#events.left(session)
      } else {
        session.presence = 'doubted'
        session.dueAt = endedAt + RESUME_MS
        this.#events.doubted(session)
      }
    }
  }

  #add(session: Session): Session {
    this.#byKey.set(session.key, session)
    this.#byName.set(session.name, this.named(session.name).concat(session))
    return session
  }
}
