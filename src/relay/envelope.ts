import { asBuffer } from '../base/bytes.ts'
import type { Decoder } from '../message/decoder.ts'
import { Message } from '../message/message.ts'
import { type Addressed, REPLY, REQUEST, unpackAddressed } from '../message/reserved.ts'
import { readTrailer, type Trailer } from '../message/trailer.ts'

/** Why a message was lost or turned away. docs/relay.md explains each. */
const DROPS = [
  'from-client',
  'too-large',
  'overflow',
  'expired',
  'player-left',
  'old-client',
  'not-allowed',
  'malformed',
  'too-slow',
  'behind',
  'broker-down',
  'failed',
] as const

/** Besides the drops, there are three reasons why a message was not meant for a receiver. */
export type Outcome = 'sent' | 'queued' | 'no-player' | 'not-subscribed' | 'publish-only' | (typeof DROPS)[number]

export const isDrop = (outcome: Outcome): boolean => (DROPS as readonly Outcome[]).includes(outcome)

/** Whoever put a message on the bus. */
export interface Source {
  readonly name: string
  readonly kind: 'backend' | 'service' | 'broker' | 'outbox' | 'relay'
  /** The name from the config that it is counted under, where its own may not be from there. */
  readonly group?: string
}

/** Somewhere that messages go: a backend, a linked member or a broker. */
export interface Receiver extends Source {
  /** Undefined for a message that is no concern of its, such as a reply to someone else. */
  deliver(envelope: Envelope): Outcome | undefined
  readonly takesBursts?: true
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
  /** @internal Absent if the data is not a message. */
  readonly label?: Label | undefined
  /** @internal In place of a label, something that its copies share. */
  readonly identity?: object
  /** @internal It stands for all of these, and is the last. Made only while `Router.takesBursts`. */
  readonly burst?: Burst
}

/** Messages in a row with one type, origin and run, which therefore all go the same way. */
export interface Burst {
  readonly count: number
  /** Each behind its 16-bit length. */
  readonly framed: Uint8Array
}

/** What the admitting edge read, once, for everyone after it. */
export interface Label {
  readonly message: Message
  readonly trailer: Trailer | undefined
  /** The header of a request or reply. */
  readonly addressed: Addressed | undefined
}

export interface Delivery {
  readonly to: Source
  readonly outcome: Outcome
}

export function labelled(
  channel: string,
  data: Uint8Array,
  from: Source,
  sender = from.name,
  decoder?: Decoder,
): Envelope {
  const message = decoder ? decoder.decode(asBuffer(data)) : Message.decode(data)
  if (!message) return { channel, data, from, sender, label: undefined, identity: {} }
  const addressed = message.type === REQUEST || message.type === REPLY ? unpackAddressed(message.payload) : undefined
  return { channel, data, from, sender, label: { message, trailer: readTrailer(data), addressed } }
}

/** A server that is both linked and in the players' path is shown once, by the way that got furthest. */
export function oneForEachName(deliveries: readonly Delivery[]): Delivery[] {
  const rank = ({ outcome }: Delivery): number => (outcome === 'sent' ? 3 : outcome === 'queued' ? 2 : +isDrop(outcome))
  const best = new Map<string, Delivery>()
  for (const delivery of deliveries) {
    const key = delivery.to.kind === 'broker' ? '' : delivery.to.name
    const other = best.get(key)
    if (!other || rank(delivery) > rank(other)) best.set(key, delivery)
  }
  return [...best.values()]
}
