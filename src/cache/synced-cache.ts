import { EventEmitter } from 'node:events'
import { isDeepStrictEqual } from 'node:util'
import { CraftbusError, MAX_DELAY_MS, requireInRange } from '../base/errors.ts'
import { type Logger, QuietLog } from '../base/logger.ts'
import { clip } from '../base/text.ts'
import { requireFunction } from '../bus/handlers.ts'
import type { MessageBus } from '../bus/message-bus.ts'
import type { Gap } from '../bus/transport.ts'
import { Announcer } from './announcer.ts'
import { Database, type Rows, readInBatches, readOneByOne } from './database.ts'
import type { Entry } from './entry.ts'
import { Loader } from './loader.ts'

export interface SyncedCacheOptions<Value> {
  /** The message type that says a key has changed. The payload is the key. */
  type: string
  /** Reads one key from the database that writes go to, not from a replica that may lag. */
  load(key: string): Value | PromiseLike<Value>
  /** Milliseconds for which a value counts as fresh. Default: five minutes. 0 or Infinity turns it off. */
  maxAge?: number
  /** Keys held besides the pinned ones. Default: 10,000. */
  maxEntries?: number
  /** Background loads at once. Default: 8. */
  concurrency?: number
  /** Milliseconds after which a load counts as failed. Default: 30,000. */
  loadTimeout?: number
}

export interface BatchedCacheOptions<Value> extends Omit<SyncedCacheOptions<Value>, 'load'> {
  /** Reads up to 500 keys into a `Map`. A key that it leaves out is `undefined`. */
  loadMany(keys: string[]): Rows<Value> | PromiseLike<Rows<Value>>
  /** Not used, so that a key has one value however it is read. */
  load?: SyncedCacheOptions<Value>['load']
}

export interface CacheEvents<Value> {
  change: [{ key: string; value: Value; previous: Value | undefined }]
  loadError: [{ key: string; error: unknown }]
}

/** Even at three bytes a character, a message with such a key fits. */
const MAX_KEY_LENGTH = 4096

/** A read-through cache that re-reads whenever any member of the bus changes a key, or a message may have been lost. */
export class SyncedCache<Value> extends EventEmitter<CacheEvents<Value>> {
  /** @internal */
  readonly logger: Logger
  readonly #type: string
  readonly #loader: Loader<Value>
  readonly #announcer: Announcer
  readonly #log: QuietLog
  readonly #detach: () => void
  #closed = false

