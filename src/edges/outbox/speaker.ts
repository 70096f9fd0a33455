import type { Message } from '../../message/message.ts'
import { OUTBOX_ORIGIN } from '../../message/reserved.ts'
import { labelOf, type Source } from '../../relay/envelope.ts'
import type { Hub } from '../../relay/hub.ts'
import type { Hubs } from '../../relay/hubs.ts'
import type { Session } from '../../relay/session.ts'

/** The member called `database`, on each of the relay's channels, for one turn as the reader. */
export class Speaker implements Source {
  readonly kind = 'outbox'
  readonly name = OUTBOX_ORIGIN
  readonly #hubs: Hubs
  readonly #sessions = new Map<Hub, Session>()

  constructor(hubs: Hubs) {
    this.#hubs = hubs
  }

  /** Follows the relay's channels. */
  syncChannels(): void {
    const hubs = this.#hubs.all()
    for (const hub of hubs) if (!this.#sessions.has(hub)) this.#sessions.set(hub, hub.attach(OUTBOX_ORIGIN))
    for (const hub of this.#sessions.keys()) if (!hubs.includes(hub)) this.#sessions.delete(hub)
  }

  publish(channel: string, message: Message): void {
    const hub = this.#hubs.get(channel) as Hub
    if (!this.#sessions.has(hub)) this.syncChannels()
    const session = this.#sessions.get(hub)
    this.#hubs.router.route({
      channel,
      data: message.encode(),
      from: this,
      sender: this.name,
      label: labelOf(message),
      session,
    })
  }

  close(): void {
    for (const [hub, session] of this.#sessions) hub.sessions.remove(session)
  }
}
