import type { Logger } from '../base/logger.ts'

/** Moves bytes on channels, and may lose them: a broker, or a server's players. `overPipe` makes it a transport. */
export interface Pipe {
  /** Whether its members receive each other's messages. A relay sends nothing back to the server that it came from. */
  readonly echoes?: true
  /** Whether it uses players' connections, where a burst of packets gets a player kicked. */
  readonly ridesOnPlayers?: true
  open(member: PipeMember): PipeSubscription
}

/** The pipe calls nothing from inside `open`. */
export interface PipeMember {
  readonly channel: string
  readonly serverId: string
  readonly logger: Logger
  /** Whether it numbers its messages. */
  readonly track?: boolean
  /** A relay's own: it serves its members through a refusal, which is logged and retried like an outage. */
  readonly outlastsRefusals?: boolean
  /** `sender` is who a broker says put it there. */
  receive(data: Uint8Array, sender?: string): void
  /** The subscription's `connected` has turned true. */
  connected(): void
  disconnected?(): void
}

export interface Sending {
  /** Whom a relay speaks for. */
  sender?: string
  /** If it cannot be sent, its caller sees to that, and receivers are owed no gap. */
  handled?: boolean
}

export interface PipeSubscription {
  /** Resolves once the other side has confirmed it. Waits through an outage, and rejects on a refusal. */
  readonly confirmed: Promise<void>
  readonly connected: boolean
  /** Whether a connection took the bytes. Nothing is kept for later. */
  send(data: Uint8Array, sending?: Sending): boolean
  /** Resolves once what was sent has left, or after `flushMs`. Never rejects. */
  close(flushMs?: number): Promise<void>
}
