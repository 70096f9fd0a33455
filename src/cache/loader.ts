import { atEndOfTick, backoff, deferred } from '../base/timing.ts'
import type { Database } from './database.ts'
import { DirtyKeys } from './dirty-keys.ts'
import { Entries } from './entries.ts'
import { type Entry, EntryQueue, MAX_BATCH, type Running, type Stamp } from './entry.ts'
import { Rereads } from './rereads.ts'

export interface LoaderOptions<Value> {
  database: Database<Value>
  batched: boolean
  maxAge: number
  maxEntries: number
  loaded(key: string, value: Value, previous: { value: Value } | undefined): void
  failed(key: string, error: unknown): void
}

const MAX_RETRY_MS = 10_000
/** A key that nobody has asked for through this many re-reads is dropped at the next. */
const MAX_UNUSED_REREADS = 3
/** Loads that never leave the thread, such as SQLite's, would otherwise hold it for a whole re-read. */
const TURN_MS = 10

/** Runs a cache's loads: one at a time for each key, callers' at once, and the dirty keys as the database allows. */
export class Loader<Value> {
  readonly entries: Entries<Value>
  readonly #options: LoaderOptions<Value>
  readonly #dirty = new DirtyKeys<Value>()
  /** Those that callers are waiting for. */
  readonly #wanted = new EntryQueue<Value>()
  readonly #rereads = new Rereads(() => this.#rereadAll())
  /** Counts the gaps. */
  #epoch = 0
  /** The epoch when the last re-read began. */
  #rereadEpoch = 0
  /** The key most likely to load if the database is up. */
  #lastLanded: Entry<Value> | undefined
  #pumpTimer: NodeJS.Timeout | undefined
  #state: 'idle' | 'gathering' | 'closed' = 'idle'
  #turnEnds: number | undefined

