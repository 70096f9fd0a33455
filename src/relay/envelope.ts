import { asBuffer } from '../base/bytes.ts'
import { Message } from '../message/message.ts'
import { type Addressed, isAddressed, unpackAddressed } from '../message/reserved.ts'
import { readTrailer, type Trailer } from '../message/trailer.ts'
import type { Session } from './session.ts'

/** Why a message was lost or turned away. docs/commands.md and docs/relay.md explain each. */
const DROPS = [
  'from-client',
  'too-large',
  'overflow',
  'expired',
  'player-left',
  'old-client',
  'not-allowed',
  'malformed',
  'wrong-token',
  'bad-request',
  'oversized',
  'rate-limited',
  'broker-down',
  'failed',
] as const

/** Besides the drops, there are four reasons why a message was not meant for a receiver. */
export type Outcome =
  'sent' | 'queued' | 'no-player' | 'no-member' | 'not-subscribed' | 'publish-only' | (typeof DROPS)[number]

export const isDrop = (outcome: Outcome): boolean => (DROPS as readonly Outcome[]).includes(outcome)

/** Whoever put a message on the bus. */
export interface Source {
  readonly name: string
  readonly kind: 'backend' | 'service' | 'broker' | 'outbox' | 'relay' | 'links'
  /** The name from the config that it is counted under, where its own may not be from there. */
  readonly group?: string
}

export const RELAY: Source = { name: 'relay', kind: 'relay' }

/** Somewhere that is offered each message: a backend or a broker. */
export interface Receiver extends Source {
  /** Undefined for a message that is no concern of its. */
  deliver(envelope: Envelope): Outcome | undefined
  /** Whether anyone there follows the senders' numbers and heartbeats. */
  tracks?(channel: string): boolean
}

/** All that read a channel's stream. They are listed only for those who ask, so that routing does not grow with them. */
export interface Links extends Source {
  readonly kind: 'links'
  each(envelope: Envelope): Delivery[]
}

/** A backend, as a relay in the user's own program sees it. */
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
  /** @internal Whose forgery it is. */
  readonly player?: string | undefined
  /** @internal Absent if the data is not a message. */
  readonly label?: Label | undefined
  /** @internal Its sender's, if that is subscribed by link. */
  readonly session?: Session | undefined
  /** @internal On a request: how long its caller will still wait. */
  readonly ttlMs?: number
  /** @internal What its copies share, where that is not the label. */
  readonly identity?: object | undefined
}

/** What the admitting edge read, once, for everyone after it. */
export interface Label {
  readonly message: Message
  readonly trailer: Trailer | undefined
  /** The header of a direct message, a request or a reply. */
  readonly addressed: Addressed | undefined
}

export interface Delivery {
  readonly to: Source
  readonly outcome: Outcome
}

export function isFrom({ from }: Envelope, kind: Source['kind']): boolean {
  return from !== 'client' && from.kind === kind
}

export function labelOf(message: Message, trailer?: Trailer): Label {
  return { message, trailer, addressed: isAddressed(message.type) ? unpackAddressed(message.payload) : undefined }
}

export function labelled(channel: string, data: Uint8Array, from: Source, sender = from.name): Envelope {
  const message = Message.decode(asBuffer(data))
  if (!message) return { channel, data, from, sender, label: undefined, identity: {} }
  return { channel, data, from, sender, label: labelOf(message, readTrailer(data)) }
}

/** Where a message went. A server that is both linked and in the players' path is shown by the way that got furthest. */
export function byName(envelope: Envelope, deliveries: readonly Delivery[]): Delivery[] {
  const rank = ({ outcome }: Delivery): number => (outcome === 'sent' ? 3 : outcome === 'queued' ? 2 : +isDrop(outcome))
  const best = new Map<string, Delivery>()
  for (const delivery of deliveries.flatMap((each) => ('each' in each.to ? (each.to as Links).each(envelope) : each))) {
    const key = delivery.to.kind === 'broker' ? '' : delivery.to.name
    const other = best.get(key)
    if (!other || rank(delivery) > rank(other)) best.set(key, delivery)
  }
  return [...best.values()]
}
