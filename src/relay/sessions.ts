import { LRUCache } from 'lru-cache'
import { RESUME_MS } from '../protocol/link/control.ts'
import { debtBytes } from './debts.ts'
import { type Quota, stringBytes } from './quota.ts'
import { type Absence, isPresent, type Parting, SETTLE_MS, type Session, type Traits } from './session.ts'

/** A member redials within 100 ms, so one that is not back after this is taken for gone. */
const AWAY_MS = 500
/** Late enough that a blip costs no read, and soon enough for caches to be right within five seconds. */
const DOUBT_MS = 4000
const SESSION_BYTES = 1500
const MAX_DEPARTED = 16_384

export function sessionBytes(key: string, { responds = [] }: Traits): number {
  return responds.reduce((sum, type) => sum + stringBytes(type), SESSION_BYTES + stringBytes(key))
}

/** Who is on one channel, by whatever edge, and who was. It has no clock, and tells nobody. */
export class Sessions {
  readonly #quota: Quota
  readonly #byKey = new Map<string, Session>()
  readonly #byName = new Map<string, Session[]>()
  readonly #absent = new Set<Session>()
  readonly #members = new Set<string>()
  /** The names that are known to have stopped, until they are heard again. */
  readonly #departed = new LRUCache<string, 'tracked' | 'untracked'>({
    maxSize: MAX_DEPARTED,
    sizeCalculation: () => 1,
  })

  constructor(quota: Quota) {
    this.#quota = quota
  }

  /** The names that have a tracked session which is present. */
  get members(): ReadonlySet<string> {
    return this.#members
  }

  all(): IterableIterator<Session> {
    return this.#byKey.values()
  }

  get(key: string): Session | undefined {
    return this.#byKey.get(key)
  }

  names(): IterableIterator<string> {
    return this.#byName.keys()
  }

  named(name: string): readonly Session[] {
    return this.#byName.get(name) ?? []
  }

  departed(name: string): 'tracked' | 'untracked' | undefined {
    return this.#departed.peek(name)
  }

  /** For a session that is new, is back, or has new traits. */
  connect(session: Session, traits: Traits): void {
    if (this.#byKey.has(session.key)) this.#charge(session, -1)
    else this.#index(session)
    session.traits = traits
    session.absence = undefined
    this.#charge(session, 1)
    this.#absent.delete(session)
    this.#departed.delete(session.name)
  }

  /** For a session of the last relay. Its member has had no chance to link since that relay stopped. */
  restore(session: Session, now: number): void {
    const { absence } = session
    // A member that was present has gone on working, since it was the relay that hung up.
    const before =
      absence && !isPresent(session) ? absence : { ...absenceOf('closed', absence?.endedAt ?? now), unheard: true }
    session.absence = { ...before, dueAt: Math.max(before.dueAt, now + SETTLE_MS) }
    this.#index(session)
    this.#charge(session, 1)
    this.#absent.add(session)
  }

  disconnect(session: Session, how: Parting, now: number): void {
    session.absence = absenceOf(how, now)
    this.#absent.add(session)
  }

  /** For a member that has said goodbye, or cannot resume. */
  forget(session: Session, how: Parting, now: number): void {
    const others = this.named(session.name).filter((other) => other !== session)
    if (others.length > 0) this.#byName.set(session.name, others)
    else this.#byName.delete(session.name)
    if (this.#byKey.delete(session.key)) this.#charge(session, -1)
    this.#absent.delete(session)
    session.absence = { ...(session.absence ?? absenceOf(how, now)), state: 'forgotten' }
  }

  /** Moves each absence that is due to its next state, and yields the session. */
  *lapse(now: number): Generator<Session> {
    for (const session of this.#absent) {
      const absence = session.absence as Absence
      const { state, how, endedAt, dueAt, unheard } = absence
      if (now < dueAt) continue
      if (state === 'doubted' || session.via !== 'link') this.forget(session, how, now)
      else if (state === 'left') session.absence = { ...absence, state: 'doubted', dueAt: endedAt + RESUME_MS }
      else session.absence = { ...absence, state: 'left', dueAt: unheard ? now : endedAt + DOUBT_MS }
      yield session
    }
  }

  /** Call it after a session has come or gone. Returns what that has changed in `members`. */
  recount(session: Session): 'joined' | 'left' | undefined {
    const { name, via, traits, absence } = session
    const present = this.named(name).filter(isPresent)
    // A member of another edge that only falls silent may be running, and still able to hear.
    const hasStopped = present.length === 0 && (via === 'link' || absence?.how === 'goodbye')
    if (hasStopped) this.#departed.set(name, traits.track ? 'tracked' : 'untracked')
    const isMember = present.some((each) => each.traits.track)
    if (isMember === this.#members.has(name)) return undefined
    this.#members[isMember ? 'add' : 'delete'](name)
    return isMember ? 'joined' : 'left'
  }

  #index(session: Session): void {
    this.#byKey.set(session.key, session)
    this.#byName.set(session.name, this.named(session.name).concat(session))
  }

  #charge(session: Session, sign: 1 | -1): void {
    if (session.via !== 'link') return
    this.#quota.add(session, sign * (sessionBytes(session.key, session.traits) + debtBytes(session.debts)))
  }
}

function absenceOf(how: Parting, now: number): Absence {
  const unheard = how === 'silent'
  return { state: 'away', how, endedAt: now, dueAt: unheard ? now : now + AWAY_MS, unheard }
}
