import { type Context, Hono, type MiddlewareHandler } from 'hono'
import { secureHeaders } from 'hono/secure-headers'
import { log } from '../base/logger.ts'
import { diagnose } from '../observe/doctor.ts'
import { renderMetrics } from '../observe/metrics.ts'
import { pageFile } from '../observe/page-files.ts'
import { MAX_TAPS, Tap } from '../observe/tap.ts'
import type { TapFilter } from '../observe/watcher.ts'
import type { Inspector } from './inspector.ts'
import { hasToken, type RelayParts } from './parts.ts'
import { publishRoute } from './publish-route.ts'
import { isAdmin } from './secrets.ts'

/** The HTTP side of the link port. docs/http.md describes each route. */
export function createRoutes(relay: RelayParts, inspector: Inspector): Hono {
  const { core } = relay
  const app = new Hono()
  const unauthorized = (c: Context, error: string, code?: string): Response =>
    c.json({ error, code }, 401, { 'www-authenticate': 'Bearer' })
  const tokenIfPrivate: MiddlewareHandler = async (c, next) =>
    !relay.config.settings.link?.private || hasToken(relay, c.req.header('authorization'))
      ? next()
      : unauthorized(c, "This needs one of the relay's tokens")
  const admin: MiddlewareHandler = async (c, next) => {
    if (isAdmin(relay.secrets, c.req.header('authorization'))) return next()
    if (relay.secrets.adminToken)
      return unauthorized(c, "This needs the admin token: link.admin-token in the relay's config")
    return unauthorized(
      c,
      'This relay has no admin token. Set link.admin-token in its config, and reload it',
      'no-admin-token',
    )
  }

  const self = ["'self'"]
  app.use(
    secureHeaders({
      strictTransportSecurity: false,
      contentSecurityPolicy: {
        defaultSrc: ["'none'"],
        scriptSrc: self,
        styleSrc: self,
        connectSrc: self,
        imgSrc: ['data:'],
      },
    }),
  )
  app.get('/healthz', tokenIfPrivate, (c) => (relay.links.accepting ? c.text('ok\n') : c.text('stopping\n', 503)))
  app.get('/metrics', tokenIfPrivate, (c) => c.text(renderMetrics(relay.monitor, core.events, inspector.gauges())))
  app.get('/status', admin, async (c) => c.json(await inspector.status()))
  app.get('/feed', admin, (c) => c.json(relay.feed.read(filterOf(c), c.req.query('after'))))
  app.get('/doctor', admin, async (c) => {
    const facts = await inspector.facts()
    return c.json({ findings: diagnose(facts), facts })
  })
  app.get('/tap', admin, (c) => {
    // Hono answers HEAD with this handler too, and would never read or cancel the stream.
    if (c.req.method === 'HEAD') return c.body(null)
    const full = `${MAX_TAPS} taps are already open, which is the limit. End one, or use the status page, which needs none`
    if (relay.taps.size >= MAX_TAPS) return c.json({ error: full }, 429)
    const { stream } = new Tap(core.observers, filterOf(c), relay.taps)
    return c.body(stream, 200, { 'content-type': 'application/x-ndjson', 'x-accel-buffering': 'no' })
  })

  app.route('/', publishRoute(relay))

  app.get('*', async (c) => {
    const file = await pageFile(c.req.path)
    return file ? c.body(file.text, 200, { 'content-type': file.type }) : c.notFound()
  })
  app.notFound((c) => c.json({ error: 'No such route. To publish, POST to /publish' }, 404))
  app.onError((error, c) => {
    log(relay.logger, 'error', 'An HTTP request failed', error)
    return c.json({ error: "Internal error; see the relay's log" }, 500)
  })
  return app
}

function filterOf(c: Context): TapFilter {
  const { type: types = [], origin: origins = [], channel: channels = [], heartbeats } = c.req.queries()
  return { types, origins, channels, heartbeats: heartbeats !== undefined }
}
