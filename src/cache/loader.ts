import { backoff, type Deferred, deferred, within } from '../base/timing.ts'
import { Entries } from './entries.ts'
import type { Entry } from './entry.ts'

export interface LoaderOptions<Value> {
  load(key: string): Value | PromiseLike<Value>
  maxAge: number
  maxEntries: number
  concurrency: number
  loadTimeout: number
  loaded(key: string, value: Value, previous: { value: Value } | undefined): void
  failed(key: string, error: unknown): void
}

const MAX_RETRY_MS = 10_000

/** Runs a cache's loads: one at a time for each key, and a limited number at once in the background. */
export class Loader<Value> {
  readonly entries: Entries<Value>
  readonly #options: LoaderOptions<Value>
  /** A key known to have changed goes ahead of those that only might have. */
  readonly #queues = { changed: new Set<Entry<Value>>(), suspect: new Set<Entry<Value>>() }
  #background = 0
  #closed = false

  constructor(options: LoaderOptions<Value>) {
    this.#options = options
    this.entries = new Entries(options.maxEntries, (entry) => this.#unschedule(entry))
  }

  /** The result of a load that begins after every change known now. */
  read(entry: Entry<Value>): Promise<Value> {
    if (!entry.running) return this.#start(entry, deferred(), false)
    if (entry.running.version === entry.version) return entry.running.result.promise
    entry.waiting ??= deferred()
    return entry.waiting.promise
  }

  /** Re-reads in the background. A running load sees to that itself when it ends, and a failed one waits its retry. */
  refresh(entry: Entry<Value>, why: 'changed' | 'suspect'): void {
    if (entry.running || (entry.failures > 0 && entry.timer)) return
    this.#queues[why].add(entry)
    this.#pump()
  }

  close(error: Error): void {
    this.#closed = true
    for (const entry of this.entries.all()) {
      this.#unschedule(entry)
      entry.running?.result.reject(error)
      entry.waiting?.reject(error)
    }
    this.entries.clear()
  }

  #pump(): void {
    while (this.#background < this.#options.concurrency) {
      const { changed, suspect } = this.#queues
      const [entry] = changed.size > 0 ? changed : suspect
      if (!entry) return
      void this.#start(entry, deferred(), true)
    }
  }

  #unschedule(entry: Entry<Value>): void {
    clearTimeout(entry.timer)
    entry.timer = undefined
    this.#queues.changed.delete(entry)
    this.#queues.suspect.delete(entry)
  }

  #start(entry: Entry<Value>, result: Deferred<Value>, background: boolean): Promise<Value> {
    this.#unschedule(entry)
    entry.running = { version: entry.version, result }
    this.entries.file(entry)
    if (background) this.#background++
    void this.#run(entry, result).then(() => {
      if (background) this.#background--
      this.#pump()
    })
    return result.promise
  }

  async #run(entry: Entry<Value>, result: Deferred<Value>): Promise<void> {
    const { load, loadTimeout, maxAge, loaded, failed } = this.#options
    const { key, version } = entry
    const expiresAt = performance.now() + maxAge
    let report: () => void
    try {
      const value = await within(loadTimeout, 'A load', (async () => load(key))())
      const previous = entry.loaded
      entry.loaded = { value, version, expiresAt }
      entry.failures = 0
      result.resolve(value)
      report = () => loaded(key, value, previous)
    } catch (error) {
      entry.failures++
      result.reject(error)
      report = () => failed(key, error)
    }
    if (this.#closed) return
    entry.running = undefined
    this.#continue(entry, version)
    report()
  }

  /** Decides what follows a load that began at `version`. */
  #continue(entry: Entry<Value>, version: number): void {
    const { waiting } = entry
    entry.waiting = undefined
    if (waiting) return void this.#start(entry, waiting, false)
    this.entries.file(entry)
    if (entry.pins === 0 && !entry.loaded) return
    const later = (ms: number): void => {
      entry.timer = setTimeout(() => {
        entry.timer = undefined
        this.refresh(entry, 'suspect')
      }, ms).unref()
    }
    const { maxAge } = this.#options
    if (entry.failures > 0) later(backoff(entry.failures - 1, MAX_RETRY_MS))
    else if (entry.version !== version) this.#queues.changed.add(entry)
    else if (entry.pins > 0 && entry.loaded && Number.isFinite(maxAge)) {
      // Early enough to land before the value expires, and spread so that players who joined together drift apart.
      later(Math.max(0, entry.loaded.expiresAt - performance.now() - maxAge * (0.15 + Math.random() * 0.15)))
    }
  }
}
