import { randomBytes } from 'node:crypto'
import { encodedSize, Message, writeMessage } from '../message/message.ts'
import { GOODBYE, HEARTBEAT, REPLY } from '../message/reserved.ts'
import { readTrailer, TRAILER_BYTES, writeTrailer } from '../message/trailer.ts'
import { Tracker, type TrackerEvents } from './tracker.ts'

/** At most 22 a second from 100 members, and soon enough for a loss to show within ten seconds. */
const HEARTBEAT_MS = { min: 4600, spread: 400 }
const CHECK_MS = 500

/** One registration of a tracked bus: it numbers what goes out, sends heartbeats, and follows what comes in. */
export class Tracking {
  readonly #instance = randomBytes(8).toString('hex')
  readonly #serverId: string
  readonly #send: (data: Uint8Array) => void
  readonly #tracker: Tracker
  readonly #timers: NodeJS.Timeout[]
  #sequence = 0

  constructor(serverId: string, send: (data: Uint8Array) => void, events: TrackerEvents) {
    this.#serverId = serverId
    this.#send = send
    this.#tracker = new Tracker(serverId, performance.now(), events)
    this.#timers = [
      setInterval(() => this.#tracker.check(performance.now()), CHECK_MS).unref(),
      setInterval(() => this.heartbeat(), HEARTBEAT_MS.min + Math.random() * HEARTBEAT_MS.spread).unref(),
    ]
  }

  /** The number is spent even if nothing can carry the message, so that receivers learn of the loss. */
  encode(message: Message, size: number): Uint8Array {
    // A publish-only service gets replies and nothing else, and must not take the rest for lost.
    if (message.type === REPLY || message.origin !== this.#serverId) return writeMessage(message, size)
    this.#sequence++
    return this.#withTrailer(message, size)
  }

  /** False for a message that was handled before. */
  accept({ type, origin }: Message, data: Uint8Array): boolean {
    const trailer = readTrailer(data)
    if (!trailer || trailer.instance === this.#instance) return true
    return this.#tracker.hear(type, origin, trailer, performance.now())
  }

  members(): string[] {
    return this.#tracker.members()
  }

  heartbeat(): void {
    this.#announce(HEARTBEAT)
  }

  stop(): void {
    for (const timer of this.#timers) clearInterval(timer)
    this.#announce(GOODBYE)
  }

  #announce(type: string): void {
    const message = new Message(type, this.#serverId)
    this.#send(this.#withTrailer(message, encodedSize(message)))
  }

  #withTrailer(message: Message, size: number): Uint8Array {
    const data = writeMessage(message, size + TRAILER_BYTES)
    writeTrailer(data, { instance: this.#instance, sequence: this.#sequence })
    return data
  }
}
