import { getRequestListener } from '@hono/node-server'
import { formatAddress } from '../base/address.ts'
import { type Logger, log } from '../base/logger.ts'
import { applyPlans, type Plan } from '../base/ports.ts'
import { Bridge } from '../brokers/bridge.ts'
import { LinkEdge } from '../link/link-edge.ts'
import { Feed } from '../observe/feed.ts'
import { Monitor } from '../observe/monitor.ts'
import type { Tap } from '../observe/tap.ts'
import { OutboxEdge } from '../outbox/outbox-edge.ts'
import { ProxyEdge } from '../proxy/proxy-edge.ts'
import { Router } from '../relay/router.ts'
import type { Config } from './config.ts'
import { LinkPort } from './link-port.ts'
import type { RelayParts } from './parts.ts'
import { createRoutes } from './routes.ts'
import { readSecrets, type Secrets } from './secrets.ts'

/** A whole relay: the router, and the edges that its config asks for. Call `start`, `reload` and `stop` one at a time. */
export class Daemon implements RelayParts {
  config: Config
  secrets: Secrets
  bridge: Bridge | undefined
  outbox: OutboxEdge | undefined
  readonly logger: Logger
  readonly router: Router
  readonly proxy: ProxyEdge
  readonly links: LinkEdge
  readonly monitor: Monitor
  readonly feed: Feed
  readonly taps = new Set<Tap>()
  readonly #linkPort: LinkPort

  constructor(config: Config, logger: Logger) {
    this.config = config
    this.secrets = readSecrets(config)
    this.logger = logger
    this.router = new Router(logger)
    this.monitor = new Monitor(logger)
    this.router.observers.add(this.monitor)
    this.feed = new Feed(this.router)
    this.proxy = new ProxyEdge(this.router, logger)
    this.links = new LinkEdge(this.router, logger)
    const handler = getRequestListener(createRoutes(this).fetch, { overrideGlobalObjects: false })
    this.#linkPort = new LinkPort(handler, this.links, logger)
  }

  /** What is listening where, such as `hub=127.0.0.1:26001 link=127.0.0.1:25580`. */
  get addresses(): string {
    const link = this.#linkPort.address
    const parts = this.proxy.backends.map(({ name }) => `${name}=${formatAddress(this.proxy.address(name))}`)
    return [...parts, ...(link ? [`link=${formatAddress(link)}`] : [])].join(' ')
  }

  /** The broker comes before the listeners, so that the first player finds it. */
  async start(): Promise<void> {
    this.#configureCore(this.config, this.secrets)
    this.bridge = this.#newBridge()
    try {
      await this.bridge?.start()
      await applyPlans(this.#listenerPlans(this.config, this.secrets))
    } catch (error) {
      await this.stop(0)
      throw error
    }
    this.outbox = this.#newOutbox()
  }

  /** No player is dropped. If it throws, nothing has changed. */
  async reload(config: Config): Promise<void> {
    const secrets = readSecrets(config)
    const before = this.secrets
    const core = { current: [], wanted: [], apply: () => this.#configureCore(config, secrets) }
    await applyPlans([core, ...this.#listenerPlans(config, secrets)])
    if (secrets.adminToken !== before.adminToken) for (const tap of this.taps) tap.close()
    if (secrets.broker?.identity !== before.broker?.identity) {
      void this.bridge?.close()
      this.bridge = this.#newBridge()
    }
    this.bridge?.syncChannels()
    if (secrets.outbox?.identity !== before.outbox?.identity) {
      await this.outbox?.close()
      this.outbox = this.#newOutbox()
    }
  }

  /** The ports and the outbox are left to the next relay at once. Open links and the broker stay up while players drain. */
  async stop(drainSeconds = this.config.settings.limits['drain-seconds']): Promise<void> {
    this.links.accepting = false
    this.#linkPort.freePort()
    await Promise.all([this.outbox?.close(), this.proxy.close(drainSeconds * 1000)])
    this.links.close()
    for (const tap of this.taps) tap.close()
    this.feed.close()
    this.#linkPort.close()
    await this.bridge?.close()
    this.router.close()
    this.monitor.close()
  }

  #listenerPlans(config: Config, { tls }: Secrets): Plan[] {
    return [this.proxy.plan(config.proxy), this.#linkPort.plan(config.settings.link?.listen, tls)]
  }

  #configureCore(config: Config, secrets: Secrets): void {
    const { channels, servers, limits } = config.settings
    this.config = config
    this.secrets = secrets
    this.router.channels.clear()
    for (const channel of channels) this.router.channels.add(channel)
    const messagesPerSecond = limits['service-messages-per-second']
    this.links.configure({ services: secrets.services, servers: Object.keys(servers), messagesPerSecond })
    for (const { cause, fix } of config.warnings) log(this.logger, 'warn', `${cause} ${fix}`)
  }

  #newOutbox(): OutboxEdge | undefined {
    const { outbox } = this.secrets
    // The last reader may have deleted rows while its broker was down, and stopped before it could send the gap.
    return outbox && new OutboxEdge(outbox.database, this.router, this.logger, () => this.bridge?.announceGap())
  }

  #newBridge(): Bridge | undefined {
    // A relay that is draining has handed its names to its successor.
    const servers = (): string[] => (this.links.accepting ? Object.keys(this.config.settings.servers) : [])
    const { broker } = this.secrets
    return broker && new Bridge(broker.transport, this.router, servers, this.logger)
  }
}
