import { randomUUID } from 'node:crypto'
import type { Message } from '../../message/message.ts'
import { OUTBOX_ORIGIN } from '../../message/reserved.ts'
import type { Channel } from '../../relay/channel.ts'
import { enveloped, type Source } from '../../relay/envelope.ts'
import type { Relay } from '../../relay/relay.ts'
import type { Session, Traits } from '../../relay/session.ts'

const TRAITS: Traits = { track: true, publishOnly: true, shared: true, leaving: false }

/** The member called `database`, on each of the relay's channels, for one turn as the reader. */
export class Speaker implements Source {
  readonly kind = 'outbox'
  readonly name = OUTBOX_ORIGIN
  readonly #relay: Relay
  readonly #id = randomUUID()
  readonly #sessions = new WeakMap<Channel, Session>()

  constructor(relay: Relay) {
    this.#relay = relay
  }

  /** Joins the channels that are new. */
  syncChannels(): void {
    for (const channel of this.#relay.channels.values())
      if (!this.#sessions.has(channel)) this.#sessions.set(channel, channel.join('outbox', this.name, this.#id, TRAITS))
  }

  publish(name: string, message: Message): void {
    const channel = this.#relay.channels.get(name) as Channel
    if (!this.#sessions.has(channel)) this.syncChannels()
    channel.publish(enveloped(name, message, this, this.#sessions.get(channel)))
  }

  close(): void {
    for (const channel of this.#relay.channels.values()) {
      const session = this.#sessions.get(channel)
      if (session) channel.leave(session, 'goodbye')
    }
  }
}
