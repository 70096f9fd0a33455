// What a subscription needs of its connections, which the memory network also provides.
import type { Dialled } from '../redialler.ts'

/** One WebSocket to a relay. It has opened once the first frame has come. */
export interface LinkSocket extends Dialled {
  /** False from the moment that the socket starts to close. */
  readonly writable: boolean
  send(frame: Buffer | string): void
  /** The pong follows all that the relay had for this link when the ping came. */
  ping(): Promise<void>
}

export interface SocketEvents {
  frame(frame: Buffer, binary: boolean): void
  lost(error: unknown): void
}

export interface RelayDialler {
  /** How the log calls this relay. */
  readonly name: string
  dial(events: SocketEvents): LinkSocket
}
