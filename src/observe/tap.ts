import { asBuffer } from '../base/bytes.ts'
import type { Message } from '../message/message.ts'
import { HEARTBEAT, innerType } from '../message/reserved.ts'
import { type Delivery, type Envelope, isDrop, type Outcome, oneForEachName } from '../relay/envelope.ts'
import type { Observer, Router } from '../relay/router.ts'
import type { TapEvent, TapLine } from './report.ts'

export interface TapFilter {
  /** Empty: any. */
  types: string[]
  origins: string[]
  heartbeats: boolean
}

export const MAX_WATCHERS = 16
/** Held for a watcher that reads slowly. Events past it are counted, not kept. */
const MAX_BACKLOG_BYTES = 1024 * 1024
/** More than anyone can read, and few enough that watching a flood does not slow the relay. */
const MAX_EVENTS_PER_SECOND = 2000
const HEX_BYTES = 256

function kindOf(outcome: Outcome): TapEvent['outcomes'][number]['kind'] {
  return outcome === 'sent' ? 'delivered' : outcome === 'queued' ? 'queued' : isDrop(outcome) ? 'dropped' : 'skipped'
}

/** One watcher's live view: lines of JSON. It observes the router only while its stream is open. */
export class Tap implements Observer {
  readonly stream: ReadableStream<Uint8Array>
  readonly #router: Router
  readonly #filter: TapFilter
  readonly #timer = setInterval(() => this.#tick(), 1000).unref()
  #output!: ReadableStreamDefaultController<Uint8Array>
  #allowance = MAX_EVENTS_PER_SECOND
  #missed = 0

  constructor(router: Router, filter: TapFilter) {
    this.#router = router
    this.#filter = filter
    this.stream = new ReadableStream<Uint8Array>(
      {
        start: (output) => {
          this.#output = output
        },
        cancel: () => this.#stop(),
      },
      { highWaterMark: MAX_BACKLOG_BYTES, size: (line) => line.length },
    )
    router.observers.add(this)
    this.#write()
  }

  routed(envelope: Envelope, deliveries: readonly Delivery[]): void {
    this.#show(envelope, deliveries)
  }

  settled(envelope: Envelope, delivery: Delivery): void {
    this.#show(envelope, [delivery])
  }

  close(): void {
    this.#stop()
    this.#output.close()
  }

  get #hasRoom(): boolean {
    return (this.#output.desiredSize ?? 0) > 0
  }

  #show({ channel, data, from, label }: Envelope, deliveries: readonly Delivery[]): void {
    const message = label?.message ?? null
    if (!this.#matches(message)) return
    if (this.#allowance-- <= 0 || !this.#hasRoom) return void this.#missed++
    this.#write({
      time: new Date().toISOString(),
      channel,
      from: from === 'client' ? from : from.name,
      message,
      hex: message ? undefined : asBuffer(data).toString('hex', 0, HEX_BYTES),
      outcomes: oneForEachName(deliveries).map(({ to, outcome }) => ({
        name: to.name,
        outcome,
        kind: kindOf(outcome),
      })),
    })
  }

  #matches(message: Message | null): boolean {
    const { types, origins, heartbeats } = this.#filter
    if (!message) return types.length === 0 && origins.length === 0
    if (origins.length > 0 && !origins.includes(message.origin)) return false
    if (types.length > 0) return types.includes(message.type) || types.includes(innerType(message))
    return heartbeats || message.type !== HEARTBEAT
  }

  /** An empty line shows that the relay is still there. */
  #tick(): void {
    this.#allowance = MAX_EVENTS_PER_SECOND
    if (!this.#hasRoom) return
    this.#write(this.#missed > 0 ? { missed: this.#missed } : undefined)
    this.#missed = 0
  }

  #write(line?: TapLine): void {
    this.#output.enqueue(Buffer.from(`${line ? JSON.stringify(line) : ''}\n`))
  }

  #stop(): void {
    clearInterval(this.#timer)
    this.#router.observers.delete(this)
  }
}
