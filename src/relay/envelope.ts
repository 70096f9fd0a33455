import { asBuffer } from '../base/bytes.ts'
import { Message } from '../message/message.ts'
import { type Addressed, isAddressed, unpackAddressed } from '../message/reserved.ts'
import { readTrailer, type Trailer } from '../message/trailer.ts'
import type { Session } from './session.ts'

/** Whoever put a message on the bus, or is sent one. */
export interface Source {
  readonly name: string
  readonly kind: 'backend' | 'service' | 'broker' | 'outbox' | 'relay' | 'links'
  /** The `[services]` section that a service is counted under, since its own name may not be in the config. */
  readonly group?: string
}

export const RELAY: Source = { name: 'relay', kind: 'relay' }

/** One message on its way through the relay. All its deliveries share this object. */
export interface Envelope {
  readonly channel: string
  /** It may be a view of a larger buffer, but nothing changes it. */
  readonly data: Uint8Array
  /** `client` for a player's forgery, whose data is never read. */
  readonly from: Source | 'client'
  /** Whose turn the message takes in a queue. Behind a broker, one source speaks for many senders. */
  readonly sender: string
  /** @internal The player who forged the message. */
  readonly player?: string | undefined
  /** @internal Absent if the data is not a message. */
  readonly label?: Label | undefined
  /** @internal The sender's session, if the sender has one. */
  readonly session?: Session | undefined
  /** @internal On a request: how long the caller will still wait. */
  readonly ttlMs?: number
  /** @internal On a request that other relays route too: gives the worker that they all choose, if that is here. */
  readonly elect?: ((name: string, workers: Session[]) => Session | undefined) | undefined
  /** @internal What the copies of an envelope with no label have in common. */
  readonly identity?: object | undefined
}

/** What the admitting edge read of a message, once, for everyone after it. */
export interface Label {
  readonly message: Message
  readonly trailer: Trailer | undefined
  /** The header of a direct message, a request or a reply. */
  readonly addressed: Addressed | undefined
}

export function isFrom({ from }: Envelope, kind: Source['kind']): boolean {
  return from !== 'client' && from.kind === kind
}

export function labelOf(message: Message, trailer?: Trailer): Label {
  return { message, trailer, addressed: isAddressed(message.type) ? unpackAddressed(message.payload) : undefined }
}

/** For bytes that have come in, which may not be a message. */
export function labelled(channel: string, data: Uint8Array, from: Source, sender = from.name): Envelope {
  const message = Message.decode(asBuffer(data))
  if (!message) return { channel, data, from, sender, label: undefined, identity: {} }
  return { channel, data, from, sender, label: labelOf(message, readTrailer(data)) }
}

/** For a message that is made inside the relay. */
export function enveloped(channel: string, message: Message, from: Source, session?: Session): Envelope {
  return { channel, data: message.encode(), from, sender: from.name, label: labelOf(message), session }
}
