import type { Decoder } from '../message/decoder.ts'
import { innerType } from '../message/reserved.ts'
import { type Envelope, labelled, type Source } from '../relay/envelope.ts'
import type { Router } from '../relay/router.ts'
import { channelRefusal, type Grant, messageRefusal } from './wire.ts'

/** Whoever holds a token. */
export interface Publisher extends Source {
  readonly grant: Grant
  /** False if its flood budget is spent. */
  spend(bytes: number, now: number): boolean
}

export interface Refusal {
  reason: 'flooding' | 'malformed' | 'not-allowed'
  message: string
  type?: string | undefined
}

export const FLOODING = 'it is flooding, past limits.service-messages-per-second'

/** The one way in for a message, by link or by HTTP. Returns what to route, or why not, having counted the drop. */
export function admit(
  router: Router,
  from: Publisher,
  channel: string,
  data: Uint8Array,
  now: number,
  decoder?: Decoder,
): Envelope | Refusal {
  if (!from.spend(data.length, now)) {
    return { reason: 'flooding', message: 'Over limits.service-messages-per-second. Slow down' }
  }
  const envelope = labelled(channel, data, from, from.name, decoder)
  const { label } = envelope
  const message = label
    ? (channelRefusal(from.grant, channel) ?? messageRefusal(from.grant, label.message))
    : 'The bytes are not a message'
  if (!message) return envelope
  const reason = label ? 'not-allowed' : 'malformed'
  router.settle(envelope, from, reason)
  return { reason, message, type: label && innerType(label.message) }
}
