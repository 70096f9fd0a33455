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

const copies = new WeakMap<Envelope, Envelope>()

/** A view would keep its whole buffer alive. Every queue shares the one copy. */
function detached(envelope: Envelope): Envelope {
  const copy = copies.get(envelope) ?? { ...envelope, data: new Uint8Array(envelope.data) }
  copies.set(envelope, copy)
  return copy
}

/** First in, first out for each sender; senders take turns. When it is full, the sender with the most loses. */
export class FairQueue {
  size = 0
  #bytes = 0
  /** In the order of their next turns. */
  readonly #lanes = new Map<string, Lane>()

  /** Returns false if this message is the one that does not fit. Others that make room for it go to `evicted`. */
  push(envelope: Envelope, now: number, evicted: (envelope: Envelope) => void): boolean {
    const { sender, data } = envelope
    const lane = this.#lanes.get(sender) ?? { items: [], bytes: 0 }
    while (this.size >= MAX_QUEUED_MESSAGES || this.#bytes + data.length > MAX_QUEUED_BYTES) {
      const weight = (each: Lane): number => (this.size >= MAX_QUEUED_MESSAGES ? each.items.length : each.bytes)
      let heaviest = lane
      for (const other of this.#lanes.values()) if (weight(other) > weight(heaviest)) heaviest = other
      if (heaviest === lane) return false
      evicted(this.#removed(heaviest, heaviest.items.pop() as Queued))
    }
    lane.items.push({ envelope: detached(envelope), since: now })
    lane.bytes += data.length
    this.size++
    this.#bytes += data.length
    this.#lanes.set(sender, lane)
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

  #removed(lane: Lane, { envelope }: Queued): Envelope {
    lane.bytes -= envelope.data.length
    this.size--
    this.#bytes -= envelope.data.length
    if (lane.items.length === 0) this.#lanes.delete(envelope.sender)
    return envelope
  }
}
