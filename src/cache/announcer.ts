import type { MessageBus } from '../bus/message-bus.ts'
import { Message } from '../message/message.ts'
import { GAP } from '../message/reserved.ts'

/** Past this, a key is not kept, and one `craftbus:gap` makes Node members re-read everything instead. */
const MAX_PENDING_KEYS = 10_000
/** 50 a second, which leaves a carrier's own packets room under ViaVersion's limit of 200. */
const RETRY_MS = 20
const BLOCKED_RETRY_MS = 1000

/** When each bus may next retry. All the caches on a bus share its carrier, so they share the pace. */
const nextRetry = new WeakMap<MessageBus, number>()

/** Publishes changed keys, and keeps those that nothing could carry until something can. */
export class Announcer {
  readonly #bus: MessageBus
  readonly #type: string
  readonly #pending = new Set<string>()
  /** The payload of the gap that is owed: this type after `announceAll`, or none, for everything. */
  #owedGap: string | undefined
  #timer: NodeJS.Timeout | undefined
  #closed = false

  constructor(bus: MessageBus, type: string) {
    this.#bus = bus
    this.#type = type
  }

  announce(key: string): void {
    if (this.#bus.attempt(new Message(this.#type, this.#bus.serverId, key)) !== 'unsent') this.#pending.delete(key)
    else if (this.#pending.size < MAX_PENDING_KEYS) this.#pending.add(key)
    else if (!this.#pending.has(key)) this.#owedGap = ''
    this.resume()
  }

  announceAll(): void {
    this.#owedGap ??= this.#type
    this.#sendGap()
    this.resume()
  }

  /** Retries, if there is anything to retry and a connection to take it. */
  resume(notBeforeMs = 0): void {
    if (
      this.#timer ||
      this.#closed ||
      !this.#bus.connected ||
      (this.#pending.size === 0 && this.#owedGap === undefined)
    )
      return
    const now = performance.now()
    const at = Math.max(now + notBeforeMs, nextRetry.get(this.#bus) ?? 0)
    nextRetry.set(this.#bus, at + RETRY_MS)
    this.#timer = setTimeout(() => this.#retry(), at - now).unref()
  }

  /** False if the others could not be told of every change. */
  close(): boolean {
    this.#closed = true
    clearTimeout(this.#timer)
    if (this.#pending.size > 0) this.#owedGap = ''
    this.#pending.clear()
    return this.#owedGap === undefined || (this.#bus.connected && this.#sendGap())
  }

  #sendGap(): boolean {
    const taken = this.#bus.attempt(new Message(GAP, this.#bus.serverId, this.#owedGap)) !== 'unsent'
    if (taken) this.#owedGap = undefined
    return taken
  }

  #retry(): void {
    this.#timer = undefined
    if (!this.#bus.connected) return
    const [key] = this.#pending
    let taken = true
    if (this.#owedGap !== undefined) taken = this.#sendGap()
    else if (key !== undefined) {
      taken = this.#bus.attempt(new Message(this.#type, this.#bus.serverId, key)) !== 'unsent'
      if (taken) this.#pending.delete(key)
    }
    this.resume(taken ? 0 : BLOCKED_RETRY_MS)
  }
}
