import type { Audience } from './stream.ts'

/** For this long after a relay or a route is back, members may still be redialling. */
export const SETTLE_MS = 4000

/** What a member says of itself, and what its token says of it. */
export interface Traits {
  /** It is among the others' members, and is told of them. */
  readonly track: boolean
  readonly publishOnly: boolean
  /** Other sessions are expected under its name. */
  readonly shared: boolean
  /** It would rather not have requests. */
  readonly leaving: boolean
  /** The types of request that it handles, if it has said. */
  readonly responds?: readonly string[] | undefined
  /** The only types that it may publish, if its token has a list. */
  readonly types?: readonly string[] | undefined
}

/** How a member went. `closed` is a connection that ended with no goodbye, and `cut-off` is the relay's doing. */
export type Parting = 'goodbye' | 'closed' | 'silent' | 'cut-off'

/**
 * A member whose link has ended goes through these states in turn, unless it links again:
 * - `away`: it may be back at once, so nobody is told
 * - `left`: the other members have been told that it is gone
 * - `doubted`: caches have re-read what it may have changed
 * - `forgotten`: it can no longer resume
 */
export interface Absence {
  readonly state: 'away' | 'left' | 'doubted' | 'forgotten'
  readonly how: Parting
  /** When the link ended, and when the next state is due. */
  readonly endedAt: number
  readonly dueAt: number
  /** The link fell silent or its relay stopped, so the member may have run `update`s that no relay knows of. */
  readonly unheard: boolean
}

/** What a member owes the others if it dies. */
export interface Debts {
  /** The types that it has published by hand, and the types of its `update`s. "" stands for all types. */
  readonly published: Set<string>
  readonly updated: Set<string>
  /** By id, the saves that it has begun and not ended. */
  readonly saves: Map<string, { type: string; key: string; bytes: number }>
}

/** Where a linked member is in the stream, between one link and the next. */
export interface Place {
  /** The epoch that the client last sent, and the epoch in our reply. The reply may have been lost, so accept either. */
  epochs: string[]
  /** The messages that have come from the member, since it last started counting. */
  received: number
  /** The member cannot resume from before this offset: it had not subscribed yet, or a direct message is gone. */
  floor: number
  /** When the member last had reason to re-read everything. */
  rereadAt: number
  /** When the member last linked after an outage. */
  returnedAt: number
  /** Up to this offset, a message from the broker may have reached the member through another relay. */
  skipsBrokerUpTo: number
  /** Up to this offset, the callers of requests have been told that the member left. */
  skipsRequestsUpTo: number
}

/** What the relay knows of one bus. It is plain data, so that a clean stop can hand it to the next relay. */
interface BaseSession {
  readonly key: string
  readonly name: string
  readonly createdAt: number
  /** Of the messages that the member publishes. */
  readonly audience: Audience
  /** sessions.ts writes these two. There is no absence while the member is connected. */
  traits: Traits
  absence: Absence | undefined
}

export interface LinkSession extends BaseSession {
  readonly via: 'link'
  /** The `[services]` section of the member's token. */
  readonly section: string
  /** debts.ts writes this. */
  readonly debts: Debts
  /** links.ts writes this. */
  place: Place
}

/** A member that reads no stream, and so cannot resume. */
export interface EdgeSession extends BaseSession {
  readonly via: 'backend' | 'broker' | 'outbox'
}

export type Session = LinkSession | EdgeSession

export const isPresent = ({ absence }: Session): boolean => absence === undefined || absence.state === 'away'
