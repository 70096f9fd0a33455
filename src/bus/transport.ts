import type { Logger } from '../base/logger.ts'
import type { Message } from '../message/message.ts'

/** Moves bytes on channels. Several buses may share one, and it holds nothing open without a subscription. */
export interface Transport {
  open(member: Member): Subscription
}

/** A bus, as its transport sees it. The transport calls nothing from inside `open`. */
export interface Member {
  readonly channel: string
  readonly serverId: string
  readonly logger: Logger
  receive(data: Uint8Array): void
  /** The subscription's `connected` has turned true. */
  connected(): void
}

export interface Subscription {
  /** Resolves once the other side has confirmed it. Waits through an outage, and rejects on a refusal. */
  readonly confirmed: Promise<void>
  /** Whether bytes can move now. */
  readonly connected: boolean
  /** Whether a connection took the bytes. Nothing is kept for later. */
  send(data: Uint8Array): boolean
  /** Why the other side would turn this message away, if it would. */
  refusal?(message: Message): string | undefined
  /** Resolves once what was sent has left. Never rejects. */
  close(): Promise<void>
}

export type GapReason = 'reconnected' | 'announced' | 'missed' | 'mid-sequence' | 'silent' | 'restarted'

/** Messages may have been missed: re-read. */
export interface Gap {
  reason: GapReason
  /** Whose messages, when that is known. */
  origin?: string
}
