import type { Logger } from '../base/logger.ts'
import type { Message } from '../message/message.ts'

/** Moves bytes on channels. Several buses may share one, and it holds nothing open without a subscription. */
export interface Transport {
  open(member: Member): Subscription
  /** @internal Runs each of a bus's handlers, so that a test network can wait for them. */
  runHandler?(handler: () => unknown): unknown
}

/** A bus, as its transport sees it. The transport calls nothing from inside `open`. */
export interface Member {
  readonly channel: string
  readonly serverId: string
  readonly logger: Logger
  /** A relay's own: it serves its members through a refusal, which is logged and retried like an outage. */
  readonly outlastsRefusals?: boolean
  /** `sender` is who a broker says put it there. */
  receive(data: Uint8Array, sender?: string): void
  /** The subscription's `connected` has turned true. */
  connected(): void
  /** It has turned false, on a transport that dials. */
  disconnected?(): void
  /** The types of request that it has handlers for. */
  requestTypes?(): string[]
  /** Only a tracked member has this. A relay's word on who is alive takes the place of their heartbeats. */
  roster?: ((update: RosterUpdate) => void) | undefined
}

export interface Subscription {
  /** Resolves once the other side has confirmed it. Waits through an outage, and rejects on a refusal. */
  readonly confirmed: Promise<void>
  /** Whether bytes can move now. */
  readonly connected: boolean
  /** Whether the other side expects several members under this one's id. */
  readonly sharesId?: boolean
  /** Whether a connection took the bytes. Nothing is kept for later. A relay names the `sender` that it speaks for. */
  send(data: Uint8Array, sender?: string): boolean
  /** Why the other side would turn this message away, if it would. */
  refusal?(message: Message): string | undefined
  /** The member's `requestTypes` have changed. */
  requestTypesChanged?(): void
  /** Asks for no more requests. Resolves once the last has arrived; undefined if nobody can be asked. */
  stopRequests?(): Promise<unknown> | undefined
  /** Resolves once what was sent has left, or after `flushMs`. Never rejects. */
  close(flushMs?: number): Promise<void>
}

/** One tracked member, from one `register()` to its end, as a relay knows it. */
export interface RosterEntry {
  id: string
  /** The trailer's 16 hex digits. */
  run: string
  /** The highest number that it is known to have given out. */
  last: number
  /** `away`: its link closed, or it fell silent, with no goodbye. */
  state: 'live' | 'away'
  /** Whether other runs under its id are expected. */
  shared: boolean
}

export interface RosterUpdate {
  /** These were there before the subscription, so what they sent until now was never due to this member. */
  initial: boolean
  runs: RosterEntry[]
}

export type GapReason = 'reconnected' | 'announced' | 'missed' | 'mid-sequence' | 'silent' | 'restarted'

/** Messages may have been missed: re-read. */
export interface Gap {
  reason: GapReason
  /** Whose messages, when that is known. */
  origin?: string
  /** Only the data of this message type is in doubt, as after `announceAll()`. */
  type?: string
}
