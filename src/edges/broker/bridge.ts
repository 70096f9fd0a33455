import type { Logger } from '../../base/logger.ts'
import { within } from '../../base/timing.ts'
import { MAX_MESSAGE_BYTES } from '../../message/message.ts'
import { type Envelope, labelled, type Outcome, type Receiver } from '../../relay/envelope.ts'
import type { Hub } from '../../relay/hub.ts'
import type { Hubs } from '../../relay/hubs.ts'
import type { Pipe, PipeSubscription } from '../../transports/pipe.ts'
import { Presence } from './presence.ts'

const START_MS = 2000

/** A broker as one receiver of a relay. What comes from it never goes back to it, so there are no loops. */
export class Bridge implements Receiver {
  readonly kind = 'broker'
  readonly name = 'broker'
  readonly presence: Presence
  readonly #pipe: Pipe
  readonly #hubs: Hubs
  readonly #logger: Logger
  readonly #subscriptions = new Map<string, PipeSubscription>()
  #when: 'starting' | 'later' = 'later'

  constructor(pipe: Pipe, hubs: Hubs, servers: () => string[], logger: Logger) {
    this.#pipe = pipe
    this.#hubs = hubs
    this.#logger = logger
    this.presence = new Presence(pipe, servers, logger)
    hubs.router.receivers.add(this)
  }

  get connected(): boolean {
    return [...this.#subscriptions.values()].every(({ connected }) => connected)
  }

  /** For a relay that has no members yet: waits briefly for the broker, so that the first ones miss nothing. */
  async start(): Promise<void> {
    this.#when = 'starting'
    this.syncChannels()
    const confirmations = [...this.#subscriptions.values()].map(({ confirmed }) => confirmed)
    await within(START_MS, 'Subscribing', Promise.all(confirmations)).catch(() => {})
    this.#when = 'later'
  }

  /** Follows the relay's channels. */
  syncChannels(): void {
    for (const hub of this.#hubs.all()) {
      if (!this.#subscriptions.has(hub.channel)) this.#subscriptions.set(hub.channel, this.#open(hub))
    }
    for (const [channel, subscription] of this.#subscriptions) {
      if (this.#hubs.get(channel)) continue
      this.#subscriptions.delete(channel)
      void subscription.close()
    }
  }

  tracks(): boolean {
    return true
  }

  deliver({ channel, data, sender }: Envelope): Outcome {
    return this.#subscriptions.get(channel)?.send(data, { sender }) ? 'sent' : 'broker-down'
  }

  async close(): Promise<void> {
    this.#hubs.router.receivers.delete(this)
    await Promise.all([this.presence, ...this.#subscriptions.values()].map((each) => each.close()))
  }

  #open(hub: Hub): PipeSubscription {
    const { channel } = hub
    const { router } = this.#hubs
    hub.brokerDown('not-yet')
    return this.#pipe.open({
      channel,
      serverId: '',
      outlastsRefusals: true,
      logger: this.#logger,
      receive: (data, sender = this.name) => {
        const envelope = labelled(channel, data, this, sender)
        if (data.length > MAX_MESSAGE_BYTES) router.settle(envelope, this, 'malformed')
        else router.route(envelope)
      },
      connected: () => hub.brokerUp(this, this.#when),
      disconnected: () => hub.brokerDown('lost'),
    })
  }
}
