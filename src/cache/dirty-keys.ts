import { type Entry, EntryQueue } from './entry.ts'

/** The keys that wait for a load in the background. Those that are pinned, or known to have changed, go first. */
export class DirtyKeys<Value> {
  readonly #urgent = new EntryQueue<Value>()
  readonly #others = new EntryQueue<Value>()

  get next(): Entry<Value> | undefined {
    return this.#urgent.first ?? this.#others.first
  }

  /** Whether keys that are not urgent are waiting, as they do in the re-read after a gap. */
  get hasBacklog(): boolean {
    return this.#others.first !== undefined
  }

  /** A key that is `due` may be out of date, through its age, a gap or a failed load. */
  add(entry: Entry<Value>, why: 'changed' | 'due'): void {
    if (why === 'changed' || entry.pins > 0) this.#urgent.add(entry)
    else if (entry.queue !== this.#urgent) this.#others.add(entry)
  }
}
