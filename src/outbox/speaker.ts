import type { Logger } from '../base/logger.ts'
import { MessageBus } from '../bus/message-bus.ts'
import type { Member, Subscription } from '../bus/transport.ts'
import type { Message } from '../message/message.ts'
import { EVERYONE, OUTBOX_ORIGIN, REQUEST, ROLL_CALL } from '../message/reserved.ts'
import { type Envelope, labelled, type Receiver } from '../relay/envelope.ts'
import type { Router } from '../relay/router.ts'

/** The member called `database`, for one turn as the reader: an ordinary tracked bus on each of the router's channels. */
export class Speaker implements Receiver {
  readonly kind = 'outbox'
  readonly name = OUTBOX_ORIGIN
  readonly #router: Router
  readonly #logger: Logger
  readonly #buses = new Map<string, MessageBus>()
  readonly #members = new Map<string, Member>()

  constructor(router: Router, logger: Logger) {
    this.#router = router
    this.#logger = logger
    router.receivers.add(this)
  }

  /** Follows the router's channels. */
  syncChannels(): void {
    for (const channel of this.#router.channels) {
      if (this.#buses.has(channel)) continue
      const transport = { open: (member: Member) => this.#open(member) }
      const bus = new MessageBus(transport, channel, OUTBOX_ORIGIN, { logger: this.#logger, track: true })
      this.#buses.set(channel, bus)
      bus.register().catch(() => {})
    }
    for (const [channel, bus] of this.#buses) {
      if (!this.#router.channels.has(channel) && this.#buses.delete(channel)) void bus.unregister()
    }
  }

  publish(channel: string, message: Message): void {
    if (!this.#buses.has(channel)) this.syncChannels()
    this.#buses.get(channel)?.attempt(message)
  }

  /** It hears only what it must answer, so that `requestAll` does not wait for it. */
  deliver({ channel, label }: Envelope): undefined {
    const type = label?.message.type
    const to = label?.addressed?.to
    if (!label || !(type === ROLL_CALL || (type === REQUEST && (to === EVERYONE || to === OUTBOX_ORIGIN)))) return
    // Without its trailer, since it has no use for tracking others. Later, since the answer is routed too.
    const data = label.message.encode()
    setImmediate(() => this.#members.get(channel)?.receive(data))
  }

  close(): void {
    this.#router.receivers.delete(this)
    for (const bus of this.#buses.values()) void bus.unregister()
  }

  #open(member: Member): Subscription {
    this.#members.set(member.channel, member)
    return {
      confirmed: Promise.resolve(),
      connected: true,
      // A reader that froze overlaps its successor for a moment, and that is no mistake of the operator's.
      sharesId: true,
      send: (data) => {
        this.#router.route(labelled(member.channel, data, this))
        return true
      },
      close: async () => void this.#members.delete(member.channel),
    }
  }
}
