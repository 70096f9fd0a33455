import type { Logger } from '../base/logger.ts'
import { within } from '../base/timing.ts'
import type { Subscription, Transport } from '../bus/transport.ts'
import { MAX_MESSAGE_BYTES, Message } from '../message/message.ts'
import { GAP, ROLL_CALL } from '../message/reserved.ts'
import { type Endpoint, type Envelope, labelled, type Outcome } from '../relay/envelope.ts'
import type { Router } from '../relay/router.ts'
import { Presence } from './presence.ts'

/** An empty origin is no member's own, so none of them ignores it. */
const GAP_NOTICE = new Message(GAP, '').encode()
/** So that this relay's roster has the other relays' members at once. */
const ROLL_CALL_NOTICE = new Message(ROLL_CALL, '').encode()
const RELAY = { name: 'relay', kind: 'relay' } as const
const START_MS = 2000

/**
 * A broker as one endpoint of a relay. What comes from it never goes back to it, so there are no loops. Every failed
 * send is followed by a gap notice: from here after an outage, and from `BrokerMember` while the connection is up.
 */
export class Bridge implements Endpoint {
  readonly kind = 'broker'
  readonly name = 'broker'
  readonly presence: Presence
  readonly #transport: Transport
  readonly #router: Router
  readonly #logger: Logger
  readonly #subscriptions = new Map<string, Subscription>()
  #starting = false

  constructor(transport: Transport, router: Router, servers: () => string[], logger: Logger) {
    this.#transport = transport
    this.#router = router
    this.#logger = logger
    this.presence = new Presence(transport, servers, logger)
    router.receivers.add(this)
  }

  get connected(): boolean {
    return [...this.#subscriptions.values()].every(({ connected }) => connected)
  }

  /** For a relay that has no members yet: waits briefly for the broker, so that the first ones miss nothing. */
  async start(): Promise<void> {
    this.#starting = true
    this.syncChannels()
    const confirmations = [...this.#subscriptions.values()].map(({ confirmed }) => confirmed)
    await within(START_MS, 'Subscribing', Promise.all(confirmations)).catch(() => {})
    this.#starting = false
  }

  /** Follows the router's channels. */
  syncChannels(): void {
    for (const channel of this.#router.channels) {
      if (!this.#subscriptions.has(channel)) this.#subscriptions.set(channel, this.#open(channel))
    }
    for (const [channel, subscription] of this.#subscriptions) {
      if (this.#router.channels.has(channel)) continue
      this.#subscriptions.delete(channel)
      void subscription.close()
    }
  }

  /** For a loss that the relay which had it may no longer be there to tell of. */
  announceGap(): void {
    for (const channel of this.#subscriptions.keys()) this.#router.route(labelled(channel, GAP_NOTICE, RELAY))
  }

  deliver({ channel, data, sender }: Envelope): Outcome {
    return this.#subscriptions.get(channel)?.send(data, sender) ? 'sent' : 'broker-down'
  }

  async close(): Promise<void> {
    this.#router.receivers.delete(this)
    await Promise.all([this.presence, ...this.#subscriptions.values()].map((each) => each.close()))
  }

  #open(channel: string): Subscription {
    return this.#transport.open({
      channel,
      serverId: '',
      outlastsRefusals: true,
      logger: this.#logger,
      receive: (data, sender = this.name) => {
        const envelope = labelled(channel, data, this, sender)
        if (data.length > MAX_MESSAGE_BYTES) this.#router.settle(envelope, this, 'malformed')
        else this.#router.route(envelope)
      },
      // Members on both sides of the broker may have missed something, so the notice goes both ways.
      connected: () => {
        if (!this.#starting) this.#router.route(labelled(channel, GAP_NOTICE, RELAY))
        this.#subscriptions.get(channel)?.send(ROLL_CALL_NOTICE)
      },
    })
  }
}
