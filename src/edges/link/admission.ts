import type { Pace } from '../../base/pace.ts'
import type { Message } from '../../message/message.ts'
import { innerType } from '../../message/reserved.ts'
import { channelRefusal, type Grant, messageRefusal } from '../../protocol/link/grant.ts'
import { type Envelope, type Label, labelOf, type Source } from '../../relay/envelope.ts'
import type { Events } from '../../relay/event-log.ts'
import type { Relay } from '../../relay/relay.ts'
import type { LinkSession } from '../../relay/session.ts'

/** Whoever holds a token. */
export interface Publisher extends Source {
  readonly grant: Grant
  /** The admin has no limit. */
  readonly pace?: Pace
}

export interface Refusal {
  reason: Events['message-refused']['reason']
  message: string
  type?: string | undefined
}

/** A message that its sender's token allows. */
export interface Admitted extends Envelope {
  readonly from: Publisher
  readonly label: Label
  readonly session?: LinkSession | undefined
}

interface Arrival {
  channel: string
  data: Uint8Array
  /** Null if the data is not a message. */
  message: Message | null
  session?: LinkSession | undefined
}

const CAUSES: Record<Refusal['reason'], (name: string) => string> = {
  malformed: (name) => `${name} sent bytes that are not a message`,
  'not-allowed': (name) => `the service ${name} may not use that channel, type or origin`,
  'over-quota': (name) => `the service ${name} has too many requests or saves open`,
}

/** The one way in for a message, by link or by HTTP. Returns what to publish, or why not. */
export function admit(relay: Relay, from: Publisher, { channel, data, message, session }: Arrival): Admitted | Refusal {
  const sender = from.name
  if (!message) return refuse(relay, { channel, data, from, sender }, 'malformed', 'The bytes are not a message')
  const envelope = { channel, data, from, sender, label: labelOf(message), session }
  const problem = channelRefusal(from.grant, channel) ?? messageRefusal(from.grant, message)
  if (problem) return refuse(relay, envelope, 'not-allowed', problem)
  const opened = session ? undefined : relay.open(channel)
  return typeof opened === 'string' ? refuse(relay, envelope, 'not-allowed', opened) : envelope
}

/** Tells the doctor of a message or a subscription that was turned away. */
export function noteRefusal({ events }: Relay, refusal: Events['message-refused']): void {
  events.add('message-refused', [refusal.reason, refusal.section, refusal.name].join('\n'), refusal, 'minutes')
}

/** Counts and logs a message that is turned away. */
export function refuse(
  relay: Relay,
  envelope: Envelope & { from: Source },
  reason: Refusal['reason'],
  message: string,
): Refusal {
  const { channel, from, label } = envelope
  const { name, group: section } = from
  if (section) noteRefusal(relay, { section, name, reason })
  relay.log.warn(`${reason} ${section ?? name}`, `Dropped a message on ${channel}: ${CAUSES[reason](name)}`)
  relay.observers.tell((observer) => observer.settled?.(envelope, { to: from, outcome: reason }))
  return { reason, message, type: label && innerType(label.message) }
}
