import type { MessageBus } from '../bus/message-bus.ts'
import type { Attempt } from '../bus/transport.ts'
import { Message } from '../message/message.ts'
import { GAP } from '../message/reserved.ts'

/** Past this, a key is not kept, and one `craftbus:gap` makes the other members re-read all of this type instead. */
const MAX_PENDING_KEYS = 10_000
const BLOCKED_RETRY_MS = 1000

/** Tells of changed keys, on this bus and beyond it, and keeps those that nothing could carry until something can. */
export class Announcer {
  readonly #bus: MessageBus
  readonly #type: string
  readonly #pending = new Set<string>()
  #owesGap = false
  #timer: NodeJS.Timeout | undefined
  #closed = false
  /** Of the last save that is waiting to start. */
  #lastTurn: Promise<void> | undefined

  constructor(bus: MessageBus, type: string) {
    this.#bus = bus
    this.#type = type
  }

  /** Runs a save once the relay knows of it, and announces its key however it ends. Saves start in the order given. */
  async around<Result>(key: string, save: () => Result | PromiseLike<Result>): Promise<Result> {
    const write = this.#bus.beginWrite(this.#message(key))
    if (write.told || this.#lastTurn) {
      const turn = Promise.all([this.#lastTurn, write.told]).then(() => {})
      this.#lastTurn = turn
      await turn
      if (this.#lastTurn === turn) this.#lastTurn = undefined
    }
    try {
      return await save()
    } finally {
      this.#sent(key, write.announce())
    }
  }

  announce(key: string): void {
    this.#sent(key, this.#bus.attempt(this.#message(key), 'handled'))
  }

  announceAll(): void {
    this.#bus.watchers.doubt(this.#type)
    this.#owesGap = true
    this.#sendGap()
    this.resume()
  }

  /** Retries, if there is anything to retry and a connection to take it. */
  resume(notBeforeMs = 0): void {
    if (this.#timer || this.#closed || !this.#bus.connected || (this.#pending.size === 0 && !this.#owesGap)) return
    const [now, pace] = [performance.now(), this.#bus.retryPace]
    this.#timer = setTimeout(() => this.#retry(), Math.max(notBeforeMs, pace?.waitMs(now) ?? 0)).unref()
    // Taking the turn now makes the caches of one bus alternate.
    pace?.spend(1, now)
  }

  /** False if the others could not be told of every change. */
  close(): boolean {
    this.#closed = true
    clearTimeout(this.#timer)
    if (this.#pending.size > 0) this.#owesGap = true
    this.#pending.clear()
    return !this.#owesGap || (this.#bus.connected && this.#sendGap())
  }

  #message(key: string): Message {
    return new Message(this.#type, this.#bus.serverId, key)
  }

  #sent(key: string, attempt: Attempt): void {
    this.#bus.watchers.changed(this.#type, key)
    if (attempt !== 'unsent') this.#pending.delete(key)
    else if (this.#pending.size < MAX_PENDING_KEYS) this.#pending.add(key)
    else if (!this.#pending.has(key)) this.#owesGap = true
    this.resume()
  }

  #sendGap(): boolean {
    const taken = this.#bus.attempt(new Message(GAP, this.#bus.serverId, this.#type), 'handled') !== 'unsent'
    if (taken) this.#owesGap = false
    return taken
  }

  #retry(): void {
    this.#timer = undefined
    if (!this.#bus.connected) return
    let taken = this.#sendNext()
    while (taken && this.#pending.size > 0 && !this.#bus.retryPace) taken = this.#sendNext()
    this.resume(taken ? 0 : BLOCKED_RETRY_MS)
  }

  #sendNext(): boolean {
    if (this.#owesGap) return this.#sendGap()
    const [key] = this.#pending
    if (key === undefined) return true
    return this.#bus.attempt(this.#message(key), 'handled') !== 'unsent' && this.#pending.delete(key)
  }
}
