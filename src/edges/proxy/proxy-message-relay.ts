import { type Logger, QuietLog } from '../../base/logger.ts'
import { requireChannel } from '../../message/channel.ts'
import type { Outcome } from '../../relay/delivery.ts'
import type { Envelope, Source } from '../../relay/envelope.ts'
import { offer } from '../pipes/receivers.ts'

/** A backend, as a relay in the user's own program sees it. */
export interface Endpoint extends Source {
  deliver(envelope: Envelope): Outcome
}

/** One outcome for each of the endpoints, in order, with none for the sender. */
export type Route = (envelope: Envelope, endpoints: readonly Endpoint[]) => readonly (Outcome | undefined)[]

/** What a relay needs of the thing that holds the connections. */
export interface ProxyServer {
  /** Consumes every message on `channel` and hands it to `route`, until the returned function is called. */
  intercept(channel: string, route: Route): () => void
}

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
    this.#release ??= this.#proxy.intercept(this.channel, (envelope, endpoints) =>
      envelope.from === 'client' ? [] : endpoints.map((endpoint) => offer(envelope, endpoint, this.#log)),
    )
  }

  unregister(): void {
    this.#release?.()
    this.#release = undefined
    this.#log.close()
  }
}
