import { EventEmitter } from 'node:events'
import { CraftbusError, reasonOf, requireFunction } from '../../base/errors.ts'
import { guard, log } from '../../base/logger.ts'
import { backoff, type Deferred, deferred, pause, within } from '../../base/timing.ts'
import type { MessageBus } from '../../bus/message-bus.ts'

export type EndReason = 'released' | 'handed-over' | 'lost'

export interface LeaseEvents {
  /** `error` is why the final save failed, if it did. */
  end: [{ reason: EndReason; error?: unknown }]
}

export type Source<Value> = (save: { final: boolean }) => Value | PromiseLike<Value>

/** What a lease needs of its `Leases`. */
export interface Keeper<Value> {
  readonly bus: MessageBus
  /** For the log. */
  readonly what: string
  readonly patienceMs: number
  isClosing(): boolean
  /** A save has its turn and its snapshot, and not yet its row. */
  awaitsDatabase(): boolean
  /** Saves what `snapshot` gives when this key's turn comes. False if the lease is another's by then. */
  write(snapshot: () => Promise<Value>, final: boolean): Promise<boolean>
  ended(): void
}

const SOURCE_MS = 30_000
const MAX_RETRY_MS = 1000
/** A final save is tried for this long. Until then, a newcomer is refused instead of being given older data. */
const FINAL_SAVE_MS = 300_000

/** One server's ownership of one key. */
export class Lease<Value> extends EventEmitter<LeaseEvents> {
  readonly key: string
  /** What is saved, unless there is a source. */
  value: Value
  /** @internal */
  readonly token: number
  readonly #keeper: Keeper<Value>
  #source: Source<Value> | undefined
  #snapshots = 0
  #state: 'held' | 'finishing' | 'ended' = 'held'
  /** Saves that wait for their turn share it, with the newest snapshot. */
  #waiting: { snapshot: Promise<Value>; done: Promise<void> } | undefined
  readonly #released: Deferred<void> = deferred()
  /** What a newcomer is told. */
  readonly #answer: Deferred<'free' | 'failing'> = deferred()

  /** @internal */
  constructor(key: string, value: Value, token: number, keeper: Keeper<Value>) {
    super()
    this.key = key
    this.value = value
    this.token = token
    this.#keeper = keeper
  }

  /** False once the final snapshot has been taken, or the lease is lost. Changes made after that are never saved. */
  get held(): boolean {
    return this.#state === 'held'
  }

  /** It is asked as each save is called for. If the final one has passed, it is told so at once. */
  source(source: Source<Value>): void {
    this.#source = requireFunction('The source', source)
    if (!this.held) guard(this.#keeper.bus.logger, `The source of ${this.#keeper.what}`, source, { final: true })
  }

  /** Rejects with `LEASE_LOST` once the lease is no longer held. */
  async save(): Promise<void> {
    if (!this.held) throw this.#lost()
    const snapshot = this.#snapshot(false)
    if (this.#waiting) this.#waiting.snapshot = snapshot
    else this.#waiting = { snapshot, done: this.#saveWaiting() }
    return this.#waiting.done
  }

  /** Saves, and lets go. Rejects with `LEASE_LOST`, or with `SAVE_FAILED` while the save goes on being tried. */
  release(): Promise<void> {
    if (this.held) void this.#finish('released')
    return this.#released.promise
  }

  /** @internal */
  handOver(): Promise<'free' | 'failing'> {
    if (this.held) void this.#finish('handed-over')
    return this.#answer.promise
  }

  #snapshot(final: boolean): Promise<Value> {
    const source = this.#source
    const number = ++this.#snapshots
    const take = async (): Promise<Value> => {
      if (!source) return this.value
      const value = await within(SOURCE_MS, 'The source', source({ final }))
      if (number === this.#snapshots) this.value = value
      return value
    }
    const snapshot = take()
    // Its turn may come later, or never.
    snapshot.catch(() => {})
    return snapshot
  }

  async #saveWaiting(): Promise<void> {
    const newest = (): Promise<Value> => {
      const snapshot = this.#waiting?.snapshot as Promise<Value>
      this.#waiting = undefined
      return snapshot
    }
    if (await this.#keeper.write(newest, false)) return
    this.#end('lost')
    throw this.#lost()
  }

  async #finish(reason: EndReason): Promise<void> {
    const { bus, what, patienceMs, isClosing, write } = this.#keeper
    const started = performance.now()
    this.#state = 'finishing'
    let snapshot = this.#snapshot(true)
    const stall = setTimeout(() => this.#reportStall(), patienceMs / 2).unref()
    void this.#answer.promise.then(() => clearTimeout(stall))
    let failure: unknown
    for (let failures = 0; this.#state === 'finishing'; failures++) {
      try {
        return (await write(() => snapshot, true)) ? this.#end(reason) : this.#end('lost', failure)
      } catch (error) {
        failure = error
      }
      if (failures === 0) log(bus.logger, 'warn', `The final save of ${what} failed. Trying again`, failure)
      this.#answer.resolve('failing')
      const elapsed = performance.now() - started
      if (elapsed >= patienceMs) this.#released.reject(this.#failed(failure))
      if (elapsed >= (isClosing() ? patienceMs : FINAL_SAVE_MS)) return this.#end('lost', failure)
      await pause(backoff(failures, MAX_RETRY_MS))
      snapshot = snapshot.catch(() => this.#snapshot(true))
      snapshot.catch(() => {})
    }
  }

  /** A pool with no connection to give fails later than a newcomer gives up, and must not pass for silence. */
  #reportStall(): void {
    const { bus, what, awaitsDatabase } = this.#keeper
    if (!awaitsDatabase()) return
    log(bus.logger, 'warn', `The final save of ${what} is still waiting for the database`)
    this.#answer.resolve('failing')
  }

  #end(reason: EndReason, error?: unknown): void {
    if (this.#state === 'ended') return
    const { bus, what, ended } = this.#keeper
    this.#state = 'ended'
    ended()
    this.#answer.resolve('free')
    if (reason !== 'lost') this.#released.resolve()
    else {
      this.#released.reject(error === undefined ? this.#lost() : this.#failed(error))
      log(bus.logger, 'error', `Lost the lease of ${what}, and with it all that was not saved`, error)
    }
    bus.emitOn(this, 'end', error === undefined ? { reason } : { reason, error })
  }

  #lost(): CraftbusError {
    return new CraftbusError('LEASE_LOST', `This server no longer holds the lease of ${this.#keeper.what}`)
  }

  #failed(cause: unknown): CraftbusError {
    return new CraftbusError('SAVE_FAILED', `The final save of ${this.#keeper.what} failed: ${reasonOf(cause)}`, {
      cause,
    })
  }
}
