import type { Logger } from '../../base/logger.ts'
import type { Envelope } from '../../relay/envelope.ts'
import type { Relay } from '../../relay/relay.ts'
import { PipeEdge } from './pipe-edge.ts'
import { Receivers } from './receivers.ts'

/** What backends need of the relay that they are behind. */
export interface BackendRouter {
  readonly channels: ReadonlySet<string>
  readonly receivers: Receivers
  /** Takes a message that a backend has sent. */
  route(envelope: Envelope): void
}

/** The backends' edge of each of a relay's channels. */
export class Backends implements BackendRouter {
  readonly channels = new Set<string>()
  readonly receivers: Receivers
  readonly #relay: Relay
  readonly #edges = new Map<string, PipeEdge>()

  constructor(relay: Relay, logger: Logger) {
    this.receivers = new Receivers(relay.observers, logger)
    this.#relay = relay
  }

  /** Players' connections carry only the channels that the config names, since each must be registered and hidden. */
  carry(names: readonly string[]): void {
    for (const [name, edge] of this.#edges) {
      if (names.includes(name)) continue
      edge.close()
      this.channels.delete(name)
      this.#edges.delete(name)
    }
    for (const [name, channel] of this.#relay.channels) {
      if (!names.includes(name) || this.channels.has(name)) continue
      this.#edges.set(name, new PipeEdge(channel, 'backend', this.receivers))
      this.channels.add(name)
    }
  }

  route(envelope: Envelope): void {
    this.#edges.get(envelope.channel)?.receive(envelope)
  }

  /** For a relay that is stopping. Its tracked backends may go on saving changes, with no way to announce them. */
  stop(): void {
    for (const channel of this.#relay.channels.values())
      if ([...channel.sessions.all()].some(({ via, traits }) => via === 'backend' && traits.track))
        channel.gap({ reason: 'silent' })
    this.receivers.log.close()
  }
}
