import type { Member } from '../bus/transport.ts'
import type { Backends } from '../edges/pipes/backends.ts'
import type { Relay } from '../relay/relay.ts'

/** What a memory network's backends and services need of it. */
export interface Medium {
  readonly relay: Relay
  readonly backends: Backends
  /** A bus has opened on this backend or service. Returns the function to call when it closes. */
  serve(member: Pick<Member, 'channel' | 'serverId'>, node: string, losses: 'noticed' | 'unnoticed'): () => void
  /** Whether a receiver would notice the loss of a message from this server id. */
  showsLosses(serverId: string): boolean
  runHandler(handler: () => unknown): unknown
  /** Calls back in order, and the network has not settled until then. */
  soon(callback: () => void): void
  /** Calls `arrive` later, at most `copies` times. False if the faults lose the message. */
  carry(sender: string, to: string, copies: 1 | 2, arrive: () => void): boolean
}
