import type { Dialled } from '../redialler.ts'

/** Unsent bytes that a connection holds before `send` returns false. */
export const MAX_UNSENT_BYTES = 16 * 1024 * 1024
/** Where relays tell each other their servers. No channel can be called this, as it has no namespace. */
export const PRESENCE_CHANNEL = 'relays'

/** An open connection that knows subjects and bytes, and nothing of members. */
export interface BrokerClient extends Pick<Dialled, 'heard'> {
  /** Bytes that were published, and that the broker is not known to have taken. */
  readonly backlog: number
  /** May be called again for a subject that it has. Rejects with `REFUSED` if the account may not. */
  subscribe(subject: string): Promise<void>
  unsubscribe(subject: string): void
  /** Throws for a message that the broker cannot carry. */
  publish(subject: string, data: Buffer): void
  /** Resolves once the broker has read all that was published before, and any `rejected` for it has been called. */
  ping(): Promise<unknown>
}

export interface BrokerEvents {
  message(subject: string, data: Uint8Array): void
  /** The broker turned down a message that was published. The connection goes on. */
  rejected(subject: string, reason: string): void
  /** Something that the connection can do without. Each text is logged once, so they must come from a bounded set. */
  warning(text: string): void
  /** Another server has taken this one's place, and members who moved sooner missed what was published here. */
  replaced(reason: string): void
  lost(error: unknown): void
}

/** Everything that it opens is closed when `signal` aborts. */
export type DialBroker = (events: BrokerEvents, signal: AbortSignal) => Promise<BrokerClient>
