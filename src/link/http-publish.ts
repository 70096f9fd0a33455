import { z } from 'zod'
import { reasonOf } from '../base/errors.ts'
import { requireUserType } from '../bus/handlers.ts'
import { describeIssues } from '../bus/topic.ts'
import { Message } from '../message/message.ts'
import { GAP } from '../message/reserved.ts'
import { type Outcome, oneForEachName } from '../relay/envelope.ts'
import type { Router } from '../relay/router.ts'
import { admit, type Publisher } from './admission.ts'
import { LinkedMember } from './linked-member.ts'
import type { NameRefusal } from './services.ts'

/** Where a message went. */
export interface Receipt {
  channel: string
  delivered: string[]
  /** Waiting for a carrier or its budget. */
  queued: string[]
  skipped: { name: string; reason: Outcome }[]
}

export type Rejection = { status: 400 | 403 | 413 | 429; error: string }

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
const STATUS = { malformed: 400, 'not-allowed': 403, flooding: 429 } as const

/** `POST /publish`, given its JSON body. */
export function publishJson(router: Router, publisherFor: PublisherFor, json: unknown): Receipt | Rejection {
  const body = Body.safeParse(json)
  if (!body.success) return { status: 400, error: describeIssues(body.error.issues) }
  const publisher = publisherFor(body.data.origin)
  if ('error' in publisher) return publisher
  if (publisher instanceof LinkedMember) publisher.lastUse = { by: 'http', at: performance.now() }
  const { name: origin, channels } = publisher.grant
  const { type, all, payload, channel = channels.length === 1 ? channels[0] : undefined } = body.data
  if (channel === undefined) return { status: 400, error: `Say which channel: ${channels.join(', ')}` }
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
  const admitted = admit(router, publisher, channel, data, performance.now())
  if ('reason' in admitted) return { status: STATUS[admitted.reason], error: admitted.message }
  if (publisher instanceof LinkedMember) publisher.deliver(admitted)

  // A bus ignores its own origin.
  const others = router.route(admitted).filter(({ to }) => to.kind !== 'service' || to.name !== origin)
  const receipt: Receipt = { channel, delivered: [], queued: [], skipped: [] }
  for (const { to, outcome } of oneForEachName(others)) {
    if (outcome === 'sent') receipt.delivered.push(to.name)
    else if (outcome === 'queued') receipt.queued.push(to.name)
    else receipt.skipped.push({ name: to.name, reason: outcome })
  }
  return receipt
}
