import { EventEmitter } from 'node:events'
import { isDeepStrictEqual } from 'node:util'
import { CraftbusError, MAX_DELAY_MS, requireFunction, requireInRange } from '../base/errors.ts'
import { type Logger, QuietLog } from '../base/logger.ts'
import { clip } from '../base/text.ts'
import type { MessageBus } from '../bus/message-bus.ts'
import { Announcer } from './announcer.ts'
import { Database } from './database.ts'
import { DEAF_TRUST_MS, DeafWatch } from './deaf-watch.ts'
import type { Entry } from './entry.ts'
import { Loader } from './loader.ts'
import { type Rows, readInBatches, readOneByOne } from './reads.ts'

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
  readonly #maxAge: number
  readonly #heardUntil: () => number
  readonly #deafWatch: DeafWatch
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
    this.#maxAge = maxAge === 0 || maxAge === Infinity ? Infinity : requireInRange('maxAge', maxAge, 1, MAX_DELAY_MS)
    this.#heardUntil = () => bus.heardUntil(type)
    this.#deafWatch = new DeafWatch(this.#heardUntil, () => {
      for (const entry of this.#loader.entries.pinned()) this.#loader.refresh(entry, 'due')
    })
    this.#loader = new Loader({
      database: new Database(
        loadMany
          ? readInBatches(requireFunction('loadMany', loadMany))
          : readOneByOne(requireFunction('load or loadMany', load as NonNullable<typeof load>)),
        Math.ceil(requireInRange('concurrency', concurrency, 1, 10_000)),
        requireInRange('loadTimeout', loadTimeout, 1, MAX_DELAY_MS),
      ),
      batched: Boolean(loadMany),
      maxAge: this.#maxAge,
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
    const retry = (): void => this.#announcer.resume()
    const unwatch = bus.watchers.add(type, {
      changed: (key) => this.#invalidate(key),
      doubt: () => this.#loader.doubtAll(),
    })
    bus.on('ready', retry)
    this.#detach = () => {
      unwatch()
      bus.off('ready', retry)
    }
  }

  /** @internal */
  get closed(): boolean {
    return this.#closed
  }

  /** A value from a load that began after the last change known now. Rejects if that load fails. */
  async get(key: string): Promise<Value> {
    const entry = this.#loader.entries.useOrAdd(this.#check(key))
    return this.#use(entry) === 'fresh' ? (entry.loaded?.value as Value) : this.#loader.read(entry)
  }

  /** What is held now, without waiting. `stale` means that a newer value may exist, and is being fetched. */
  peek(key: string): { value: Value; stale: boolean } | undefined {
    const entry = this.#loader.entries.use(key)
    if (!entry?.loaded) return undefined
    const { value } = entry.loaded
    const state = this.#use(entry)
    // One that has changed has its re-read on the way.
    if (state === 'old') this.#loader.refresh(entry, 'due')
    return { value, stale: state !== 'fresh' }
  }

  /**
   * Saves, tells the other members, and re-reads. Resolves with what `save` returned, and rejects only if `save` does.
   * A failed save is announced too, since it may have changed something first.
   */
  async update<Result>(key: string, save: () => Result | PromiseLike<Result>): Promise<Result> {
    this.#check(key)
    const result = await this.#announcer.around(key, requireFunction('save', save))
    if (!this.#closed) await this.get(key).catch(() => {})
    return result
  }

  /** For a write that did not go through `update`. Call it after the commit. */
  announce(key: string): void {
    this.#announcer.announce(this.#check(key))
  }

  /** For a bulk edit: every member's cache of this type re-reads all that it holds. Call it after the commit. */
  announceAll(): void {
    this.#check('')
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
    this.#deafWatch.pinned()
    let pinned = true
    return () => {
      if (!pinned || this.#closed) return
      pinned = false
      this.#deafWatch.released()
      if (--entry.pins > 0) return
      entry.loaded = undefined
      entry.released = true
      entries.file(entry)
    }
  }

  /** Stops listening and drops everything. Close a cache before unregistering its bus. */
  close(): void {
    if (this.#closed) return
    this.#closed = true
    this.#detach()
    this.#deafWatch.close()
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
    for (const entry of this.#loader.entries.alike(key)) {
      entry.version++
      this.#loader.refresh(entry, 'changed')
    }
  }

  /** An `old` value has no known change, but may have one that nobody announced, or that this member could not hear. */
  #use(entry: Entry<Value>): 'fresh' | 'old' | 'changed' {
    const { loaded } = entry
    const now = performance.now()
    entry.use(now)
    if (!loaded || !this.#loader.isCurrent(entry, loaded)) return 'changed'
    const age = now - loaded.startedAt
    return age < this.#maxAge && (age < DEAF_TRUST_MS || now - this.#heardUntil() < DEAF_TRUST_MS) ? 'fresh' : 'old'
  }
}
