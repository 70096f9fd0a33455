import type { Gap } from '../../message/gap.ts'
import { GOODBYE, HEARTBEAT, RELAY_ORIGIN } from '../../message/reserved.ts'
import type { Trailer } from '../../message/trailer.ts'
import { type RunTraits, readTraits } from './numbering.ts'
import { Sequence } from './sequence.ts'

export const CHECK_MS = 500
/** How late a message may be before it counts as lost. Carriers' connections overtake each other by far less. */
const REORDER_MS = 3000
/** Two heartbeats in a row, and some slack. */
const SILENCE_MS = 12_000
/** One heartbeat and that slack: enough to tell a restart from a second live member. */
const RESTART_SILENCE_MS = 8000
/** Runs remembered. Past this, the one that ended first is forgotten, or else the oldest. */
const MAX_RUNS = 16_384

/**
 * - `alive`: heard lately
 * - `silent`: reported as that, and may have been restarted since
 * - `ended`: nothing more is to be reported, unless it is heard again
 * - `left`: said goodbye, which is final
 */
type State = 'alive' | 'silent' | 'ended' | 'left'

/** One member, from one `register()` to its end. */
export interface Run {
  readonly id: string
  readonly origin: string
  readonly sequence: Sequence
  readonly firstNumber: number
  readonly firstHeard: number
  lastHeard: number
  state: State
  /** When a later run with the same server id was first heard, until this one is known to have outlived that. */
  succeededAt: number | undefined
  /** From its last heartbeat. */
  traits: RunTraits | undefined
  warned: boolean
}

interface TrackerEvents {
  gap(gap: Gap): void
  duplicate(serverId: string): void
  join?(serverId: string): void
  leave?(serverId: string): void
}

/** The member that is listening. A relay is none. */
interface Self {
  readonly serverId: string
  readonly run: string
  readonly since: number
}

/** `join` makes one flat string. `+` would keep both halves, and make each lookup walk them. */
const keyOf = (run: string, origin: string): string => [run, origin].join('')
const isAlive = ({ state }: Run): boolean => state === 'alive'
const isExclusive = (run: Run): boolean => isAlive(run) && run.traits?.shared === false

/** Works out, from trailers, who is there and what has been missed. It has no clock of its own. */
export class Tracker {
  readonly #runs = new Map<string, Run>()
  readonly #ended = new Set<Run>()
  /** Those that are alive or silent. */
  readonly #byOrigin = new Map<string, Run[]>()
  /** Those that `check` could have news of. */
  readonly #watched = new Set<Run>()
  readonly #events: TrackerEvents
  readonly #self: Self | undefined

  constructor(events: TrackerEvents, self?: Self) {
    this.#events = events
    this.#self = self
  }

