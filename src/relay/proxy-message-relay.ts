import { type Logger, QuietLog } from '../base/logger.ts'
import { requireChannel } from '../message/channel.ts'
import type { Endpoint, Envelope, Outcome, ProxyServer } from './proxy-server.ts'

/** Fans one channel's messages out, unread, to every endpoint but the one that they came from. */
export class ProxyMessageRelay {
  readonly channel: string
  readonly #proxy: ProxyServer
  readonly #log: QuietLog
  #release: (() => void) | undefined

  constructor(proxy: ProxyServer, logger: Logger, channel: string) {
    this.channel = requireChannel(typeof channel === 'string' ? channel.toLowerCase() : channel)
    this.#proxy = proxy
    this.#log = new QuietLog(logger)
  }

  register(): void {
    this.#release ??= this.#proxy.intercept(this.channel, (envelope, endpoints) => this.#route(envelope, endpoints))
  }

  unregister(): void {
    this.#release?.()
    this.#release = undefined
    this.#log.close()
  }

  #route(envelope: Envelope, endpoints: readonly Endpoint[]): (Outcome | undefined)[] {
    if (envelope.from === 'client') return []
    return endpoints.map((endpoint) => (endpoint === envelope.from ? undefined : this.#deliver(envelope, endpoint)))
  }

  #deliver(envelope: Envelope, endpoint: Endpoint): Outcome {
    try {
      return endpoint.deliver(envelope)
    } catch (error) {
      this.#log.warn(endpoint.name, `Failed to relay a message to ${endpoint.name}`, error)
      return 'failed'
    }
  }
}
