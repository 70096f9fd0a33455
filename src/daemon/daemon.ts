import { getRequestListener } from '@hono/node-server'
import { formatAddress } from '../base/address.ts'
import type { Logger } from '../base/logger.ts'
import { Bridge } from '../brokers/bridge.ts'
import { LinkServer } from '../link/link-server.ts'
import { bearerDigest, digest } from '../link/token.ts'
import { Monitor } from '../observe/monitor.ts'
import { Tap } from '../observe/tap.ts'
import { InlineProxy } from '../proxy/inline-proxy.ts'
import { ProxyMessageRelay } from '../relay/proxy-message-relay.ts'
import type { Config } from './config.ts'
import { LinkPort } from './link-port.ts'
import { createRoutes } from './routes.ts'
import { readSecrets, type Secrets } from './secrets.ts'

/** A whole relay, put together from its config. Call `start`, `reload` and `stop` one at a time. */
export class Daemon {
  config: Config
  bridge: Bridge | undefined
  readonly logger: Logger
  readonly proxy: InlineProxy
  readonly links: LinkServer
  readonly linkPort: LinkPort
  readonly monitor: Monitor
  #secrets: Secrets
  readonly #relays = new Map<string, ProxyMessageRelay>()

  constructor(config: Config, logger: Logger) {
    this.config = config
    this.logger = logger
    this.#secrets = readSecrets(config)
    this.proxy = new InlineProxy({ servers: {}, logger })
    this.links = new LinkServer(this.proxy.board, logger)
    this.monitor = new Monitor()
    this.proxy.board.observers.add(this.monitor)
    const handler = getRequestListener(createRoutes(this).fetch, { overrideGlobalObjects: false })
    this.linkPort = new LinkPort(handler, this.links, logger)
  }

  get taps(): Tap[] {
    return [...this.proxy.board.observers].filter((observer) => observer instanceof Tap)
  }

  /** What is listening where, such as `hub=127.0.0.1:26001 link=127.0.0.1:25580`. */
  get addresses(): string {
    const { proxy, linkPort } = this
    const parts = proxy.backends.map(({ name }) => `${name}=${formatAddress(proxy.address(name))}`)
    return [...parts, ...(linkPort.address ? [`link=${formatAddress(linkPort.address)}`] : [])].join(' ')
  }

  isAdmin(authorization: string | undefined): boolean {
    const { adminToken } = this.#secrets
    return adminToken !== undefined && bearerDigest(authorization) === digest(adminToken)
  }

  /** The filter and the broker come before the listeners, so that the first player finds both. */
  async start(): Promise<void> {
    this.#configure()
    this.bridge = this.#newBridge()
    try {
      await this.bridge?.start()
      await this.#bind(this.config, this.#secrets)
    } catch (error) {
      await this.stop(0)
      throw error
    }
  }

  /** No player is dropped. If it throws, the old config stays in force. */
  async reload(config: Config): Promise<void> {
    const secrets = readSecrets(config)
    const before = this.#secrets
    try {
      await this.#bind(config, secrets)
    } catch (error) {
      await this.#bind(this.config, before)
      throw error
    }
    this.config = config
    this.#secrets = secrets
    this.#configure()
    if (secrets.adminToken !== before.adminToken) for (const tap of this.taps) tap.close()
    if (secrets.broker?.identity !== before.broker?.identity) {
      void this.bridge?.close()
      this.bridge = this.#newBridge()
    }
    this.bridge?.syncChannels()
  }

  /** Links and the broker stay up while players drain. */
  async stop(drainSeconds = this.config.settings.limits['drain-seconds']): Promise<void> {
    this.links.accepting = false
    await this.proxy.close({ drainMs: drainSeconds * 1000 })
    this.links.close()
    for (const tap of this.taps) tap.close()
    this.linkPort.close()
    await this.bridge?.close()
    for (const relay of this.#relays.values()) relay.unregister()
    this.monitor.close()
  }

  async #bind(config: Config, secrets: Secrets): Promise<void> {
    await this.proxy.reconfigure(config.proxy)
    await this.linkPort.configure(config.settings.link?.listen, secrets.tls)
  }

  #configure(): void {
    const { channels, limits } = this.config.settings
    for (const [channel, relay] of this.#relays) {
      if (channels.includes(channel)) continue
      relay.unregister()
      this.#relays.delete(channel)
    }
    for (const channel of channels) {
      const relay = this.#relays.get(channel) ?? new ProxyMessageRelay(this.proxy, this.logger, channel)
      this.#relays.set(channel, relay)
      relay.register()
    }
    this.links.configure(this.#secrets.services, limits['service-messages-per-second'])
    this.monitor.realign()
  }

  #newBridge(): Bridge | undefined {
    // A relay that is draining has handed its names to its successor.
    const servers = (): string[] => (this.links.accepting ? Object.keys(this.config.settings.servers) : [])
    const { broker } = this.#secrets
    return broker && new Bridge(broker.transport, this.proxy.board, servers, this.logger)
  }
}
