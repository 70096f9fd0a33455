import type { Deferred } from '../base/timing.ts'

export const MAX_BATCH = 500

/** What was known when a load began. Its value is fresh until either count moves on. */
export interface Stamp {
  /** The key's changes. */
  version: number
  /** The cache's gaps. */
  epoch: number
}

export interface Running<Value> extends Stamp {
  /** Only if a caller is waiting for it. */
  result: Deferred<Value> | undefined
}

/** What a cache knows of one key. */
export class Entry<Value> {
  readonly key: string
  version = 0
  loaded: (Stamp & { value: Value; startedAt: number }) | undefined
  running: Running<Value> | undefined
  /** Callers who need a load that has not begun yet. */
  waiting: Deferred<Value> | undefined
  pins = 0
  /** Its last pin is gone, and nobody has asked for it since, so a load that lands is not kept. */
  released = false
  usedAt = 0
  /** The gaps for which it has been re-read since then. */
  rereads = 0
  /** Whether it is among the recently used. Looking that up costs more as a cache grows. */
  recent = false
  failures = 0
  /** It halves when a batch with this key fails, so a bad key ends up alone. */
  batchSize = MAX_BATCH
  /** The next retry, or a pinned key's renewal. */
  timer: NodeJS.Timeout | undefined
  queue: EntryQueue<Value> | undefined
  previous: Entry<Value> | undefined
  next: Entry<Value> | undefined

  constructor(key: string) {
    this.key = key
  }

  /** A load is running, a caller waits for one, or a failed one waits for its retry. */
  get hasLoadPlanned(): boolean {
    return Boolean(this.running || this.waiting || (this.failures > 0 && this.timer))
  }

  use(now: number): void {
    this.usedAt = now
    this.rereads = 0
  }
}

/** A linked list, because taking from the front of a `Set` slows as it grows. An entry is in one at most. */
export class EntryQueue<Value> {
  first: Entry<Value> | undefined
  #last: Entry<Value> | undefined

  add(entry: Entry<Value>): void {
    if (entry.queue === this) return
    entry.queue?.remove(entry)
    entry.queue = this
    entry.previous = this.#last
    if (this.#last) this.#last.next = entry
    else this.first = entry
    this.#last = entry
  }

  remove(entry: Entry<Value>): void {
    const { previous, next } = entry
    if (previous) previous.next = next
    else this.first = next
    if (next) next.previous = previous
    else this.#last = previous
    entry.queue = entry.previous = entry.next = undefined
  }
}
