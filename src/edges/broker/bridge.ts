import type { Logger } from '../../base/logger.ts'
import { within } from '../../base/timing.ts'
import { MAX_MESSAGE_BYTES } from '../../message/message.ts'
import { isTracking } from '../../message/reserved.ts'
import type { Channel } from '../../relay/channel.ts'
import type { Outcome } from '../../relay/delivery.ts'
import { type Envelope, labelled } from '../../relay/envelope.ts'
import type { Relay } from '../../relay/relay.ts'
import type { Pipe, PipeSubscription } from '../../transports/pipe.ts'
import { type Receiver, Receivers } from '../pipes/receivers.ts'
import { BrokerEdge } from './broker-edge.ts'
import { ServerClaims } from './server-claims.ts'

const START_MS = 2000

/** A relay's connection to a broker. What comes from the broker never goes back to it, so there are no loops. */
export class Bridge implements Receiver {
  readonly kind = 'broker'
  readonly name = 'broker'
  readonly claims: ServerClaims
  readonly #pipe: Pipe
  readonly #relay: Relay
  readonly #logger: Logger
  readonly #receivers: Receivers
  readonly #channels = new Map<string, { edge: BrokerEdge; subscription: PipeSubscription }>()
  #when: 'starting' | 'later' = 'later'

  constructor(pipe: Pipe, relay: Relay, servers: () => string[], logger: Logger) {
    this.#pipe = pipe
    this.#relay = relay
    this.#logger = logger
    this.#receivers = new Receivers(relay.observers, logger).add(this)
    this.claims = new ServerClaims(pipe, servers, relay.events, logger)
  }

  get connected(): boolean {
    return [...this.#channels.values()].every(({ subscription }) => subscription.connected)
  }

  /**
   * For a relay that has no members yet: waits briefly for the broker, so that the first members miss nothing.
   * `complete` is what the last relay's `stop` returned.
   */
  async start(complete: readonly string[] = []): Promise<void> {
    this.#when = 'starting'
    this.syncChannels(complete)
    const confirmations = [...this.#channels.values()].map(({ subscription }) => subscription.confirmed)
    await within(START_MS, 'Subscribing', Promise.all(confirmations)).catch(() => {})
    this.#when = 'later'
  }

  /** Call it whenever the relay's channels have changed. */
  syncChannels(complete: readonly string[] = []): void {
    for (const [name, channel] of this.#relay.channels)
      if (!this.#channels.has(name)) this.#open(channel, !complete.includes(name))
    for (const [name, { edge, subscription }] of this.#channels) {
      if (this.#relay.channels.has(name)) continue
      edge.stop()
      this.#channels.delete(name)
      void subscription.close()
    }
  }

  tracks(): boolean {
    return true
  }

  deliver({ channel, data, sender, label }: Envelope): Outcome {
    const { edge, subscription } = this.#channels.get(channel) ?? {}
    if (subscription?.send(data, { sender })) return 'sent'
    if (edge && !isTracking(label?.message.type ?? '')) edge.owesGap = true
    return 'broker-down'
  }

  /** For a relay that is stopping. Returns the channels on which the broker was given every message. */
  stop(): string[] {
    for (const { edge } of this.#channels.values()) edge.stop()
    return [...this.#channels].filter(([, { edge }]) => !edge.owesGap).map(([name]) => name)
  }

  /** For a broker that a reload has removed or replaced. */
  detach(): void {
    for (const { edge } of this.#channels.values()) edge.close()
  }

  async close(): Promise<void> {
    const subscriptions = [...this.#channels.values()].map(({ subscription }) => subscription)
    this.#channels.clear()
    this.#receivers.log.close()
    await Promise.all([this.claims, ...subscriptions].map((each) => each.close()))
  }

  #open(channel: Channel, owesGap: boolean): void {
    const { name } = channel
    // A relay that has saved its state has no channels, and must take in nothing more.
    const edgeNow = (): BrokerEdge | undefined => this.#relay.channels.get(name) && this.#channels.get(name)?.edge
    const subscription = this.#pipe.open({
      channel: name,
      serverId: '',
      outlastsRefusals: true,
      logger: this.#logger,
      receive: (data, sender = this.name) => {
        const envelope = labelled(name, data, this, sender)
        if (data.length > MAX_MESSAGE_BYTES) this.#receivers.settle(envelope, this, 'malformed')
        else edgeNow()?.receive(envelope)
      },
      connected: () => edgeNow()?.up(this.#when),
      disconnected: () => edgeNow()?.lost(),
    })
    this.#channels.set(name, { edge: new BrokerEdge(channel, this.#receivers, owesGap), subscription })
  }
}
