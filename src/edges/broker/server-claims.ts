import { asBuffer, inParts } from '../../base/bytes.ts'
import { type Logger, log } from '../../base/logger.ts'
import { clip } from '../../base/text.ts'
import { every } from '../../base/timing.ts'
import type { EventLog } from '../../relay/event-log.ts'
import { PRESENCE_CHANNEL } from '../../transports/brokers/broker-client.ts'
import type { Pipe, PipeSubscription } from '../../transports/pipe.ts'

const ANNOUNCE_MS = 5000
const FORGET_MS = 3 * ANNOUNCE_MS
/** Of names in one message, so that even a NATS server with a tiny `max_payload` carries it. */
const MAX_NAME_BYTES = 400

/** Relays tell each other their servers' names, to catch two that claim one. */
export class ServerClaims {
  readonly #subscription: PipeSubscription
  readonly #servers: () => string[]
  readonly #logger: Logger
  readonly #timer: NodeJS.Timeout
  readonly #events: EventLog

  constructor(pipe: Pipe, servers: () => string[], events: EventLog, logger: Logger) {
    this.#events = events
    this.#servers = servers
    this.#logger = logger
    this.#subscription = pipe.open({
      channel: PRESENCE_CHANNEL,
      serverId: '',
      outlastsRefusals: true,
      logger,
      receive: (data) => this.#hear(data),
      connected: () => this.#announce(),
    })
    this.#timer = every(ANNOUNCE_MS, logger, 'Announcing the servers', () => this.#announce())
  }

  conflicts(): string[] {
    const since = performance.now() - FORGET_MS
    return this.#servers().filter((name) => (this.#events.find('server-claimed', name)?.at ?? -Infinity) > since)
  }

  close(): Promise<void> {
    clearInterval(this.#timer)
    return this.#subscription.close()
  }

  #announce(): void {
    // A relay judges each name that it hears by itself, so the parts need no joining.
    for (const servers of inParts(this.#servers(), MAX_NAME_BYTES))
      this.#subscription.send(Buffer.from(JSON.stringify({ servers })))
  }

  #hear(data: Uint8Array): void {
    let theirs: Set<unknown>
    try {
      theirs = new Set(JSON.parse(asBuffer(data).toString()).servers)
    } catch {
      return
    }
    const known = this.conflicts()
    const shared = this.#servers().filter((name) => theirs.has(name))
    for (const name of shared) this.#events.add('server-claimed', name, { name }, 'named')
    const fresh = shared.filter((name) => !known.includes(name))
    if (fresh.length === 0) return
    const fix = 'A backend behind two relays gets every message twice. Give each backend one relay, and its own name'
    log(this.#logger, 'error', `Another relay on the broker also claims ${clip(fresh.join(', '), 200)}. ${fix}`)
    this.#announce()
  }
}
