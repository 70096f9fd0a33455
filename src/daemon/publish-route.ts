import { getConnInfo } from '@hono/node-server/conninfo'
import { type Context, Hono } from 'hono'
import { bodyLimit } from 'hono/body-limit'
import { type PublisherFor, publishJson } from '../edges/link/http-publish.ts'
import type { Poster, Rejection } from '../edges/link/post-history.ts'
import type { RelayParts } from './parts.ts'

/** The largest message still fits with every character escaped. */
const MAX_BODY_BYTES = 256 * 1024
const ADMIN = 'admin'

/** `POST /publish`. Every refusal is counted. */
export function publishRoute(relay: RelayParts, isAdmin: (authorization: string | undefined) => boolean): Hono {
  const { services, posts } = relay.links

  const identify = (c: Context): Poster & { publisher?: PublisherFor } => {
    const authorization = c.req.header('authorization')
    const service = services.find(authorization)
    if (service)
      return { kind: 'service', name: service.config.name, publisher: (origin) => services.claim(service, origin) }
    if (isAdmin(authorization)) {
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
    posts.refused(identify(c), { status, error })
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
      const result = publishJson(relay.router, poster.publisher, json)
      if ('error' in result) return refuse(c, result)
      // The message was read, so it has been counted as one from a link would be.
      if ('reason' in result) return c.json({ error: result.message }, 403)
      posts.accepted(poster)
      return c.json(result)
    },
  )
}
