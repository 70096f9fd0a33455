import { GOODBYE, HEARTBEAT, SHARED_ID } from '../message/reserved.ts'
import type { Trailer } from '../message/trailer.ts'
import { Sequence } from './sequence.ts'
import type { Gap, RosterUpdate } from './transport.ts'

/** How late a message may be before it counts as lost. Carriers' connections overtake each other by far less. */
const REORDER_MS = 3000
/** Two heartbeats in a row, and some slack. */
const SILENCE_MS = 12_000
/** One heartbeat and that slack: enough to tell a restart from a second live member. */
const RESTART_SILENCE_MS = 8000
/** A relay goes on listing a dead run for up to this long. */
const LISTED_LAG_MS = 10_000
/** Runs remembered. Past this, the one that ended first is forgotten, or else the oldest. */
const MAX_RUNS = 16_384

/**
 * - `heard`: alive by its own messages and heartbeats
 * - `listed`: alive by the relay's roster, so no heartbeat is due
 * - `away`: the roster has dropped it, and it may yet be back
 * - `silent`: reported as that
 * - `replaced`: reported as restarted
 * - `left`: said goodbye, which is final
 */
type State = 'heard' | 'listed' | 'away' | 'silent' | 'replaced' | 'left'

/** One member, from one `register()` to its end. */
interface Run {
  readonly key: string
  readonly origin: string
  readonly sequence: Sequence
  readonly firstNumber: number
  readonly firstHeard: number
  lastHeard: number
  state: State
  /** When a later run with the same id was first heard, until this one is known to have outlived that. */
  succeededAt: number | undefined
  /** It has said that no other should have its id. */
  exclusive: boolean
  warned: boolean
}

export interface TrackerEvents {
  gap(gap: Gap): void
  duplicate(serverId: string): void
  join(serverId: string): void
  leave(serverId: string): void
}

export interface Self {
  readonly serverId: string
  readonly instance: string
  sharesId(): boolean
}

/** `join` makes one flat string. `+` would keep both halves, and make each lookup walk them. */
const keyOf = (instance: string, origin: string): string => [instance, origin].join('')
const isAlive = ({ state }: Run): boolean => state === 'heard' || state === 'listed'
const aliveUntil = (run: Run, now: number): number => (run.state === 'listed' ? now - LISTED_LAG_MS : run.lastHeard)

/** Works out, from trailers and rosters, who is there and what this member has missed. It has no clock of its own. */
export class Tracker {
  readonly #runs = new Map<string, Run>()
  readonly #ended = new Set<Run>()
  /** Those that have not ended. */
  readonly #byOrigin = new Map<string, Run[]>()
  /** Those that `check` could have news of. A listed run with nothing missing costs nothing. */
  readonly #watched = new Set<Run>()
  readonly #self: Self
  readonly #since: number
  readonly #events: TrackerEvents

  constructor(self: Self, now: number, events: TrackerEvents) {
    this.#self = self
    this.#since = now
    this.#events = events
  }