  /** Notes a message with a trailer. False if it was handled before. */
  hear(message: { type: string; origin: string; payload: string }, trailer: Trailer, now: number): boolean {
    if (trailer.run === this.#self?.run) return true
    const { type, origin } = message
    const { sequence } = trailer
    const numbered = type !== HEARTBEAT && type !== GOODBYE
    const run =
      this.#runs.get(keyOf(trailer.run, origin)) ??
      this.#add(trailer.run, origin, numbered ? sequence : sequence + 1, now)
    run.lastHeard = now
    if (type === HEARTBEAT) run.traits = readTraits(message.payload)
    if (!numbered) run.sequence.expect(sequence, now)
    const fresh = !numbered || run.sequence.accept(sequence, now)
    if (run.sequence.hasUnreported) this.#watched.add(run)
    this.#enter(run, type === GOODBYE ? 'left' : 'alive')
    return fresh
  }

  /** Everything is about to be re-read, so no number that is missing now needs a gap. True if any is. */
  forgive(): boolean {
    let missing = false
    for (const { sequence } of this.#watched) if (sequence.takeOverdue(Number.MAX_VALUE) !== undefined) missing = true
    return missing
  }

  /** Reports whatever has become overdue. Call it every `CHECK_MS`. */
  check(now: number): void {
    for (const run of this.#watched) {
      const reason = this.#judge(run, now)
      if (reason) this.#events.gap(run.origin === RELAY_ORIGIN ? { reason } : { reason, origin: run.origin })
      this.#judgeTwins(run)
      if (!isAlive(run) && run.succeededAt === undefined && !run.sequence.hasUnreported) this.#watched.delete(run)
    }
  }

  members(): string[] {
    return [...this.#byOrigin.keys()].filter((id) => this.isMember(id)).sort()
  }

  isMember(id: string): boolean {
    return id !== this.#self?.serverId && id !== RELAY_ORIGIN && (this.#byOrigin.get(id)?.some(isAlive) ?? false)
  }

  runs(): IterableIterator<Run> {
    return this.#runs.values()
  }

  find(run: string, origin: string): Run | undefined {
    return this.#runs.get(keyOf(run, origin))
  }

  /** Those that are alive. */
  runsOf(id: string): Run[] {
    return this.#byOrigin.get(id)?.filter(isAlive) ?? []
  }

  #judge(run: Run, now: number): Gap['reason'] | undefined {
    const missing = run.sequence.takeOverdue(now - REORDER_MS)
    if (isAlive(run) && run.lastHeard - (run.succeededAt ?? Infinity) > REORDER_MS) run.succeededAt = undefined
    const succeeded = now - (run.succeededAt ?? Infinity) >= REORDER_MS
    const over = isAlive(run)
      ? now - run.lastHeard >= (succeeded ? RESTART_SILENCE_MS : SILENCE_MS)
      : // It may have saved more between going quiet and stopping.
        run.state === 'silent' && succeeded
    if (over) {
      const restarted = run.succeededAt !== undefined
      const relayed = run.traits?.relayed === true
      this.#enter(run, restarted || relayed || run.origin === RELAY_ORIGIN ? 'ended' : 'silent')
      // A relay's members fall silent only with it, and its own run makes that one gap.
      if (!relayed) return restarted ? 'restarted' : 'silent'
    }
    if (missing === undefined) return undefined
    return missing < run.firstNumber ? 'mid-sequence' : 'missed'
  }

  /** Warns if another live member claims this run's server id. */
  #judgeTwins(run: Run): void {
    if (run.warned || !isExclusive(run)) return
    const twin = this.#byOrigin.get(run.origin)?.find((other) => other !== run && isExclusive(other))
    const own = run.origin === this.#self?.serverId ? { firstHeard: this.#self.since, lastHeard: Infinity } : undefined
    const other = own ?? twin
    // After a restart the old run's last messages may still be on their way, so a short overlap proves nothing.
    if (!other || Math.min(run.lastHeard, other.lastHeard) - Math.max(run.firstHeard, other.firstHeard) <= REORDER_MS)
      return
    run.warned = true
    if (twin) twin.warned = true
    this.#events.duplicate(run.origin)
  }

  #enter(run: Run, state: State): void {
    if (run.state === state || run.state === 'left') return
    const { origin } = run
    const wasMember = this.isMember(origin)
    const over = state === 'ended' || state === 'left'
    const others = this.#byOrigin.get(origin)?.filter((other) => other !== run) ?? []
    run.state = state
    if (over) run.succeededAt = undefined
    // `concat` leaves no spare room, where a spread leaves 16 slots for each member of a fleet.
    if (over && others.length === 0) this.#byOrigin.delete(origin)
    else this.#byOrigin.set(origin, over ? others : others.concat(run))
    if (state === 'alive') this.#ended.delete(run)
    else this.#ended.add(run)
    this.#watched.add(run)
    if (this.isMember(origin) !== wasMember) this.#events[wasMember ? 'leave' : 'join']?.(origin)
  }

  #add(id: string, origin: string, firstNumber: number, now: number): Run {
    if (this.#runs.size >= MAX_RUNS) {
      const [oldest] = this.#ended.size > 0 ? this.#ended : this.#runs.values()
      this.#forget(oldest as Run)
    }
    // All relays have one origin, so a new one replaces no other.
    for (const earlier of origin === RELAY_ORIGIN ? [] : (this.#byOrigin.get(origin) ?? [])) {
      earlier.succeededAt ??= now
      this.#watched.add(earlier)
    }
    const run: Run = {
      id,
      origin,
      sequence: new Sequence(),
      firstNumber,
      firstHeard: now,
      lastHeard: now,
      state: 'silent',
      succeededAt: undefined,
      traits: undefined,
      warned: false,
    }
    this.#runs.set(keyOf(id, origin), run)
    return run
  }

  #forget(run: Run): void {
    this.#enter(run, 'left')
    this.#runs.delete(keyOf(run.id, run.origin))
    this.#ended.delete(run)
    this.#watched.delete(run)
  }
}

/** All plugins of one server take their id from one file, so they cannot differ in it. */
export const TWIN_FIX =
  'If they are two servers, give each its own server id. If they are two plugins on one server, give each its own channel'

export function twinWarning(serverId: string, channel: string): string {
  return `Two live members share the server id ${serverId} on ${channel}, and their handlers ignore each other. ${TWIN_FIX}`
}
