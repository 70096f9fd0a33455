import { asBuffer } from '../base/bytes.ts'
import { type Logger, log } from '../base/logger.ts'
import { clip } from '../base/text.ts'
import { deferred, every } from '../base/timing.ts'
import { Decoder, type Receive } from '../message/decoder.ts'
import { encodedSize, MAX_MESSAGE_BYTES, type Message, tooLarge, writeMessage } from '../message/message.ts'
import { innerType, ROLL_CALL } from '../message/reserved.ts'
import { readTrailer, TRAILER_RESERVE, type Trailer } from '../message/trailer.ts'
import { Numbering } from './numbering.ts'
import { Tracker, type TrackerEvents } from './tracker.ts'
import type { Subscription, Transport } from './transport.ts'

/** What became of a message: only `unsent` is worth another try. */
export type Attempt = 'sent' | 'unsent' | 'refused'

export interface Registrant extends Omit<TrackerEvents, 'duplicate'> {
  channel: string
  serverId: string
  logger: Logger
  track: boolean
  requestTypes(): string[]
  /** Another member's message, decoded and not handled before. */
  message(message: Message): void
  ready(): void
}

/** At most 22 a second from 100 members, and soon enough for a loss to show within ten seconds. */
const HEARTBEAT_MS = { min: 4600, spread: 400 }
const CHECK_MS = 500
const ROLL_CALL_PAUSE_MS = 1000

/** A bus's time on its transport, from `register()` to `unregister()`: bytes on one side, messages on the other. */
export class Registration {
  readonly subscription: Subscription
  readonly #bus: Registrant
  readonly #numbering: Numbering | undefined
  readonly #tracker: Tracker | undefined
  readonly #decoder = new Decoder()
  readonly #timers: NodeJS.Timeout[] = []
  readonly #confirmed = deferred()
  #state: 'connecting' | 'has-connected' | 'closed' = 'connecting'
  #lastRollCall = -Infinity

  constructor(transport: Transport, bus: Registrant) {
    const { channel, serverId, logger, track } = bus
    this.#bus = bus
    const receive: Receive = (data) => {
      const bytes = ArrayBuffer.isView(data) ? asBuffer(data) : Buffer.alloc(0)
      this.#receive(bytes, 0, bytes.length)
    }
    receive.inFrame = (frame, start, end, words) => this.#receive(frame, start, end, words)
    this.subscription = transport.open({
      channel,
      serverId,
      logger,
      receive,
      connected: () => this.#onConnected(),
      disconnected: () => this.#tracker?.loseRoster(performance.now()),
      requestTypes: bus.requestTypes,
      roster: track ? (update) => this.#tracker?.hearRoster(update, performance.now()) : undefined,
    })
    this.subscription.confirmed.then(this.#confirmed.resolve, this.#confirmed.reject)
    if (!track) return
    this.#numbering = new Numbering(serverId)
    const self = { serverId, instance: this.#numbering.instance, sharesId: () => this.subscription.sharesId === true }
    const duplicate = (id: string): void =>
      log(
        logger,
        'warn',
        `Two live members share the server id ${id} on ${channel}, and ignore each other. Give each its own`,
      )
    this.#tracker = new Tracker(self, performance.now(), { ...bus, duplicate })
    this.#timers = [
      every(CHECK_MS, logger, 'Checking for gaps', () => this.#tracker?.check(performance.now())),
      every(HEARTBEAT_MS.min + Math.random() * HEARTBEAT_MS.spread, logger, 'A heartbeat', () => this.#heartbeat()),
    ]
  }

  get confirmed(): Promise<void> {
    return this.#confirmed.promise
  }

  /** Separate from the constructor, because a `ready` listener may publish at once. */
  start(): void {
    if (this.subscription.connected) this.#onConnected()
  }

  members(): string[] {
    return this.#tracker?.members() ?? []
  }

  send(message: Message): Attempt {
    const size = encodedSize(message)
    const limit = MAX_MESSAGE_BYTES - (this.#numbering ? TRAILER_RESERVE : 0)
    const refusal = size > limit ? tooLarge(size, limit) : this.subscription.refusal?.(message)
    if (refusal) {
      log(this.#bus.logger, 'warn', `Failed to publish ${clip(innerType(message), 100)}. ${refusal}`)
      return 'refused'
    }
    return this.#write(this.#numbering?.encode(message, size) ?? writeMessage(message, size)) ? 'sent' : 'unsent'
  }

  /** Rejects `confirmed`, if that is still waiting. */
  giveUp(reason: unknown): void {
    // After a confirmation that is already on its way, so that `register(); unregister()` is no error.
    queueMicrotask(() => this.#confirmed.reject(reason))
  }

  close(flushMs: number): Promise<void> {
    this.#state = 'closed'
    for (const timer of this.#timers) clearInterval(timer)
    if (this.#numbering) this.#write(this.#numbering.goodbye())
    return this.subscription.close(flushMs)
  }

  #heartbeat(): void {
    if (this.#numbering) this.#write(this.#numbering.heartbeat(this.subscription.sharesId === true))
  }

  #write(data: Uint8Array): boolean {
    try {
      return this.subscription.send(data)
    } catch (error) {
      log(this.#bus.logger, 'warn', `Failed to publish on ${this.#bus.channel}`, error)
      return false
    }
  }

  #receive(data: Buffer, start: number, end: number, words?: DataView): void {
    if (this.#state === 'closed') return
    const message = this.#decoder.decode(data, start, end, words)
    if (!message) log(this.#bus.logger, 'warn', `Discarded a malformed message on ${this.#bus.channel}`)
    else if (this.#tracker && !this.#track(this.#tracker, message, readTrailer(data, start, end))) return
    else if (message.origin !== this.#bus.serverId) this.#bus.message(message)
  }

  /** False for a message that was handled before. */
  #track(tracker: Tracker, message: Message, trailer: Trailer | undefined): boolean {
    const now = performance.now()
    if (message.type === ROLL_CALL && now - this.#lastRollCall >= ROLL_CALL_PAUSE_MS) {
      this.#lastRollCall = now
      this.#heartbeat()
    }
    return !trailer || tracker.hear(message, trailer, now)
  }

  #onConnected(): void {
    if (this.#state === 'closed') return
    const again = this.#state === 'has-connected'
    this.#state = 'has-connected'
    this.#heartbeat()
    this.#bus.ready()
    if (again) this.#bus.gap({ reason: 'reconnected' })
  }
}
