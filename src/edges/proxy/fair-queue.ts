import { Queue } from '../../base/queue.ts'
import type { Envelope } from '../../relay/envelope.ts'

const MAX_QUEUED_MESSAGES = 10_000
const MAX_QUEUED_BYTES = 16 * 1024 * 1024

export interface Queued {
  readonly envelope: Envelope
  readonly since: number
}

/** Gives each message its one waiting form, which all the queues that share this then hold. */
export class Copier {
  #last: { of: Envelope; queued: Queued } | undefined

  /** A message is offered to every queue in a row. Its bytes are copied, as a view would keep its whole buffer alive. */
  copyOf(envelope: Envelope): Queued {
    if (this.#last?.of !== envelope) {
      const copy = { ...envelope, data: new Uint8Array(envelope.data) }
      this.#last = { of: envelope, queued: { envelope: copy, since: performance.now() } }
    }
    return this.#last.queued
  }
}

/** One sender's messages. */
class Lane {
  readonly sender: string
  bytes = 0
  readonly #items = new Queue<Queued>()

  constructor(sender: string) {
    this.sender = sender
  }

  get size(): number {
    return this.#items.size
  }

  get oldest(): Queued {
    return this.#items.at(0) as Queued
  }

  add(queued: Queued): void {
    this.#items.push(queued)
    this.bytes += queued.envelope.data.length
  }

  take(end: 'oldest' | 'newest'): Envelope {
    const { envelope } = (end === 'oldest' ? this.#items.shift() : this.#items.pop()) as Queued
    this.bytes -= envelope.data.length
    return envelope
  }
}

/** First in, first out for each sender; senders take turns. When it is full, the sender with the most loses. */
export class FairQueue {
  size = 0
  #bytes = 0
  /** In the order of their next turns. */
  readonly #lanes = new Map<string, Lane>()
  /** A flood meets this one millions of times a second, so it is kept at hand. */
  #latest: Lane | undefined
  readonly #copier: Copier
  readonly #evicted: (envelope: Envelope) => void

  constructor(copier: Copier, evicted: (envelope: Envelope) => void) {
    this.#copier = copier
    this.#evicted = evicted
  }

  /** Returns false if this message is the one that does not fit. Others that make room for it go to `evicted`. */
  push(envelope: Envelope): boolean {
    const { sender, data } = envelope
    if (this.#latest?.sender !== sender) this.#latest = this.#lanes.get(sender) ?? new Lane(sender)
    const lane = this.#latest
    while (this.size >= MAX_QUEUED_MESSAGES || this.#bytes + data.length > MAX_QUEUED_BYTES) {
      const heaviest = this.#heaviest(lane)
      if (heaviest === lane) return false
      this.#evicted(this.#take(heaviest, 'newest'))
    }
    lane.add(this.#copier.copyOf(envelope))
    this.size++
    this.#bytes += data.length
    if (lane.size === 1) this.#lanes.set(sender, lane)
    return true
  }

  /** Offers each sender's oldest message in turn, until a whole round is declined. */
  drain(take: (queued: Queued) => boolean): void {
    for (let taken = true; taken; ) {
      taken = false
      for (const lane of [...this.#lanes.values()]) {
        if (!take(lane.oldest)) continue
        taken = true
        this.#take(lane, 'oldest')
        if (this.#lanes.size > 1 && this.#lanes.delete(lane.sender)) this.#lanes.set(lane.sender, lane)
      }
    }
  }

  /** `own` wins a tie. In a flood it holds over half, and nothing need be searched. */
  #heaviest(own: Lane): Lane {
    const byCount = this.size >= MAX_QUEUED_MESSAGES
    if (byCount ? own.size * 2 >= this.size : own.bytes * 2 >= this.#bytes) return own
    let heaviest = own
    for (const lane of this.#lanes.values()) {
      if (byCount ? lane.size > heaviest.size : lane.bytes > heaviest.bytes) heaviest = lane
    }
    return heaviest
  }

  #take(lane: Lane, end: 'oldest' | 'newest'): Envelope {
    const envelope = lane.take(end)
    this.size--
    this.#bytes -= envelope.data.length
    if (lane.size === 0) this.#lanes.delete(lane.sender)
    return envelope
  }
}
