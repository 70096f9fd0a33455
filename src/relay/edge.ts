// What the core asks of an edge that cannot read the stream: the backends, or the broker.
import type { Gap, GapReason } from '../message/gap.ts'
import type { Delivery } from './delivery.ts'
import type { Envelope } from './envelope.ts'
import type { Session } from './session.ts'

/** Who is to get a message. For a request to everyone, `workers` has the choice for each name that needed one. */
export type Reach =
  | { to: 'everyone'; workers?: ReadonlyMap<string, Session | undefined> }
  | { to: 'name'; name: string }
  | { to: 'worker'; worker: Session }

/** Finer than the reason that members are given, which is `announced` for all that a relay itself has missed. */
export type GapCause = GapReason | 'broker' | 'outbox' | 'triggers' | 'state-file'

/** What lies behind a gap. */
export interface Loss {
  cause: GapCause
  /** When the last of the missed messages was published. A member that has re-read since then needs no gap. */
  lostAt: number
  /** Caches have re-read already, after a doubt. Only handlers need the gap. */
  doubted?: boolean
}

/** One edge's part in one channel. */
export interface Edge {
  readonly kind: 'backend' | 'broker'
  /** Whether the config gives this name to one of the edge's receivers. */
  hasReceiver(name: string): boolean
  /** Is given every message of the channel, also those that came in by this edge. */
  carry(envelope: Envelope, reach: Reach): readonly Delivery[]
  /** The session has arrived, has left, or has new traits. */
  sessionChanged(session: Session): void
  gap(gap: Gap, loss: Loss): void
  deafChanged(): void
  /** Is called twice a second. */
  check(now: number): void
}
