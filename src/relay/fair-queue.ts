import type { Envelope } from './envelope.ts'

const MAX_QUEUED_MESSAGES = 10_000
const MAX_QUEUED_BYTES = 16 * 1024 * 1024

export interface Queued {
  readonly envelope: Envelope
  readonly since: number
}

interface Lane {
  readonly items: Queued[]
  bytes: number
}

/** First in, first out for each sender; senders take turns. When it is full, the sender with the most loses. */
export class FairQueue {
  size = 0
  #bytes = 0
  /** In the order of their next turns. */
  readonly #lanes = new Map<string, Lane>()
  readonly #copies: WeakMap<Envelope, Envelope>
  readonly #evicted: (envelope: Envelope) => void

  /** `copies` may be shared by many queues, which then hold one copy of a message between them. */
  constructor(copies: WeakMap<Envelope, Envelope>, evicted: (envelope: Envelope) => void) {
    this.#copies = copies
    this.#evicted = evicted
  }

  /** Returns false if this message is the one that does not fit. Others that make room for it go to `evicted`. */
  push(envelope: Envelope): boolean {
    const { sender, data } = envelope
    const lane = this.#lanes.get(sender) ?? { items: [], bytes: 0 }
    while (this.size >= MAX_QUEUED_MESSAGES || this.#bytes + data.length > MAX_QUEUED_BYTES) {
      const heaviest = this.#heaviest(lane)
      if (heaviest === lane) return false
      this.#evicted(this.#removed(heaviest, heaviest.items.pop() as Queued))
    }
    lane.items.push({ envelope: this.#copyOf(envelope), since: performance.now() })
    lane.bytes += data.length
    this.size++
    this.#bytes += data.length
    if (lane.items.length === 1) this.#lanes.set(sender, lane)
    return true
  }

  /** Offers each sender's oldest message in turn, until a whole round is declined. */
  drain(take: (queued: Queued) => boolean): void {
    for (let taken = true; taken; ) {
      taken = false
      for (const [sender, lane] of [...this.#lanes]) {
        if (!take(lane.items[0] as Queued)) continue
        taken = true
        this.#removed(lane, lane.items.shift() as Queued)
        if (this.#lanes.delete(sender)) this.#lanes.set(sender, lane)
      }
    }
  }

  /** `own` wins a tie. In a flood it holds over half, and nothing need be searched. */
  #heaviest(own: Lane): Lane {
    const byCount = this.size >= MAX_QUEUED_MESSAGES
    if (byCount ? own.items.length * 2 >= this.size : own.bytes * 2 >= this.#bytes) return own
    let heaviest = own
    for (const lane of this.#lanes.values()) {
      if (byCount ? lane.items.length > heaviest.items.length : lane.bytes > heaviest.bytes) heaviest = lane
    }
    return heaviest
  }

  /** A view would keep its whole buffer alive. */
  #copyOf(envelope: Envelope): Envelope {
    let copy = this.#copies.get(envelope)
    if (!copy) {
      copy = { ...envelope, data: new Uint8Array(envelope.data) }
      this.#copies.set(envelope, copy)
    }
    return copy
  }

  #removed(lane: Lane, { envelope }: Queued): Envelope {
    lane.bytes -= envelope.data.length
    this.size--
    this.#bytes -= envelope.data.length
    if (lane.items.length === 0) this.#lanes.delete(envelope.sender)
    return envelope
  }
}
