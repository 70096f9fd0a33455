import { getConnInfo } from '@hono/node-server/conninfo'
import { type Context, Hono } from 'hono'
import { bodyLimit } from 'hono/body-limit'
import { clip } from '../base/text.ts'
import { type PublisherFor, publishJson, type Rejection } from '../edges/link/http-publish.ts'
import type { Source } from '../relay/envelope.ts'
import type { Events } from '../relay/event-log.ts'
import type { RelayParts } from './parts.ts'
import { isAdmin } from './secrets.ts'

/** The largest message still fits with every character escaped. */
const MAX_BODY_BYTES = 256 * 1024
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
    return { kind: authorization ? 'stranger' : 'no-token', name: getConnInfo(c).remote.address ?? '' }
  }

  const refuse = (c: Context, { status, error }: Rejection): Response => {
    const { kind, name } = identify(c)
    // Behind a reverse proxy, a passer-by has the address of a store whose token is wrong.
    events.add('post-refused', `${kind === 'no-token' ? kind : status} ${name}`, {
      kind,
      name,
      status,
      error: clip(error, 300),
    })
    const from: Source = { kind: 'service', name: kind === 'stranger' || kind === 'no-token' ? STRANGER : name }
    const envelope = { channel: '', data: UNREAD, from, sender: from.name }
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
      if ('error' in result) return refuse(c, result)
      // The message was read, so it has been counted as one from a link would be.
      if ('reason' in result) return c.json({ error: result.message }, 403)
      for (const status of Object.keys(REASONS)) events.resolve('post-refused', `${status} ${poster.name}`)
      return c.json(result)
    },
  )
}
