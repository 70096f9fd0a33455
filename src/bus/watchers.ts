import { requireUserType } from '../message/reserved.ts'

/** What keeps state that follows one type of message: a cache or a player directory. */
export interface Watcher {
  /** Unlike a handler, it hears what has its own server's id too. */
  changed?(key: string): void
  /** Messages may have been missed: the bus has first connected, or has had a gap. */
  doubt(): void
}

/** A bus's watchers, by type. */
export class Watchers {
  readonly #byType = new Map<string, Set<Watcher>>()

  add(type: string, watcher: Watcher): () => void {
    const watchers = this.#byType.get(requireUserType(type)) ?? new Set()
    this.#byType.set(type, watchers.add(watcher))
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.#byType.delete(type)
    }
  }

  changed(type: string, key: string): void {
    const watchers = this.#byType.size > 0 && this.#byType.get(type)
    if (watchers) for (const watcher of watchers) watcher.changed?.(key)
  }

  /** With no type, it is all of them. */
  doubt(type?: string): void {
    const groups = type ? [this.#byType.get(type) ?? []] : this.#byType.values()
    for (const watchers of groups) for (const watcher of watchers) watcher.doubt()
  }
}
