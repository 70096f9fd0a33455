import type { Message } from '../message/message.ts'
import type { Member } from './transport.ts'

/** Unsent bytes that a connection holds before `send` returns false. */
export const MAX_UNSENT_BYTES = 16 * 1024 * 1024

/** A relay or broker that can be dialled. */
export interface Peer {
  /** It goes in the log, so it must hold no secret. */
  readonly name: string
  /** Never calls `lost` before it has returned. */
  dial(lost: (error: unknown) => void): Connection
}

/** One connection to a peer. It never reconnects. A `REFUSED` error means that retrying will not help. */
export interface Connection {
  readonly opened: Promise<void>
  readonly sharesId?: boolean
  /** Hands the member its messages from now until `unsubscribe` or `destroy`. Resolves once the peer has confirmed. */
  subscribe(member: Member): Promise<void>
  unsubscribe(member: Member): void
  /** False when `MAX_UNSENT_BYTES` are waiting. Throws for a message that the peer cannot carry. */
  send(member: Member, data: Uint8Array, sender?: string): boolean
  /** Resolves once the peer has read all that was sent before. */
  ping(): Promise<unknown>
  /** Whether the peer has sent anything since the last call. A pong can wait behind data for a long time. */
  heard(): boolean
  destroy(): void
  refusal?(message: Message): string | undefined
  requestTypesChanged?(member: Member): void
  stopRequests?(member: Member): Promise<unknown>
}
