import { CraftbusError } from '../../base/errors.ts'
import { type Logger, QuietLog } from '../../base/logger.ts'
import { applyPlans } from '../../base/ports.ts'
import type { Envelope } from '../../relay/envelope.ts'
import { Observers } from '../../relay/observers.ts'
import { Receivers } from '../pipes/receivers.ts'
import { ProxyEdge, type ProxyOptions } from './proxy-edge.ts'
import type { ProxyServer, Route } from './proxy-message-relay.ts'

export interface InlineProxyOptions extends ProxyOptions {
  /** Default: `console`. */
  logger?: Logger
}

/** A TCP pass-through with a port for each backend. It touches only plugin messages on intercepted channels. */
export class InlineProxy implements ProxyServer {
  /** @internal */
  readonly observers: Observers
  /** @internal */
  readonly receivers: Receivers
  /** @internal */
  readonly edge: ProxyEdge
  readonly #options: InlineProxyOptions
  readonly #channels = new Set<string>()
  readonly #routes = new Map<string, Route>()

  constructor(options: InlineProxyOptions) {
    const logger = options.logger ?? console
    this.#options = options
    this.observers = new Observers(new QuietLog(logger))
    this.receivers = new Receivers(this.observers, logger)
    const router = { channels: this.#channels, receivers: this.receivers, route: this.#route.bind(this) }
    this.edge = new ProxyEdge(router, logger)
  }

  /** Binds every listener, or none. */
  async listen(): Promise<void> {
    await applyPlans([this.edge.plan(this.#options)])
  }

  /** Where the listener of this server is bound. */
  address(name: string): { host: string; port: number } {
    return this.edge.address(name)
  }

  intercept(channel: string, route: Route): () => void {
    if (this.#routes.has(channel)) {
      const problem = `${channel} already has a relay; a second would deliver everything twice`
      throw new CraftbusError('INVALID_CHANNEL', problem)
    }
    this.#routes.set(channel, route)
    this.#channels.add(channel)
    this.edge.registerChannels()
    return () => {
      this.#routes.delete(channel)
      this.#channels.delete(channel)
    }
  }

  /** Stops accepting, waits up to `drainMs` for players to leave, then ends the connections that are left. */
  async close({ drainMs = 0 }: { drainMs?: number } = {}): Promise<void> {
    await this.edge.close(drainMs)
    this.receivers.log.close()
  }

  #route(envelope: Envelope): void {
    const endpoints = [...this.receivers]
    const outcomes = this.#routes.get(envelope.channel)?.(envelope, endpoints) ?? []
    const deliveries = endpoints.flatMap((to, index) => (outcomes[index] ? { to, outcome: outcomes[index] } : []))
    this.receivers.logDrops(envelope, deliveries)
    this.observers.tell((observer) => observer.routed?.(envelope, deliveries))
  }
}
