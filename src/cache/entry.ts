import type { Deferred } from '../base/timing.ts'

/** What a cache knows of one key. */
export class Entry<Value> {
  readonly key: string
  /** Counts the changes heard of. A load is as new as the version at which it began. */
  version = 0
  loaded: { value: Value; version: number; expiresAt: number } | undefined
  running: { version: number; result: Deferred<Value> } | undefined
  /** Callers who came after a change that the running load may have missed. */
  waiting: Deferred<Value> | undefined
  pins = 0
  failures = 0
  /** The next retry, or a pinned key's renewal. */
  timer: NodeJS.Timeout | undefined

  constructor(key: string) {
    this.key = key
  }

  /** The value, if no change is known since its load began and it is not too old. */
  get fresh(): { value: Value } | undefined {
    const { loaded } = this
    return loaded?.version === this.version && performance.now() < loaded.expiresAt ? loaded : undefined
  }
}
