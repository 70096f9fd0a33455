import { GOODBYE, HEARTBEAT } from '../message/reserved.ts'
import type { Trailer } from '../message/trailer.ts'
import { Sequence } from './sequence.ts'
import type { Gap } from './transport.ts'

/** How late a message may be before it counts as lost. Carriers' connections overtake each other by far less. */
const REORDER_MS = 3000
/** Two heartbeats in a row, and some slack. */
const SILENCE_MS = 12_000
/** Runs remembered, live or not. Past this, the one heard longest ago is forgotten. */
const MAX_RUNS = 4096

/** One member, from one `register()` to its end. */
interface Run {
  readonly origin: string
  readonly sequence: Sequence
  readonly firstNumber: number
  readonly firstHeard: number
  lastHeard: number
  state: 'live' | 'silent' | 'replaced' | 'left'
  /** When a later run with the same id was first heard, until that is judged a restart or not. */
  succeededAt?: number | undefined
  warned: boolean
}

export interface TrackerEvents {
  gap(gap: Gap): void
  duplicate(serverId: string): void
}

/** Works out, from trailers alone, what this member has missed. It has no clock of its own. */
export class Tracker {
  readonly #runs = new Map<string, Run>()
  readonly #self: { serverId: string; since: number }
  readonly #events: TrackerEvents

  constructor(serverId: string, now: number, events: TrackerEvents) {
    this.#self = { serverId, since: now }
    this.#events = events
  }

  /** Notes a message from another run. False if it was handled before. */
  hear(type: string, origin: string, { instance, sequence }: Trailer, now: number): boolean {
    const numbered = type !== HEARTBEAT && type !== GOODBYE
    const run =
      this.#runs.get(instance + origin) ?? this.#add(instance, origin, numbered ? sequence : sequence + 1, now)
    run.lastHeard = now
    if (run.state !== 'left') run.state = type === GOODBYE ? 'left' : 'live'
    if (numbered) return run.sequence.accept(sequence, now)
    run.sequence.expect(sequence, now)
    return true
  }

  /** Reports whatever has become overdue. Call it about twice a second. */
  check(now: number): void {
    const liveById = new Map<string, Run>()
    for (const run of this.#runs.values()) {
      const reason = this.#judge(run, now)
      const own = run.origin === this.#self.serverId
      if (reason && !own) this.#events.gap({ reason, origin: run.origin })
      if (run.state !== 'live') continue
      const twin = own ? { firstHeard: this.#self.since, lastHeard: now } : liveById.get(run.origin)
      if (!twin) liveById.set(run.origin, run)
      // After a restart the old run's last messages may still be on their way, so a short overlap proves nothing.
      else if (Math.min(run.lastHeard, twin.lastHeard) - Math.max(run.firstHeard, twin.firstHeard) > REORDER_MS) {
        if (!run.warned) this.#events.duplicate(run.origin)
        run.warned = true
      }
    }
  }

  members(): string[] {
    const ids = new Set<string>()
    for (const run of this.#runs.values()) if (run.state === 'live') ids.add(run.origin)
    ids.delete(this.#self.serverId)
    return [...ids].sort()
  }

  #judge(run: Run, now: number): Gap['reason'] | undefined {
    const missing = run.sequence.takeOverdue(now - REORDER_MS)
    if (run.succeededAt !== undefined && now - run.succeededAt >= REORDER_MS) {
      run.succeededAt = undefined
      // Also after "silent": it may have saved more between going quiet and stopping.
      if (run.state === 'live' || run.state === 'silent') {
        run.state = 'replaced'
        return 'restarted'
      }
    }
    if (run.state === 'live' && now - run.lastHeard >= SILENCE_MS) {
      run.state = 'silent'
      return 'silent'
    }
    if (missing === undefined) return undefined
    return missing < run.firstNumber ? 'mid-sequence' : 'missed'
  }

  #add(instance: string, origin: string, firstNumber: number, now: number): Run {
    let stalest: [string, Run] | undefined
    for (const entry of this.#runs) {
      if (entry[1].origin === origin) entry[1].succeededAt ??= now
      if (!stalest || entry[1].lastHeard < stalest[1].lastHeard) stalest = entry
    }
    if (stalest && this.#runs.size >= MAX_RUNS) this.#runs.delete(stalest[0])
    const sequence = new Sequence()
    const run: Run = { origin, sequence, firstNumber, firstHeard: now, lastHeard: now, state: 'live', warned: false }
    this.#runs.set(instance + origin, run)
    return run
  }
}
