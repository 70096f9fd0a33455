import { CraftbusError } from '../../base/errors.ts'
import type { Logger } from '../../base/logger.ts'
import { applyPlans } from '../../base/ports.ts'
import type { Delivery, Endpoint, Envelope } from '../../relay/envelope.ts'
import type { ProxyServer, Route } from '../../relay/proxy-message-relay.ts'
import { Router } from '../../relay/router.ts'
import { ProxyEdge, type ProxyOptions } from './proxy-edge.ts'

export interface InlineProxyOptions extends ProxyOptions {
  /** Default: `console`. */
  logger?: Logger
}

/** A TCP pass-through with a port for each backend. It touches only plugin messages on intercepted channels. */
export class InlineProxy implements ProxyServer {
  /** @internal */
  readonly router: Router
  /** @internal */
  readonly edge: ProxyEdge
  readonly #options: InlineProxyOptions
  readonly #routes = new Map<string, Route>()

  constructor(options: InlineProxyOptions) {
    const logger = options.logger ?? console
    this.#options = options
    this.router = new Router(logger, (envelope, backends) => this.#route(envelope, [...backends] as Endpoint[]))
    this.edge = new ProxyEdge(this.router, logger)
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
    this.router.channels.add(channel)
    this.edge.registerChannels()
    return () => {
      this.#routes.delete(channel)
      this.router.channels.delete(channel)
    }
  }

  /** Stops accepting, waits up to `drainMs` for players to leave, then ends the connections that are left. */
  async close({ drainMs = 0 }: { drainMs?: number } = {}): Promise<void> {
    await this.edge.close(drainMs)
    this.router.close()
  }

  #route(envelope: Envelope, endpoints: Endpoint[]): Delivery[] {
    const outcomes = this.#routes.get(envelope.channel)?.(envelope, endpoints) ?? []
    return endpoints.flatMap((to, index) => (outcomes[index] ? { to, outcome: outcomes[index] } : []))
  }
}
