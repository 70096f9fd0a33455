import { EventEmitter } from 'node:events'
import { CraftbusError, reasonOf, requireFunction } from '../../base/errors.ts'
import { guard, log } from '../../base/logger.ts'
import { backoff, type Deferred, deferred, pause, within } from '../../base/timing.ts'
import type { MessageBus } from '../../bus/message-bus.ts'
import type { Answer, Outcome } from './store.ts'

/** `unknown`: the answer to the final save's commit was lost, and the table no longer shows whether it landed. */
export type EndReason = 'released' | 'handed-over' | 'lost' | 'unknown'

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
  /** The leases are closing, and no save has succeeded for `patienceMs`. */
  isOutOfTime(): boolean
  /** Runs `work` after all earlier work on this key. */
  inTurn<Result>(work: () => Promise<Result>): Promise<Result>
  /** As `Store.write`, for this lease's row. `write` is given the user's `save`. */
  write(final: boolean, write: (save: (value: Value) => unknown) => Promise<unknown>): Promise<Outcome>
  ended(): void
}

const SOURCE_MS = 30_000
const MAX_RETRY_MS = 4000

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
  /** `stalled` while there is no final snapshot yet, and after a final save has failed. */
  #state: 'held' | Answer | 'ended' = 'held'
  /** The last final save that locked the row went on to commit, and may have landed although it failed. */
  #mayHaveCommitted = false
  /** Saves that wait for their turn share it, with the newest snapshot. */
  #waiting: { snapshot: Promise<Value>; done: Promise<void> } | undefined
  readonly #released: Deferred<void> = deferred()
  readonly #ended: Deferred<EndReason> = deferred()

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

  /** @internal What a newcomer is told while the lease has not ended. */
  get answer(): Answer {
    return this.#state === 'saving' ? 'saving' : 'stalled'
  }

  /** @internal */
  get ended(): Promise<EndReason> {
    return this.#ended.promise
  }

  /** It is asked as each save is called for. If the final one has passed, it is told so at once. */
  source(source: Source<Value>): void {
    this.#source = requireFunction('The source', source)
    if (!this.held) guard(this.#keeper.bus.logger, `The source of ${this.#keeper.what}`, source, { final: true })
  }

  /** Rejects with `LEASE_LOST` once the lease is no longer held. A failure is logged, so the promise may be dropped. */
  save(): Promise<void> {
    const saved = this.held ? this.#queueSave() : Promise.reject(this.#lost())
    saved.catch(() => {})
    return saved
  }

  /**
   * Saves, and lets go. Rejects with `LEASE_LOST`, with `SAVE_UNKNOWN`, or with `SAVE_FAILED` while the save goes on being
   * tried.
   */
  release(): Promise<void> {
    if (this.held) void this.#finish('released')
    return this.#released.promise
  }

  /** @internal Resolves once the lease has ended. */
  handOver(): Promise<EndReason> {
    if (this.held) void this.#finish('handed-over')
    return this.ended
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

  #queueSave(): Promise<void> {
    const snapshot = this.#snapshot(false)
    if (this.#waiting) this.#waiting.snapshot = snapshot
    else this.#waiting = { snapshot, done: this.#saveWaiting() }
    return this.#waiting.done
  }

  async #saveWaiting(): Promise<void> {
    const { bus, what, inTurn, write } = this.#keeper
    const outcome = await inTurn(async () => {
      const snapshot = this.#waiting?.snapshot as Promise<Value>
      this.#waiting = undefined
      const value = await snapshot
      return write(false, async (save) => save(value))
    }).catch((error) => {
      log(bus.logger, 'warn', `A save of ${what} failed`, error)
      throw error
    })
    if (outcome === 'written') return
    this.#end('lost')
    throw this.#lost()
  }

  /** Only closing gives up on a final save, since the next owner would load older data. */
  async #finish(reason: EndReason): Promise<void> {
    const { bus, what, patienceMs, isOutOfTime } = this.#keeper
    const started = performance.now()
    this.#state = 'stalled'
    let snapshot = this.#snapshot(true)
    snapshot.then(
      () => this.#advance('saving'),
      () => {},
    )
    let failure: unknown
    for (let failures = 0; ; failures++) {
      try {
        const outcome = await this.#saveFinal(snapshot)
        if (outcome === 'written' || (outcome === 'freed' && this.#mayHaveCommitted)) return this.#end(reason)
        break
      } catch (error) {
        failure = error
      }
      if (failures === 0) log(bus.logger, 'warn', `The final save of ${what} failed. Trying again`, failure)
      this.#advance('stalled')
      // A commit that may have landed is looked into at once, before a newcomer's take hides the evidence.
      if (this.#mayHaveCommitted && failures === 0) continue
      if (isOutOfTime()) break
      if (performance.now() - started >= patienceMs) this.#released.reject(this.#failed(failure))
      await pause(backoff(failures, MAX_RETRY_MS))
      snapshot = snapshot.catch(() => this.#snapshot(true))
      snapshot.catch(() => {})
    }
    this.#end(this.#mayHaveCommitted ? 'unknown' : 'lost', failure)
  }

  /** A snapshot that failed throws only once the row is locked, so that a lease which is another's by then still ends. */
  #saveFinal(snapshot: Promise<Value>): Promise<Outcome> {
    const { inTurn, write } = this.#keeper
    return inTurn(async () => {
      await snapshot.catch(() => {})
      return write(true, async (save) => {
        this.#mayHaveCommitted = false
        await save(await snapshot)
        this.#mayHaveCommitted = true
      })
    })
  }

  #advance(state: Answer): void {
    if (this.#state !== 'ended') this.#state = state
  }

  #end(reason: EndReason, error?: unknown): void {
    if (this.#state === 'ended') return
    const { bus, what, ended } = this.#keeper
    this.#state = 'ended'
    ended()
    this.#ended.resolve(reason)
    if (reason === 'lost' || reason === 'unknown') {
      this.#released.reject(error === undefined ? this.#lost() : this.#failed(error))
      const lost = `Lost the lease of ${what}, and with it all that was not saved`
      log(bus.logger, 'error', reason === 'lost' ? lost : `The final save of ${what} may or may not have landed`, error)
    } else this.#released.resolve()
    bus.emitOn(this, 'end', error === undefined ? { reason } : { reason, error })
  }

  #lost(): CraftbusError {
    return new CraftbusError('LEASE_LOST', `This server no longer holds the lease of ${this.#keeper.what}`)
  }

  #failed(cause: unknown): CraftbusError {
    const [code, outcome] = this.#mayHaveCommitted
      ? (['SAVE_UNKNOWN', 'may or may not have landed'] as const)
      : (['SAVE_FAILED', 'failed'] as const)
    return new CraftbusError(code, `The final save of ${this.#keeper.what} ${outcome}: ${reasonOf(cause)}`, { cause })
  }
}
