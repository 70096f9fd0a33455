import type { Trailer } from '../../message/trailer.ts'
import { goodbye, HEARTBEAT_MS, heartbeat, newRun } from '../../protocol/tracking/numbering.ts'
import { isPresent, type Session } from '../../relay/session.ts'

/** Heartbeats are checked twice a second, which makes up the usual pause. */
export const nextBeat = (now: number): number => now + HEARTBEAT_MS.min - Math.random() * HEARTBEAT_MS.spread

/** The runs under which one edge numbers the messages of sessions that came in by other edges. It returns bytes to send. */
export class Runs {
  /** The relay's own run. If that falls silent, so have all runs that start with its prefix. */
  readonly own = newRun()
  readonly prefix = this.own.run.slice(0, 8)
  readonly #runs = new WeakMap<Session, { run: Trailer; beatAt: number }>()

  of(session: Session): Trailer {
    return this.#find(session).run
  }

  isDue(session: Session, now: number): boolean {
    return now >= this.#find(session).beatAt
  }

  /** A worker that lists no types is the last that another relay gives a request to. */
  heartbeat(session: Session, now: number, relay: 'running' | 'stopping'): Buffer {
    const { shared, leaving, publishOnly, responds } = session.traits
    const state = this.#find(session)
    state.beatAt = nextBeat(now)
    const takesNone = relay === 'stopping' || leaving || publishOnly
    return heartbeat(state.run, session.name, { shared, relayed: true, responds: takesNone ? [] : responds })
  }

  /** A heartbeat, or a goodbye for a session that has left. If that session comes back, it has a new run. */
  news(session: Session, now: number): Buffer {
    if (isPresent(session)) return this.heartbeat(session, now, 'running')
    const run = this.of(session)
    this.#runs.delete(session)
    return goodbye(run, session.name)
  }

  #find(session: Session): { run: Trailer; beatAt: number } {
    let state = this.#runs.get(session)
    if (!state) {
      state = { run: newRun(this.prefix), beatAt: -Infinity }
      this.#runs.set(session, state)
    }
    return state
  }
}