  /** Notes a message with a trailer. False if it was handled before. */
  hear(
    message: { type: string; origin: string; payload: string },
    { instance, sequence }: Trailer,
    now: number,
  ): boolean {
    if (instance === this.#self.instance) return true
    const { type, origin } = message
    const numbered = type !== HEARTBEAT && type !== GOODBYE
    const run =
      this.#runs.get(keyOf(instance, origin)) ?? this.#add(instance, origin, numbered ? sequence : sequence + 1, now)
    run.lastHeard = now
    if (type === HEARTBEAT) run.exclusive = message.payload !== SHARED_ID
    if (!numbered) run.sequence.expect(sequence, now)
    const fresh = !numbered || run.sequence.accept(sequence, now)
    if (run.sequence.hasUnreported) this.#watched.add(run)
    if (type === GOODBYE) this.#enter(run, 'left')
    else if (run.state !== 'listed') this.#enter(run, 'heard')
    return fresh
  }

  hearRoster({ initial, runs }: RosterUpdate, now: number): void {
    for (const { id, run: instance, last, state, shared } of runs) {
      const known = this.#runs.get(keyOf(instance, id))
      if (instance === this.#self.instance || (state !== 'live' && !(known && isAlive(known)))) continue
      const run = known ?? this.#add(instance, id, last + 1, now)
      run.lastHeard = now
      run.exclusive = !shared
      run.sequence.expect(last, now)
      if (initial) run.sequence.takeOverdue(now)
      this.#watched.add(run)
      this.#enter(run, state === 'live' ? 'listed' : 'away')
    }
  }

  /** The relay is gone, and its word with it. Each run has the usual time to be heard of again. */
  loseRoster(now: number): void {
    for (const run of this.#runs.values()) {
      if (run.state !== 'listed') continue
      run.lastHeard = now
      this.#enter(run, 'heard')
    }
  }

  /** Reports whatever has become overdue. Call it about twice a second. */
  check(now: number): void {
    for (const run of this.#watched) {
      const reason = this.#judge(run, now)
      if (reason && run.origin !== this.#self.serverId) this.#events.gap({ reason, origin: run.origin })
      const unsettled = this.#judgeTwins(run, now) || run.succeededAt !== undefined || run.sequence.hasUnreported
      if (!unsettled && run.state !== 'heard' && run.state !== 'away') this.#watched.delete(run)
    }
  }

  members(): string[] {
    return [...this.#byOrigin.keys()].filter((id) => this.#isMember(id)).sort()
  }

  #isMember(id: string): boolean {
    return id !== this.#self.serverId && (this.#byOrigin.get(id)?.some(isAlive) ?? false)
  }

  #judge(run: Run, now: number): Gap['reason'] | undefined {
    const missing = run.sequence.takeOverdue(now - REORDER_MS)
    if (isAlive(run) && aliveUntil(run, now) - (run.succeededAt ?? Infinity) > REORDER_MS) run.succeededAt = undefined
    const succeeded = now - (run.succeededAt ?? Infinity) >= REORDER_MS
    const quiet = now - run.lastHeard
    const over =
      run.state === 'heard'
        ? quiet >= (succeeded ? RESTART_SILENCE_MS : SILENCE_MS)
        : // Also after "silent": it may have saved more between going quiet and stopping.
          (run.state === 'away' && quiet >= REORDER_MS) || (run.state === 'silent' && succeeded)
    if (over) {
      const restarted = run.succeededAt !== undefined
      this.#enter(run, restarted ? 'replaced' : 'silent')
      return restarted ? 'restarted' : 'silent'
    }
    if (missing === undefined) return undefined
    return missing < run.firstNumber ? 'mid-sequence' : 'missed'
  }

  /** Warns if another live member claims this run's id. True while that is still open. */
  #judgeTwins(run: Run, now: number): boolean {
    if (!run.exclusive || !isAlive(run)) return false
    const claims = (other: Run): boolean => other !== run && other.exclusive && isAlive(other)
    const twin = this.#byOrigin.get(run.origin)?.find(claims)
    const own = run.origin === this.#self.serverId && !this.#self.sharesId()
    if (run.warned || (!own && !twin)) return false
    const [from, until] = own || !twin ? [this.#since, now] : [twin.firstHeard, aliveUntil(twin, now)]
    // After a restart the old run's last messages may still be on their way, so a short overlap proves nothing.
    if (Math.min(aliveUntil(run, now), until) - Math.max(run.firstHeard, from) <= REORDER_MS) return true
    run.warned = true
    if (twin) twin.warned = true
    this.#events.duplicate(run.origin)
    return false
  }

  #enter(run: Run, state: State): void {
    if (run.state === state || run.state === 'left') return
    const { origin } = run
    const wasMember = this.#isMember(origin)
    const ended = state === 'replaced' || state === 'left'
    const others = this.#byOrigin.get(origin)?.filter((other) => other !== run) ?? []
    run.state = state
    if (ended) run.succeededAt = undefined
    // `concat` leaves no spare room, where a spread leaves 16 slots for each member of a fleet.
    if (ended && others.length === 0) this.#byOrigin.delete(origin)
    else this.#byOrigin.set(origin, ended ? others : others.concat(run))
    if (ended || state === 'silent') this.#ended.add(run)
    else this.#ended.delete(run)
    this.#watched.add(run)
    if (this.#isMember(origin) !== wasMember) this.#events[wasMember ? 'leave' : 'join'](origin)
  }

  #add(instance: string, origin: string, firstNumber: number, now: number): Run {
    if (this.#runs.size >= MAX_RUNS) {
      const [oldest] = this.#ended.size > 0 ? this.#ended : this.#runs.values()
      this.#forget(oldest as Run)
    }
    for (const earlier of this.#byOrigin.get(origin) ?? []) {
      earlier.succeededAt ??= now
      this.#watched.add(earlier)
    }
    const run: Run = {
      key: keyOf(instance, origin),
      origin,
      sequence: new Sequence(),
      firstNumber,
      firstHeard: now,
      lastHeard: now,
      state: 'silent',
      succeededAt: undefined,
      exclusive: false,
      warned: false,
    }
    this.#runs.set(run.key, run)
    return run
  }

  #forget(run: Run): void {
    this.#enter(run, 'left')
    this.#runs.delete(run.key)
    this.#ended.delete(run)
    this.#watched.delete(run)
  }
}