  constructor(options: LoaderOptions<Value>) {
    this.#options = options
    this.entries = new Entries(options.maxEntries, (dropped) => {
      unschedule(dropped)
      if (this.#lastLanded === dropped) this.#lastLanded = undefined
    })
  }

  /** Whether no change is known since the load with this stamp began. */
  isCurrent(entry: Entry<Value>, stamp: Stamp | undefined): boolean {
    return stamp?.version === entry.version && stamp.epoch === this.#epoch
  }

  /** The result of a load that begins after every change known now. */
  read(entry: Entry<Value>): Promise<Value> {
    const { running } = entry
    if (running && this.isCurrent(entry, running)) {
      running.result ??= deferred()
      return running.result.promise
    }
    entry.waiting ??= deferred()
    const { promise } = entry.waiting
    if (!running) this.#want(entry)
    this.#wake()
    return promise
  }

  /** Re-reads in the background. A running load sees to that itself when it ends, and a failed one waits its retry. */
  refresh(entry: Entry<Value>, why: 'changed' | 'due'): void {
    if (entry.hasLoadPlanned) return
    this.#dirty.add(entry, why)
    this.#wake()
  }

  /** Everything held turns stale now, and is re-read soon. */
  doubtAll(): void {
    this.#epoch++
    if (!this.entries.isEmpty) this.#rereads.request(this.#dirty.hasBacklog)
  }

  close(error: Error): void {
    this.#state = 'closed'
    this.#rereads.close()
    clearTimeout(this.#pumpTimer)
    for (const entry of this.entries.all()) {
      unschedule(entry)
      entry.running?.result?.reject(error)
      entry.waiting?.reject(error)
    }
    this.entries.clear()
  }

  #want(entry: Entry<Value>): void {
    this.#wanted.add(entry)
    this.entries.file(entry)
  }

  #wake(): void {
    if (this.#state !== 'idle') return
    if (!this.#options.batched) return void this.#pump()
    this.#state = 'gathering'
    atEndOfTick(() => {
      if (this.#state === 'closed') return
      this.#state = 'idle'
      this.#pump()
    })
  }

  #pump(): void {
    const { database } = this.#options
    const dirty = this.#dirty
    while (this.#wanted.first)
      void this.#load(
        this.#takeBatch(this.#wanted.first, () => this.#wanted.first),
        'foreground',
      )
    for (let next = dirty.next; next && database.wait === 0 && this.#hasTurn(); next = dirty.next) {
      const batch = database.down ? [this.#take(this.#probe(next))] : this.#takeBatch(next, () => dirty.next)
      void this.#load(batch, 'background')
    }
    if (!dirty.next || database.wait === Infinity) return
    clearTimeout(this.#pumpTimer)
    this.#pumpTimer = setTimeout(() => this.#wake(), Math.ceil(database.wait)).unref()
  }

  #rereadAll(): void {
    this.#rereadEpoch = this.#epoch
    const now = performance.now()
    for (const entry of this.entries.all()) if (!entry.hasLoadPlanned && !entry.queue) this.#rereadIfDoubted(entry, now)
    this.#wake()
  }

  /** A key that nobody wants is dropped instead. */
  #rereadIfDoubted(entry: Entry<Value>, now: number): void {
    if (!entry.loaded || entry.loaded.epoch >= this.#rereadEpoch) return
    const expiresAt = entry.loaded.startedAt + this.#options.maxAge
    const isUnused = entry.rereads++ >= MAX_UNUSED_REREADS || (entry.usedAt < expiresAt && now >= expiresAt)
    if (!isUnused || entry.pins > 0) return void this.#dirty.add(entry, 'due')
    entry.loaded = undefined
    this.entries.file(entry)
  }

  /** Keys that keep failing must not hold the rest back, so the next in line is only the second choice. */
  #probe(next: Entry<Value>): Entry<Value> {
    const last = this.#lastLanded
    return last?.failures === 0 && !last.hasLoadPlanned ? last : next
  }

  #hasTurn(): boolean {
    if (this.#turnEnds !== undefined) return performance.now() < this.#turnEnds
    this.#turnEnds = performance.now() + TURN_MS
    setImmediate(() => {
      this.#turnEnds = undefined
      this.#wake()
    })
    return true
  }

  #takeBatch(first: Entry<Value>, next: () => Entry<Value> | undefined): Entry<Value>[] {
    const batch = [this.#take(first)]
    const size = this.#options.batched ? first.batchSize : 1
    for (let entry = next(); batch.length < size && entry?.batchSize === size; entry = next())
      batch.push(this.#take(entry))
    return batch
  }

  #take(entry: Entry<Value>): Entry<Value> {
    unschedule(entry)
    entry.running = { version: entry.version, epoch: this.#epoch, result: entry.waiting }
    entry.waiting = undefined
    this.entries.file(entry)
    return entry
  }

  async #load(batch: Entry<Value>[], lane: 'foreground' | 'background'): Promise<void> {
    const { database } = this.#options
    const startedAt = performance.now()
    const result = await database.read(
      batch.map(({ key }) => key),
      lane,
      () => this.#wake(),
    )
    // Read afresh for each key: a listener may close the cache.
    const open = (): boolean => this.#state !== 'closed'
    if ('values' in result) {
      for (const [index, entry] of batch.entries())
        if (open()) this.#land(entry, result.values[index] as Value, startedAt)
    } else {
      const split = batch.length > 1 && !result.timedOut && !database.down
      const retryMs = backoff(batch[0]?.failures ?? 0, MAX_RETRY_MS)
      for (const entry of batch) {
        if (batch.length > 1 || !database.down) entry.batchSize = Math.ceil(batch.length / 2)
        if (open() && split) this.#tryAgain(entry)
        else if (open()) this.#fail(entry, result.error, retryMs)
      }
    }
    this.#wake()
  }

  #land(entry: Entry<Value>, value: Value, startedAt: number): void {
    const { version, epoch, result } = entry.running as Running<Value>
    const { maxAge, loaded } = this.#options
    const previous = entry.loaded
    result?.resolve(value)
    if (entry.released) return void this.#release(entry)
    this.#lastLanded = entry
    entry.loaded = { value, version, epoch, startedAt }
    entry.failures = 0
    entry.batchSize = MAX_BATCH
    if (this.#release(entry)) {
      if (version !== entry.version) this.#dirty.add(entry, 'changed')
      else this.#rereadIfDoubted(entry, performance.now())
      // Early enough to land before the value expires, and spread so that players who joined together drift apart.
      if (entry.pins > 0 && Number.isFinite(maxAge))
        this.#refreshIn(entry, startedAt + maxAge * (0.7 + Math.random() * 0.15) - performance.now())
    }
    loaded(entry.key, value, previous)
  }

  #fail(entry: Entry<Value>, error: unknown, retryMs: number): void {
    entry.failures++
    entry.running?.result?.reject(error)
    if (this.#release(entry)) this.#refreshIn(entry, retryMs)
    this.#options.failed(entry.key, error)
  }

  /** In a smaller batch, with its callers still waiting. */
  #tryAgain(entry: Entry<Value>): void {
    const result = entry.running?.result
    if (result) {
      entry.waiting ??= deferred()
      entry.waiting.promise.then(result.resolve, result.reject)
    }
    if (this.#release(entry)) this.#dirty.add(entry, 'changed')
  }

  /** Ends the entry's load. True if it is held, and nobody is waiting for another. */
  #release(entry: Entry<Value>): boolean {
    entry.running = undefined
    if (entry.waiting) this.#want(entry)
    else this.entries.file(entry)
    return !entry.waiting && (entry.pins > 0 || entry.loaded !== undefined)
  }

  #refreshIn(entry: Entry<Value>, ms: number): void {
    const refresh = (): void => {
      entry.timer = undefined
      this.refresh(entry, 'due')
    }
    entry.timer = setTimeout(refresh, Math.max(0, ms)).unref()
  }
}

function unschedule<Value>(entry: Entry<Value>): void {
  clearTimeout(entry.timer)
  entry.timer = undefined
  entry.queue?.remove(entry)
}
