import { type Entry, EntryQueue } from './entry.ts'

/**
 * - `changed`: known to be out of date
 * - `due`: may be, through its age, a failed load, or a gap while it was loading
 * - `overtaken`: a gap came while it was loading, and the re-read for that has been put off
 * - `settled`: was fresh when its load landed
 */
export type Standing = 'changed' | 'due' | 'overtaken' | 'settled'

type Queues<Value> = Record<Standing, EntryQueue<Value>>

const newQueues = <Value>(): Queues<Value> => ({
  changed: new EntryQueue(),
  due: new EntryQueue(),
  overtaken: new EntryQueue(),
  settled: new EntryQueue(),
})

/**
 * The order of background loads. Settled entries stand in the order in which they landed, so those that a gap has made
 * stale are always at the front, and a gap itself touches no entry.
 */
export class Schedule<Value> {
  /** Settled entries from before this epoch are to be re-read. */
  #rereadBefore = 0
  readonly #pinned = newQueues<Value>()
  readonly #others = newQueues<Value>()

  /** Whether the re-read after a gap is under way. */
  get rereading(): boolean {
    return (this.#stale(this.#pinned) ?? this.#stale(this.#others)) !== undefined
  }

  get next(): Entry<Value> | undefined {
    return this.#nextOf(this.#pinned) ?? this.#nextOf(this.#others)
  }

  /** The key most likely to load if the database is up. */
  get lastLoaded(): Entry<Value> | undefined {
    return this.#others.settled.last ?? this.#pinned.settled.last
  }

  reread(before: number): void {
    this.#rereadBefore = before
    for (const { overtaken, due } of [this.#pinned, this.#others]) while (overtaken.first) due.add(overtaken.first)
  }

  file(entry: Entry<Value>, standing: Standing): void {
    const queues = entry.pins > 0 ? this.#pinned : this.#others
    if (entry.queue !== queues.changed) queues[standing].add(entry)
  }

  #nextOf(queues: Queues<Value>): Entry<Value> | undefined {
    return queues.changed.first ?? this.#stale(queues) ?? queues.due.first
  }

  #stale({ settled: { first } }: Queues<Value>): Entry<Value> | undefined {
    return first && (first.loaded?.epoch ?? 0) < this.#rereadBefore ? first : undefined
  }
}
