import { type Logger, log } from '../base/logger.ts'
import { deferred } from '../base/timing.ts'
import { encodedSize, MAX_MESSAGE_BYTES, Message, tooLarge, writeMessage } from '../message/message.ts'
import { innerType } from '../message/reserved.ts'
import { TRAILER_RESERVE } from '../message/trailer.ts'
import type { Attempt } from './requests.ts'
import { Tracking } from './tracking.ts'
import type { Gap, Subscription, Transport } from './transport.ts'

export interface Registrant {
  channel: string
  serverId: string
  logger: Logger
  track: boolean
  /** Another member's message, decoded and not handled before. */
  message(message: Message): void
  gap(gap: Gap): void
  ready(): void
}

/** A bus's time on its transport, from `register()` to `unregister()`: bytes on one side, messages on the other. */
export class Registration {
  readonly #bus: Registrant
  readonly #subscription: Subscription
  readonly #tracking: Tracking | undefined
  readonly #confirmed = deferred()
  #closed = false
  #wasConnected = false

  constructor(transport: Transport, bus: Registrant) {
    const { channel, serverId, logger } = bus
    this.#bus = bus
    this.#subscription = transport.open({
      channel,
      serverId,
      logger,
      receive: (data) => this.#receive(data),
      connected: () => this.#onConnected(),
    })
    this.#subscription.confirmed.then(this.#confirmed.resolve, this.#confirmed.reject)
    if (!bus.track) return
    this.#tracking = new Tracking(serverId, (data) => this.#write(data), {
      gap: bus.gap,
      duplicate: (id) => {
        log(
          logger,
          'warn',
          `Two live members share the server id ${id} on ${channel}, and ignore each other. Give each its own`,
        )
      },
    })
  }

  get confirmed(): Promise<void> {
    return this.#confirmed.promise
  }

  get connected(): boolean {
    return this.#subscription.connected
  }

  /** Separate from the constructor, because a `ready` listener may publish at once. */
  start(): void {
    if (this.connected) this.#onConnected()
  }

  members(): string[] {
    return this.#tracking?.members() ?? []
  }

  send(message: Message): Attempt {
    const size = encodedSize(message)
    const limit = MAX_MESSAGE_BYTES - (this.#tracking ? TRAILER_RESERVE : 0)
    const refusal = size > limit ? tooLarge(size, limit) : this.#subscription.refusal?.(message)
    if (refusal) {
      log(this.#bus.logger, 'warn', `Failed to publish ${innerType(message).slice(0, 100)}. ${refusal}`)
      return 'refused'
    }
    return this.#write(this.#tracking?.encode(message, size) ?? writeMessage(message, size)) ? 'sent' : 'unsent'
  }

  /** `reason` rejects `confirmed`, if that is still waiting. */
  close(reason: unknown): Promise<void> {
    this.#closed = true
    // After a confirmation that is already on its way, so that `register(); unregister()` is no error.
    queueMicrotask(() => this.#confirmed.reject(reason))
    this.#tracking?.stop()
    return this.#subscription.close()
  }

  #write(data: Uint8Array): boolean {
    try {
      return this.#subscription.send(data)
    } catch (error) {
      log(this.#bus.logger, 'warn', `Failed to publish on ${this.#bus.channel}`, error)
      return false
    }
  }

  #receive(data: Uint8Array): void {
    if (this.#closed) return
    const message = Message.decode(data)
    if (!message) log(this.#bus.logger, 'warn', `Discarded a malformed message on ${this.#bus.channel}`)
    else if (this.#tracking?.accept(message, data) !== false && message.origin !== this.#bus.serverId) {
      this.#bus.message(message)
    }
  }

  #onConnected(): void {
    if (this.#closed) return
    this.#tracking?.heartbeat()
    this.#bus.ready()
    if (this.#wasConnected) this.#bus.gap({ reason: 'reconnected' })
    this.#wasConnected = true
  }
}
