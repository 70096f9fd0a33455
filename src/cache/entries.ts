import { LRUCache } from 'lru-cache'
import { Entry } from './entry.ts'
import { looseForm } from './keys.ts'

/** A cache's entries. Those that are pinned or loading are never evicted, and do not count toward the limit. */
export class Entries<Value> {
  readonly #kept = new Map<string, Entry<Value>>()
  readonly #recent: LRUCache<string, Entry<Value>>
  readonly #byLooseForm = new Map<string, Entry<Value>[]>()
  readonly #dropped: (entry: Entry<Value>) => void

  constructor(maxEntries: number, dropped: (entry: Entry<Value>) => void) {
    this.#dropped = dropped
    // maxSize, because `max` allocates for every entry up front.
    this.#recent = new LRUCache({
      maxSize: maxEntries,
      sizeCalculation: () => 1,
      dispose: (entry, key, reason) => {
        entry.recent = false
        if (reason === 'evict' && !this.#kept.has(key)) this.#forget(entry)
      },
    })
  }

  get isEmpty(): boolean {
    return this.#byLooseForm.size === 0
  }

  /** Those that an announcement of this key may mean. Does not count as a use. */
  alike(key: string): readonly Entry<Value>[] {
    return this.#byLooseForm.get(looseForm(key)) ?? []
  }

  pinned(): Entry<Value>[] {
    return [...this.#kept.values()].filter(({ pins }) => pins > 0)
  }

  use(key: string): Entry<Value> | undefined {
    return this.#recent.get(key) ?? this.#kept.get(key)
  }

  /** A new one must be filed. */
  useOrAdd(key: string): Entry<Value> {
    const entry = this.use(key) ?? this.#add(key)
    entry.released = false
    return entry
  }

  /** Files an entry where it now belongs. Call it when its pins or its load change. */
  file(entry: Entry<Value>): void {
    const { key } = entry
    if (entry.pins > 0) this.#recent.delete(key)
    if (entry.pins > 0 || entry.running || entry.waiting) return void this.#kept.set(key, entry)
    this.#kept.delete(key)
    if (!entry.loaded) {
      this.#recent.delete(key)
      this.#forget(entry)
    } else if (!entry.recent) {
      entry.recent = true
      this.#recent.set(key, entry)
    }
  }

  all(): Entry<Value>[] {
    return [...this.#byLooseForm.values()].flat()
  }

  clear(): void {
    this.#kept.clear()
    this.#recent.clear()
    this.#byLooseForm.clear()
  }

  #add(key: string): Entry<Value> {
    const entry = new Entry<Value>(key)
    const form = looseForm(key)
    this.#byLooseForm.set(form, (this.#byLooseForm.get(form) ?? []).concat(entry))
    return entry
  }

  #forget(entry: Entry<Value>): void {
    const form = looseForm(entry.key)
    const others = this.#byLooseForm.get(form)?.filter((other) => other !== entry) ?? []
    if (others.length > 0) this.#byLooseForm.set(form, others)
    else this.#byLooseForm.delete(form)
    this.#dropped(entry)
  }
}