  constructor(bus: MessageBus, options: SyncedCacheOptions<Value> | BatchedCacheOptions<Value>) {
    super()
    const { type, load, loadMany } = options as Partial<BatchedCacheOptions<Value>> & { type: string }
    const { maxAge = 300_000, maxEntries = 10_000, concurrency = 8, loadTimeout = 30_000 } = options
    this.logger = bus.logger
    this.#type = type
    this.#log = new QuietLog(bus.logger)
    this.#announcer = new Announcer(bus, type)
    this.#loader = new Loader({
      database: new Database(
        loadMany
          ? readInBatches(requireFunction('loadMany', loadMany))
          : readOneByOne(requireFunction('load or loadMany', load as NonNullable<typeof load>)),
        Math.ceil(requireInRange('concurrency', concurrency, 1, 10_000)),
        requireInRange('loadTimeout', loadTimeout, 1, MAX_DELAY_MS),
      ),
      batched: Boolean(loadMany),
      maxAge: maxAge === 0 || maxAge === Infinity ? Infinity : requireInRange('maxAge', maxAge, 1, MAX_DELAY_MS),
      maxEntries: Math.floor(requireInRange('maxEntries', maxEntries, 1, 2 ** 24)),
      loaded: (key, value, previous) => {
        if (this.listenerCount('change') === 0 || (previous && isDeepStrictEqual(previous.value, value))) return
        bus.emitOn(this, 'change', { key, value, previous: previous?.value })
      },
      failed: (key, error) => {
        this.#log.warn('load', `Failed to load ${clip(key, 100)} for the ${type} cache`, error)
        bus.emitOn(this, 'loadError', { key, error })
      },
    })
    // What was read before the bus could hear is as suspect as what was held through a gap.
    const resync = (gap?: Gap): void => {
      this.#announcer.resume()
      if ((gap?.type ?? type) === type) this.#loader.doubtAll()
    }
    const unsubscribe = bus.subscribe(type, ({ payload }) => this.#invalidate(payload))
    bus.on('gap', resync).on('ready', resync)
    this.#detach = () => {
      unsubscribe()
      bus.off('gap', resync).off('ready', resync)
    }
  }

  /** @internal */
  get closed(): boolean {
    return this.#closed
  }

  /** A value from a load that began after the last change known now. Rejects if that load fails. */
  async get(key: string): Promise<Value> {
    const entry = this.#loader.entries.useOrAdd(this.#check(key))
    return entry.loaded && this.#isFresh(entry) ? entry.loaded.value : this.#loader.read(entry)
  }

  /** What is held now, without waiting. `stale` means that a newer value may exist, and is being fetched. */
  peek(key: string): { value: Value; stale: boolean } | undefined {
    const entry = this.#loader.entries.use(key)
    if (!entry?.loaded) return undefined
    const { value } = entry.loaded
    const stale = !this.#isFresh(entry)
    // Any other cause of staleness has its re-read on the way.
    if (stale && this.#loader.isCurrent(entry, entry.loaded)) this.#loader.refresh(entry, 'due')
    return { value, stale }
  }

  /**
   * Saves, tells the other members, and re-reads. Resolves with what `save` returned, and rejects only if `save` does.
   * A failed save is announced too, since it may have changed something first.
   */
  async update<Result>(key: string, save: () => Result | PromiseLike<Result>): Promise<Result> {
    this.#check(key)
    requireFunction('save', save)
    let result: Result
    try {
      result = await save()
    } finally {
      this.#invalidate(key)
      this.#announcer.announce(key)
    }
    if (!this.#closed) await this.get(key).catch(() => {})
    return result
  }

  /** For a write that did not go through `update`. Call it after the commit. */
  announce(key: string): void {
    this.#invalidate(this.#check(key))
    this.#announcer.announce(key)
  }

  /** For a bulk edit: every member's cache of this type re-reads all that it holds. Call it after the commit. */
  announceAll(): void {
    this.#check('')
    this.#loader.doubtAll()
    this.#announcer.announceAll()
  }

  /** Loads the key afresh, and keeps it loaded and up to date until the returned function is called. */
  pin(key: string): () => void {
    const { entries } = this.#loader
    const entry = entries.useOrAdd(this.#check(key))
    entry.pins++
    entry.version++
    entries.file(entry)
    void this.#loader.read(entry)
    let pinned = true
    return () => {
      if (!pinned || this.#closed) return
      pinned = false
      if (--entry.pins === 0) entry.loaded = undefined
      entries.file(entry)
    }
  }

  /** Stops listening and drops everything. Close a cache before unregistering its bus. */
  close(): void {
    if (this.#closed) return
    this.#closed = true
    this.#detach()
    if (!this.#announcer.close())
      this.#log.warn('close', `Closed the ${this.#type} cache with changes that no other member was told of`)
    this.#loader.close(new CraftbusError('CLOSED', 'The cache was closed'))
    this.#log.close()
  }

  #check(key: string): string {
    if (this.#closed) throw new CraftbusError('CLOSED', 'The cache is closed')
    if (typeof key === 'string' && key.length <= MAX_KEY_LENGTH) return key
    throw new CraftbusError('INVALID_ARGUMENT', `A key must be a string of at most ${MAX_KEY_LENGTH} characters`)
  }

  #invalidate(key: string): void {
    const entry = this.#loader.entries.find(key)
    if (!entry) return
    entry.version++
    this.#loader.refresh(entry, 'changed')
  }

  #isFresh(entry: Entry<Value>): boolean {
    return this.#loader.isCurrent(entry, entry.loaded) && performance.now() < (entry.loaded?.expiresAt ?? 0)
  }
}
