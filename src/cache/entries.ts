import { LRUCache } from 'lru-cache'
import { Entry } from './entry.ts'

/** A cache's entries. Those that are pinned or loading are never evicted, and do not count toward the limit. */
export class Entries<Value> {
  readonly #kept = new Map<string, Entry<Value>>()
  readonly #recent: LRUCache<string, Entry<Value>>
  readonly #dropped: (entry: Entry<Value>) => void

  constructor(maxEntries: number, dropped: (entry: Entry<Value>) => void) {
    this.#dropped = dropped
    // maxSize, because `max` allocates for every entry up front.
    this.#recent = new LRUCache({
      maxSize: maxEntries,
      sizeCalculation: () => 1,
      dispose: (entry, key, reason) => {
        entry.recent = false
        if (reason === 'evict' && !this.#kept.has(key)) dropped(entry)
      },
    })
  }

  /** Does not count as a use. */
  find(key: string): Entry<Value> | undefined {
    return this.#kept.get(key) ?? this.#recent.peek(key)
  }

  use(key: string): Entry<Value> | undefined {
    return this.#recent.get(key) ?? this.#kept.get(key)
  }

  useOrAdd(key: string): Entry<Value> {
    return this.use(key) ?? new Entry(key)
  }

  /** Files an entry where it now belongs. Call it when its pins or its load change. */
  file(entry: Entry<Value>): void {
    const { key } = entry
    if (entry.pins > 0) this.#recent.delete(key)
    if (entry.pins > 0 || entry.running || entry.waiting) return void this.#kept.set(key, entry)
    this.#kept.delete(key)
    if (!entry.loaded) {
      this.#recent.delete(key)
      this.#dropped(entry)
    } else if (!entry.recent) {
      entry.recent = true
      this.#recent.set(key, entry)
    }
  }

  all(): Entry<Value>[] {
    return [...new Set([...this.#kept.values(), ...this.#recent.values()])]
  }

  clear(): void {
    this.#kept.clear()
    this.#recent.clear()
  }
}
