import { getConnInfo } from '@hono/node-server/conninfo'
import { type Context, Hono } from 'hono'
import { bodyLimit } from 'hono/body-limit'
import { clip } from '../base/text.ts'
import { type PublisherFor, publishJson, type Rejection } from '../edges/link/http-publish.ts'
import { isBlank, Message } from '../message/message.ts'
import { type Envelope, labelOf, type Source } from '../relay/envelope.ts'
import type { Events, Keep } from '../relay/event-log.ts'
import type { RelayParts } from './parts.ts'
import { isAdmin } from './secrets.ts'

/** The largest message still fits with every character escaped. */
const MAX_BODY_BYTES = 256 * 1024
const MAX_SHOWN_LENGTH = 1000
const ADMIN = 'admin'
/** What a caller is counted under when its token tells nothing. */
const STRANGER = '(unknown)'
const UNREAD = new Uint8Array()
const REASONS = {
  400: 'bad-request',
  401: 'wrong-token',
  403: 'not-allowed',
  413: 'oversized',
  429: 'rate-limited',
} as const

type Poster = Pick<Events['post-refused'], 'kind' | 'name'>

const KEEP: Record<Poster['kind'], Keep> = {
  service: 'named',
  retired: 'named',
  stranger: 'lasting',
  admin: 'minutes',
  'no-token': 'minutes',
}

const addressOf = (c: Context): string => getConnInfo(c).remote.address ?? ''

/** As much of a refused post as a tap can show, and filter by. */
function shownOf(json: unknown, sender: string): Pick<Envelope, 'channel' | 'label'> {
  const textOf = (field: string): string => {
    const value = Object(json)[field]
    return typeof value === 'string' ? clip(value, MAX_SHOWN_LENGTH) : ''
  }
  const type = textOf('type')
  const label = isBlank(type) ? undefined : labelOf(new Message(type, textOf('origin') || sender, textOf('payload')))
  return { channel: textOf('channel'), label }
}

/** `POST /publish`. Every refusal is counted. */
export function publishRoute(relay: RelayParts): Hono {
  const { services } = relay.links
  const { events, observers } = relay.core

  const identify = (c: Context): Poster & { publisher?: PublisherFor } => {
    const authorization = c.req.header('authorization')
    const service = services.find(authorization)
    if (service)
      return { kind: 'service', name: service.config.name, publisher: (origin) => services.claim(service, origin) }
    if (isAdmin(relay.secrets, authorization)) {
      const { channels } = relay.config.settings
      // The admin may speak as anyone.
      const publisher: PublisherFor = (name = 'craftbus-cli') => ({
        kind: 'service',
        name: ADMIN,
        grant: { name, channels, publishOnly: true },
      })
      return { kind: 'admin', name: ADMIN, publisher }
    }
    const former = services.formerOwner(authorization)
    if (former) return { kind: 'retired', name: former }
    return { kind: authorization ? 'stranger' : 'no-token', name: addressOf(c) }
  }

  const refuse = (c: Context, { status, error }: Rejection, json?: unknown): Response => {
    const { kind, name } = identify(c)
    // Behind a reverse proxy, a passer-by has the address of a store whose token is wrong.
    const subject = `${kind === 'no-token' ? kind : status} ${name}`
    events.add('post-refused', subject, { kind, name, status, error: clip(error, 300) }, KEEP[kind])
    const from: Source = { kind: 'service', name: kind === 'stranger' || kind === 'no-token' ? STRANGER : name }
    const envelope = { ...shownOf(json, from.name), data: UNREAD, from, sender: from.name }
    observers.tell((observer) => observer.settled?.(envelope, { to: from, outcome: REASONS[status] }))
    return c.json({ error }, status, status === 401 ? { 'www-authenticate': 'Bearer' } : {})
  }

  const limit = bodyLimit({
    maxSize: MAX_BODY_BYTES,
    onError: (c) => refuse(c, { status: 413, error: 'The body is too large: a message holds 30000 bytes' }),
  })
  return new Hono().post(
    '/publish',
    async (c, next) =>
      identify(c).publisher
        ? limit(c, next)
        : refuse(c, {
            status: 401,
            error: 'The token is missing or wrong. Send it as "Authorization: Bearer <token>"',
          }),
    async (c) => {
      const json = await c.req.json().catch(() => undefined)
      if (json === undefined)
        return refuse(c, { status: 400, error: 'The body must be JSON, such as {"type":"changed","payload":"42"}' })
      const poster = identify(c)
      if (!poster.publisher) return refuse(c, { status: 401, error: 'The token was revoked' })
      const result = publishJson(relay.core, poster.publisher, json)
      if ('error' in result) return refuse(c, result, json)
      // The message was read, so it has been counted as one from a link would be.
      if ('reason' in result) return c.json({ error: result.message }, 403)
      for (const status of Object.keys(REASONS)) events.resolve('post-refused', `${status} ${poster.name}`)
      events.resolve('post-refused', `401 ${addressOf(c)}`)
      return c.json(result)
    },
  )
}
