import { getRequestListener } from '@hono/node-server'
import { type Address, formatAddress } from '../base/address.ts'
import { type Logger, log } from '../base/logger.ts'
import { applyPlans, isListening, type Plan } from '../base/ports.ts'
import { every } from '../base/timing.ts'
import { Bridge } from '../edges/broker/bridge.ts'
import { LinkEdge } from '../edges/link/link-edge.ts'
import { OutboxEdge, type OutboxSettings } from '../edges/outbox/outbox-edge.ts'
import { POLL_MS } from '../edges/outbox/polling.ts'
import { Backends } from '../edges/pipes/backends.ts'
import { ProxyEdge } from '../edges/proxy/proxy-edge.ts'
import { Feed } from '../observe/feed.ts'
import { MemberHistory } from '../observe/member-history.ts'
import { Monitor } from '../observe/monitor.ts'
import type { Tap } from '../observe/tap.ts'
import { Relay, TICK_MS } from '../relay/relay.ts'
import { ownCertificate } from './certificate.ts'
import type { Config } from './config.ts'
import type { GateOptions } from './gate.ts'
import { Inspector } from './inspector.ts'
import { LinkPort } from './link-port.ts'
import { hasToken, type RelayParts } from './parts.ts'
import { createRoutes } from './routes.ts'
import { readSecrets, type Secrets } from './secrets.ts'
import { StateFile } from './state-file.ts'

/** A whole relay: the core, and the edges that its config asks for. Call `start`, `reload` and `stop` one at a time. */
export class Daemon implements RelayParts {
  config: Config
  secrets: Secrets
  bridge: Bridge | undefined
  outbox: OutboxEdge | undefined
  /** The proxy's port, if the proxy plugin passes links on from there. */
  readonly sharedPort: Address | undefined
  readonly inspector = new Inspector(this)
  readonly logger: Logger
  readonly core: Relay
  readonly backends: Backends
  readonly proxy: ProxyEdge
  readonly links: LinkEdge
  readonly monitor: Monitor
  readonly history: MemberHistory
  readonly feed: Feed
  readonly taps = new Set<Tap>()
  readonly #linkPort: LinkPort
  readonly #state: StateFile
  /** The channels on which the last relay gave the broker every message. */
  readonly #completeOnBroker: string[] | undefined
  readonly #timer: NodeJS.Timeout
  #stopped: Promise<void> | undefined

  constructor(config: Config, logger: Logger, sharedPort?: Address) {
    this.config = config
    this.sharedPort = sharedPort
    this.secrets = readSecrets(config)
    this.logger = logger
    this.#state = new StateFile(config.file.path, logger)
    const saved = this.#state.take()
    this.#completeOnBroker = saved?.completeOnBroker
    this.core = new Relay(logger, { now: () => performance.now(), soon: setImmediate }, saved)
    this.core.onChannelsChanged = () => this.bridge?.syncChannels()
    this.#timer = every(TICK_MS, logger, 'Looking after the streams', () => this.core.tick())
    this.backends = new Backends(this.core, logger)
    this.proxy = new ProxyEdge(this.backends, logger)
    this.links = new LinkEdge(this.core, () => this.proxy.passages.size > 0, logger)
    this.monitor = new Monitor(logger)
    this.history = new MemberHistory(this.core.events, (name) => this.links.services.isNamed(name), logger)
    this.core.observers.add(this.monitor).add(this.history)
    this.feed = new Feed(this.core.observers)
    const handler = getRequestListener(createRoutes(this, this.inspector).fetch, { overrideGlobalObjects: false })
    const gate: GateOptions = { isShared: sharedPort !== undefined, hasToken: (header) => hasToken(this, header) }
    this.#linkPort = new LinkPort(handler, this.links, gate, logger)
  }

  get linkAddress(): Address | undefined {
    return this.#linkPort.address
  }

  /** What is listening where, such as `hub=127.0.0.1:26001 link=127.0.0.1:25580`. */
  get addresses(): string {
    const link = this.linkAddress
    const parts = this.proxy.backends.map(({ name }) => `${name}=${formatAddress(this.proxy.address(name))}`)
    return [...parts, ...(link ? [`link=${formatAddress(link)}`] : [])].join(' ')
  }

