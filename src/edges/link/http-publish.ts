import { z } from 'zod'
import { reasonOf } from '../../base/errors.ts'
import { describeIssues } from '../../base/issues.ts'
import { messageUnits } from '../../base/pace.ts'
import { channelChoices, onlyChannel } from '../../message/channel.ts'
import { Message } from '../../message/message.ts'
import { GAP, requireUserType } from '../../message/reserved.ts'
import type { Channel } from '../../relay/channel.ts'
import { byName, type Outcome } from '../../relay/delivery.ts'
import type { Relay } from '../../relay/relay.ts'
import { admit, type Publisher, type Refusal } from './admission.ts'
import { LinkedMember } from './linked-member.ts'
import type { NameRefusal } from './services.ts'

export interface Rejection {
  status: 400 | 401 | 403 | 413 | 429
  error: string
}

/** Where a message went. */
export interface Receipt {
  channel: string
  delivered: string[]
  /** The message waits for a carrier or its budget, or for a link that may resume. */
  queued: string[]
  skipped: { name: string; reason: Outcome }[]
}

/** Who a token speaks as, given the origin that it asks for. */
export type PublisherFor = (origin: string | undefined) => Publisher | NameRefusal

const text = z.string('must be a string')
const Body = z.strictObject({
  type: text,
  all: z.boolean('must be true or false').optional(),
  payload: text.nullish(),
  channel: text.optional(),
  origin: text.optional(),
})

/** `POST /publish`, given its JSON body. */
export function publishJson(relay: Relay, publisherFor: PublisherFor, json: unknown): Receipt | Rejection | Refusal {
  const body = Body.safeParse(json)
  if (!body.success) return { status: 400, error: describeIssues(body.error.issues) }
  const publisher = publisherFor(body.data.origin)
  if ('error' in publisher) return publisher
  const { name: origin, channels } = publisher.grant
  const { type, all, payload, channel = onlyChannel(channels) } = body.data
  if (channel === undefined) return { status: 400, error: `Say which channel: ${channelChoices(channels)}` }
  if (all && payload) return { status: 400, error: '"all" stands for every key, so it takes no payload' }

  let message: Message | undefined
  let data: Uint8Array
  try {
    message = all
      ? new Message(GAP, origin, requireUserType(type))
      : new Message(requireUserType(type), origin, payload)
    data = message.encode()
  } catch (error) {
    return { status: message ? 413 : 400, error: reasonOf(error) }
  }
  if (publisher.pace?.waitMs(performance.now()))
    return { status: 429, error: 'Over limits.service-messages-per-second. Slow down' }
  publisher.pace?.spend(messageUnits(data.length), performance.now())
  const admitted = admit(relay, publisher, { channel, data, message })
  if ('reason' in admitted) return admitted
  if (publisher instanceof LinkedMember) publisher.lastUse = { by: 'http', at: performance.now() }

  // A bus's handlers ignore its own origin.
  const others = byName(admitted, (relay.channels.get(channel) as Channel).publish(admitted)).filter(
    ({ to }) => to.kind !== 'service' || to.name !== origin,
  )
  const receipt: Receipt = { channel, delivered: [], queued: [], skipped: [] }
  for (const { to, outcome } of others) {
    if (outcome === 'sent') receipt.delivered.push(to.name)
    else if (outcome === 'queued') receipt.queued.push(to.name)
    else receipt.skipped.push({ name: to.name, reason: outcome })
  }
  return receipt
}
