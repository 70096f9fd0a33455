import type { Gap, GapReason } from '../message/gap.ts'
import type { Session } from './session.ts'

/** How a subscription ended. `closed` is the member's connection ending with no goodbye, and `cut-off` the relay's doing. */
export type Parting = 'goodbye' | 'closed' | 'silent' | 'cut-off'

/** How one began. The last two asked to resume and could not, which is a gap for that member alone. */
export type Start = 'new' | 'resumed' | 'unknown-session' | 'fell-behind'

/** Finer than the reason that members are given, which is `announced` for all that a relay itself has missed. */
export type GapCause = GapReason | 'broker' | 'outbox'

/** Sees what becomes of the hubs' members. It has no say in routing. */
export interface HubObserver {
  linked(session: Session, start: Start): void
  /** It may resume before anyone is told that it has left. */
  unlinked(session: Session, how: Parting): void
  left(session: Session): void
  /** One that a channel's links are told of. */
  gap(gap: Gap, cause: GapCause): void
}
