import { asBuffer } from '../base/bytes.ts'
import { Message } from '../message/message.ts'
import { HEARTBEAT, innerType } from '../message/reserved.ts'
import type { Endpoint, Envelope, Outcome, Source } from '../relay/proxy-server.ts'
import type { Observer, Outcomes, Switchboard } from '../relay/switchboard.ts'
import { isDrop } from './monitor.ts'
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

/** One watcher's live view: lines of JSON. It observes the switchboard only while its stream is open. */
export class Tap implements Observer {
  readonly stream: ReadableStream<Uint8Array>
  readonly #board: Switchboard
  readonly #filter: TapFilter
  readonly #timer = setInterval(() => this.#tick(), 1000).unref()
  #output!: ReadableStreamDefaultController<Uint8Array>
  #allowance = MAX_EVENTS_PER_SECOND
  #missed = 0

  constructor(board: Switchboard, filter: TapFilter) {
    this.#board = board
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
    board.observers.add(this)
    this.#write()
  }

  routed(envelope: Envelope, endpoints: readonly Endpoint[], outcomes: Outcomes): void {
    this.#show(envelope, endpoints, outcomes)
  }

  settled(envelope: Envelope, at: Source, outcome: Outcome): void {
    this.#show(envelope, [at], [outcome])
  }

  close(): void {
    this.#stop()
    this.#output.close()
  }

  get #hasRoom(): boolean {
    return (this.#output.desiredSize ?? 0) > 0
  }

  #show({ channel, data, from }: Envelope, targets: readonly Source[], outcomes: Outcomes): void {
    const message = Message.decode(data)
    if (!this.#matches(message)) return
    if (this.#allowance-- <= 0 || !this.#hasRoom) return void this.#missed++
    this.#write({
      time: new Date().toISOString(),
      channel,
      from: from === 'client' ? from : from.name,
      message,
      hex: message ? undefined : asBuffer(data).toString('hex', 0, HEX_BYTES),
      outcomes: outcomes.flatMap((outcome, i) =>
        outcome ? { name: targets[i]?.name ?? '', outcome, kind: kindOf(outcome) } : [],
      ),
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
    this.#board.observers.delete(this)
  }
}
