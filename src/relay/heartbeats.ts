import { createHash } from 'node:crypto'
import { RELAY_ORIGIN } from '../message/reserved.ts'
import {
  BUS_LENGTH,
  goodbye,
  HEARTBEAT_MS,
  heartbeat,
  newRun,
  ROLL_CALL_PAUSE_MS,
} from '../protocol/tracking/numbering.ts'
import type { Outside } from './outside.ts'
import { isPresent, type Session } from './session.ts'
import type { Sessions } from './sessions.ts'

/** Longer than a relay goes on speaking for a member that has fallen silent. */
const MOVED_MS = 12_000

/** Speaks for one channel's tracked links to the backends and the broker, where each member must be heard to be alive. */
export class Heartbeats {
  /** The relay's own. If this falls silent, so have all that start with its prefix. */
  readonly #run = newRun()
  readonly #sessions: Sessions
  readonly #outside: Outside
  readonly #send: (data: Uint8Array, origin: string) => void
  #beatAt = 0
  #answeredAt = -Infinity
  #rollCall: 'answered' | 'waiting' = 'answered'

  constructor(sessions: Sessions, outside: Outside, send: (data: Uint8Array, origin: string) => void) {
    this.#sessions = sessions
    this.#outside = outside
    this.#send = send
  }

  get prefix(): string {
    return this.#run.run.slice(0, 8)
  }

  begin(session: Session, now: number): void {
    session.run = newRun(this.prefix)
    this.beat(session, now)
  }

  end({ track, run, name }: Session): void {
    if (track && this.#isHeard) this.#send(goodbye(run, name), name)
  }

  /** `stopping` makes other relays prefer any other worker. */
  beat(session: Session, now: number, stopping = false): void {
    if (!session.track || !isPresent(session) || !this.#isHeard) return
    const { run, name, shared, leaving, publishOnly } = session
    const responds = stopping || leaving || publishOnly ? [] : session.responds
    session.beatAt = nextBeat(now)
    this.#send(heartbeat(run, name, { shared, relayed: true, bus: busOf(session), responds }), name)
  }

  beatAll(now: number): void {
    for (const session of this.#sessions.all()) this.beat(session, now)
  }

  beatOwn(now: number): void {
    this.#beatAt = nextBeat(now)
    this.#send(heartbeat(this.#run, RELAY_ORIGIN, { shared: true }), RELAY_ORIGIN)
  }

  /** One that comes just after another is answered later, since its caller may not have heard the last answer. */
  rollCall(now: number): void {
    this.#rollCall = 'waiting'
    if (now - this.#answeredAt < ROLL_CALL_PAUSE_MS) return
    this.#rollCall = 'answered'
    this.#answeredAt = now
    this.beatAll(now)
    this.beatOwn(now)
  }

  tick(now: number): void {
    if (!this.#isHeard) return
    if (this.#rollCall === 'waiting') this.rollCall(now)
    for (const session of this.#sessions.all()) if (now >= session.beatAt) this.beat(session, now)
    if (now >= this.#beatAt) this.beatOwn(now)
  }

  /** Whether another relay has spoken for this very bus for a while, since its link here ended. */
  hasMoved(session: Session): boolean {
    const bus = busOf(session)
    const endedAt = session.ended?.at ?? Infinity
    return this.#outside
      .runsOf(session.name)
      .some((run) => run.traits?.bus === bus && run.lastHeard - Math.max(run.firstHeard, endedAt) >= MOVED_MS)
  }

  /** Its members say no goodbye, since they will be back with the next relay. */
  stop(now: number): void {
    if (!this.#isHeard) return
    for (const session of this.#sessions.all()) this.beat(session, now, true)
    this.#send(goodbye(this.#run, RELAY_ORIGIN), RELAY_ORIGIN)
  }

  get #isHeard(): boolean {
    return this.#outside.isTracked
  }
}

/** A digest, since the client id in the key would let another holder of the token take over the session. */
const busOf = ({ key }: Session): string => createHash('sha256').update(key).digest('hex').slice(0, BUS_LENGTH)

/** Checked twice a second, which makes up the usual pause. */
const nextBeat = (now: number): number => now + HEARTBEAT_MS.min - Math.random() * HEARTBEAT_MS.spread