  /** The broker comes before the listeners, so that the first player finds it. */
  async start(): Promise<void> {
    this.#configureCore(this.config, this.secrets)
    this.bridge = this.#newBridge()
    try {
      await this.bridge?.start(this.#completeOnBroker)
      await applyPlans(await this.#listenerPlans(this.config, this.secrets))
    } catch (error) {
      await this.stop(0)
      throw error
    }
    if (this.secrets.services.length > 0) this.#state.checkWritable()
    this.outbox = this.#newOutbox()
  }

  /** No player is dropped. If it throws, nothing has changed. */
  async reload(config: Config): Promise<void> {
    const secrets = readSecrets(config)
    const before = this.secrets
    const core = { current: [], wanted: [], apply: () => this.#configureCore(config, secrets) }
    await applyPlans([core, ...(await this.#listenerPlans(config, secrets))])
    if (secrets.adminToken !== before.adminToken) for (const tap of this.taps) tap.close()
    if (secrets.broker?.identity !== before.broker?.identity) {
      this.bridge?.detach()
      void this.bridge?.close()
      this.bridge = this.#newBridge()
    }
    this.bridge?.syncChannels()
    if (secrets.outbox?.identity !== before.outbox?.identity) {
      await this.outbox?.close()
      this.outbox = this.#newOutbox()
    } else void this.outbox?.audit.check()
  }

  /** The ports and the outbox are left to the next relay at once. Open links and the broker stay up while players drain. */
  stop(drainSeconds = this.config.settings.limits['drain-seconds']): Promise<void> {
    this.#stopped ??= this.#stop(drainSeconds)
    return this.#stopped
  }

  async #stop(drainSeconds: number): Promise<void> {
    const { linkAddress } = this
    this.links.accepting = false
    this.#linkPort.freePort()
    if (this.outbox)
      for (const channel of this.core.channels.values()) channel.setDeaf('stopping', [{ cause: 'stopping', ms: 0 }])
    await Promise.all([this.outbox?.close(), this.proxy.close(drainSeconds * 1000)])
    clearInterval(this.#timer)
    // The links that the relay ends now have not left.
    this.core.observers.delete(this.history)
    this.history.close()
    this.links.close()
    this.backends.stop()
    const completeOnBroker = this.bridge?.stop() ?? []
    const hasLinks = [...this.core.channels.values()].some((channel) => channel.hasLinks)
    const saved = { ...this.core.stop(), completeOnBroker }
    for (const tap of this.taps) tap.close()
    this.feed.close()
    this.#linkPort.close()
    // A successor that started during the drain has routed messages that this state knows nothing of.
    const isFollowed = linkAddress !== undefined && (await isListening(linkAddress))
    if (hasLinks && !isFollowed) this.#state.put(saved)
    await this.bridge?.close()
    this.monitor.close()
  }

  async #listenerPlans(config: Config, { tls }: Secrets): Promise<Plan[]> {
    const certificate = tls ?? (await ownCertificate(config))
    return [this.proxy.plan(config.proxy), this.#linkPort.plan(config.settings.link, certificate)]
  }

  #configureCore(config: Config, secrets: Secrets): void {
    const { channels, servers, limits } = config.settings
    this.config = config
    this.secrets = secrets
    this.core.configure(config.channels)
    this.backends.carry(channels)
    const messagesPerSecond = limits['service-messages-per-second']
    this.links.configure({ services: secrets.services, servers: Object.keys(servers), messagesPerSecond })
    for (const { cause, fix } of config.warnings) log(this.logger, 'warn', `${cause} ${fix}`)
  }

  #newOutbox(): OutboxEdge | undefined {
    const { outbox } = this.secrets
    const settings: OutboxSettings = {
      watches: () => this.config.watches,
      pollMs: () => this.config.settings.outbox?.['poll-ms'] ?? POLL_MS,
      hasBroker: () => this.bridge !== undefined,
    }
    return outbox && new OutboxEdge(outbox.database, settings, this.core, this.logger)
  }

  #newBridge(): Bridge | undefined {
    // A relay that is draining has handed its names to its successor.
    const servers = (): string[] => (this.links.accepting ? Object.keys(this.config.settings.servers) : [])
    const { broker } = this.secrets
    return broker && new Bridge(broker.pipe, this.core, servers, this.logger)
  }
}
