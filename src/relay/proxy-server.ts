/** Why a message was not meant to go to an endpoint. */
type Skip = 'no-player' | 'not-subscribed' | 'publish-only'

/** Why a message was lost or turned away. docs/relay.md explains each. */
export const DROPS = [
  'from-client',
  'too-large',
  'overflow',
  'expired',
  'player-left',
  'old-client',
  'not-allowed',
  'malformed',
  'too-slow',
  'broker-down',
  'failed',
] as const

export type Outcome = 'sent' | 'queued' | Skip | (typeof DROPS)[number]

/** Whoever put a message on the bus. */
export interface Source {
  readonly name: string
  readonly kind: 'backend' | 'service' | 'broker' | 'relay'
}

/** Somewhere that messages go: a backend, a linked service or a broker. */
export interface Endpoint extends Source {
  deliver(envelope: Envelope): Outcome
}

/** One message on its way through. All its deliveries share this object. */
export interface Envelope {
  readonly channel: string
  /** It may be a view of a larger buffer, but nothing changes it. */
  readonly data: Uint8Array
  /** `client` for a player's forgery, whose data is never read. */
  readonly from: Source | 'client'
  /** Whose turn it takes in a queue. Behind a broker, one source speaks for many senders. */
  readonly sender: string
}

/** One outcome for each of the endpoints, in order, with none for the sender. */
export type Route = (envelope: Envelope, endpoints: readonly Endpoint[]) => readonly (Outcome | undefined)[]

/** What a relay needs of the thing that holds the connections. */
export interface ProxyServer {
  /** Consumes every message on `channel` and hands it to `route`, until the returned function is called. */
  intercept(channel: string, route: Route): () => void
}
