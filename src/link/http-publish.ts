import { z } from 'zod'
import { reasonOf } from '../base/errors.ts'
import { requireUserType } from '../bus/handlers.ts'
import { describeIssues } from '../bus/topic.ts'
import { Message } from '../message/message.ts'
import type { Endpoint, Outcome } from '../relay/proxy-server.ts'
import type { Switchboard } from '../relay/switchboard.ts'
import { channelRefusal, type Grant, messageRefusal } from './wire.ts'

/** Where a message went. */
export interface Receipt {
  channel: string
  delivered: string[]
  /** Waiting for a carrier or its budget. */
  queued: string[]
  skipped: { name: string; reason: Outcome }[]
}

export type Rejection = { status: 400 | 403 | 413 | 429; error: string }

/** `origin` is for the admin, who may speak as anyone. */
export interface Publisher {
  name: string
  grant(origin: string | undefined): Grant
  spend(bytes: number): boolean
}

const text = z.string('must be a string')
const Body = z.strictObject({ type: text, payload: text.nullish(), channel: text.optional(), origin: text.optional() })

/** `POST /publish`, given its JSON body. */
export function publishJson(board: Switchboard, publisher: Publisher, json: unknown): Receipt | Rejection {
  const body = Body.safeParse(json)
  if (!body.success) return { status: 400, error: describeIssues(body.error.issues) }
  const grant = publisher.grant(body.data.origin)
  const {
    type,
    payload,
    origin = grant.name,
    channel = grant.channels.length === 1 ? grant.channels[0] : undefined,
  } = body.data
  if (channel === undefined) return { status: 400, error: `Say which channel: ${grant.channels.join(', ')}` }

  let message: Message | undefined
  let data: Uint8Array
  try {
    message = new Message(requireUserType(type), origin, payload)
    data = message.encode()
  } catch (error) {
    return { status: message ? 413 : 400, error: reasonOf(error) }
  }
  if (!publisher.spend(data.length)) return { status: 429, error: 'Over limits.service-messages-per-second. Slow down' }
  const from = { name: publisher.name, kind: 'service' } as const
  const envelope = { channel, data, from, sender: from.name }
  const refusal = channelRefusal(grant, channel) ?? messageRefusal(grant, message)
  if (refusal) {
    board.settle(envelope, from, 'not-allowed')
    return { status: 403, error: refusal }
  }

  const { endpoints } = board
  const receipt: Receipt = { channel, delivered: [], queued: [], skipped: [] }
  for (const [index, outcome] of board.route(envelope).entries()) {
    const { name, kind } = endpoints[index] as Endpoint
    // The sender's own links are written to, but a bus ignores its own origin.
    if (kind === 'service' && name === origin) continue
    if (outcome === 'sent') receipt.delivered.push(name)
    else if (outcome === 'queued') receipt.queued.push(name)
    else if (outcome) receipt.skipped.push({ name, reason: outcome })
  }
  return receipt
}
