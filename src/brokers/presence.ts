import { asBuffer } from '../base/bytes.ts'
import { type Logger, log } from '../base/logger.ts'
import { clip } from '../base/text.ts'
import type { Subscription, Transport } from '../bus/transport.ts'

/** No channel can be called this, as it has no namespace. */
const SUBJECT = 'relays'
const ANNOUNCE_MS = 5000
const FORGET_MS = 3 * ANNOUNCE_MS

/** Relays tell each other their servers' names, to catch two that claim one. */
export class Presence {
  readonly subscription: Subscription
  readonly #servers: () => string[]
  readonly #logger: Logger
  readonly #timer: NodeJS.Timeout
  /** Our names that another relay has claimed, and when it last did. */
  readonly #claimed = new Map<string, number>()

  constructor(transport: Transport, servers: () => string[], logger: Logger) {
    this.#servers = servers
    this.#logger = logger
    this.subscription = transport.open({
      channel: SUBJECT,
      serverId: '',
      outlastsRefusals: true,
      logger,
      receive: (data) => this.#hear(data),
      connected: () => this.#announce(),
    })
    this.#timer = setInterval(() => this.#announce(), ANNOUNCE_MS).unref()
  }

  conflicts(): string[] {
    for (const [name, at] of this.#claimed) if (performance.now() - at > FORGET_MS) this.#claimed.delete(name)
    return this.#servers().filter((name) => this.#claimed.has(name))
  }

  close(): Promise<void> {
    clearInterval(this.#timer)
    return this.subscription.close()
  }

  #announce(): void {
    this.subscription.send(Buffer.from(JSON.stringify({ servers: this.#servers() })))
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
    for (const name of shared) this.#claimed.set(name, performance.now())
    const fresh = shared.filter((name) => !known.includes(name))
    if (fresh.length === 0) return
    const fix = 'A backend behind two relays gets every message twice. Give each backend one relay, and its own name'
    log(this.#logger, 'error', `Another relay on the broker also claims ${clip(fresh.join(', '), 200)}. ${fix}`)
    this.#announce()
  }
}
