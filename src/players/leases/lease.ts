import { EventEmitter } from 'node:events'
import { CraftbusError, reasonOf, requireFunction } from '../../base/errors.ts'
import { guard, log } from '../../base/logger.ts'
import { backoff, type Deferred, deferred, pause } from '../../base/timing.ts'
import type { MessageBus } from '../../bus/message-bus.ts'
import type { LeaseTrouble } from '../../message/lease-trouble.ts'
import { Ledger } from './mail/ledger.ts'
import { outgoing } from './mail/letter.ts'
import { Mailbox, type MailHandler } from './mail/mailbox.ts'
import type { Listed, MailChanges } from './mail/table.ts'
import { type Snapshot, Snapshots, type Source } from './snapshots.ts'
import type { Answer, Outcome } from './store.ts'

/** `unknown`: the answer to the final save's commit was lost, and the table no longer shows whether it landed. */
export type EndReason = 'released' | 'handed-over' | 'lost' | 'unknown'

export interface LeaseEvents {
  /** `error` is why the final save failed, if it did. */
  end: [{ reason: EndReason; error?: unknown }]
}

/** What a save may write, inside its transaction. */
export interface Writer<Value> {
  /** The user's `save`. */
  value(value: Value): unknown
  mail(changes: MailChanges): Promise<void>
}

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
  /** As `Store.write`, for this lease's row. */
  write(final: boolean, write: (writer: Writer<Value>) => Promise<void>): Promise<Outcome>
  /** As `MailTable.list`, for this lease's key. */
  listMail(known: number[], more: number): Promise<Listed[]>
  mailSaved(changes: MailChanges): void
  /** Tells the relay's doctor. */
  report(what: LeaseTrouble['what']): void
  ended(): void
}

const MAX_RETRY_MS = 4000
/** A final save that keeps failing is reported again after this many tries, since the relay may have restarted. */
const TRIES_PER_REPORT = 20
/** It rolls back the save of a torn snapshot. */
const TORN = new Error('Mail changed the value while it was being saved')

/** One server's ownership of one key. */
export class Lease<Value> extends EventEmitter<LeaseEvents> {
  readonly key: string
  /** What is saved, unless there is a source. */
  value: Value
  /** @internal */
  readonly token: number
  /** @internal */
  readonly mailbox: Mailbox
  readonly #keeper: Keeper<Value>
  readonly #ledger = new Ledger()
  readonly #snapshots: Snapshots<Value>
  /** `stalled` while there is no final snapshot yet, and after a final save has failed. */
  #state: 'held' | Answer | 'ended' = 'held'
  /** The last final save that locked the row went on to commit, and may have landed although it failed. */
  #mayHaveCommitted = false
  /** Saves that wait for their turn share it, with the newest snapshot. */
  #waiting: { snapshot: Promise<Snapshot<Value>>; done: Promise<void> } | undefined
  readonly #released: Deferred<void> = deferred()
  readonly #ended: Deferred<EndReason> = deferred()

  /** @internal */
  constructor(key: string, value: Value, token: number, keeper: Keeper<Value>) {
    super()
    this.key = key
    this.value = value
    this.token = token
    this.#keeper = keeper
    const { what, bus, listMail: list } = keeper
    const addressee = { what, logger: bus.logger, list, isHeld: () => this.held, save: () => this.save() }
    this.mailbox = new Mailbox(addressee, this.#ledger)
    this.#snapshots = new Snapshots(this, this.#ledger, this.mailbox)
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
    this.#snapshots.source = requireFunction('The source', source)
    if (!this.held) guard(this.#keeper.bus.logger, `The source of ${this.#keeper.what}`, source, { final: true })
  }

  /** The handler is given each letter for this key, and a save follows. It takes the place of any earlier handler. */
  receive(handler: MailHandler): void {
    this.mailbox.receive(handler)
  }

  /** The next save stores the letter, together with its snapshot. Throws `LEASE_LOST` once the lease is no longer held. */
  post(key: string, payload: string): void {
    if (!this.held) throw this.#lost()
    this.#ledger.posted(outgoing(key, payload))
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

  #queueSave(): Promise<void> {
    const snapshot = this.#snapshots.take(false)
    if (this.#waiting) this.#waiting.snapshot = snapshot
    else this.#waiting = { snapshot, done: this.#saveWaiting() }
    return this.#waiting.done
  }

  async #saveWaiting(): Promise<void> {
    const { bus, what, inTurn } = this.#keeper
    const outcome = await inTurn(async () => {
      const snapshot = this.#waiting?.snapshot as Promise<Snapshot<Value>>
      this.#waiting = undefined
      return (await snapshot).isTorn() ? 'torn' : this.#write(snapshot, false)
    }).catch((error) => {
      if (error === TORN) return 'torn'
      log(bus.logger, 'warn', `A save of ${what} failed`, error)
      throw error
    })
    if (outcome === 'written') return
    if (outcome === 'torn') return this.held ? this.#queueSave() : this.#released.promise
    this.#end('lost')
    throw this.#lost()
  }

  /** Only closing gives up on a final save, since the next owner would load older data. */
  async #finish(reason: EndReason): Promise<void> {
    const { bus, what, patienceMs, isOutOfTime, inTurn, report } = this.#keeper
    const started = performance.now()
    this.#state = 'stalled'
    let snapshot = this.#snapshots.take(true)
    snapshot.then(
      () => this.#advance('saving'),
      () => {},
    )
    let failure: unknown
    for (let failures = 0; ; failures++) {
      try {
        const outcome = await inTurn(() => this.#write(snapshot, true))
        if (outcome !== 'written' && !(outcome === 'freed' && this.#mayHaveCommitted)) break
        if (failures > 0) report('saved')
        return this.#end(reason)
      } catch (error) {
        failure = error
      }
      if (failures === 0) log(bus.logger, 'warn', `The final save of ${what} failed. Trying again`, failure)
      if (failures % TRIES_PER_REPORT === 0) report('failing')
      this.#advance('stalled')
      // A commit that may have landed is looked into at once, before a newcomer's take hides the evidence.
      if (this.#mayHaveCommitted && failures === 0) continue
      if (isOutOfTime()) break
      if (performance.now() - started >= patienceMs) this.#released.reject(this.#failed(failure))
      await pause(backoff(failures, MAX_RETRY_MS))
      snapshot = snapshot.catch(() => this.#snapshots.take(true))
      snapshot.catch(() => {})
    }
    this.#end(this.#mayHaveCommitted ? 'unknown' : 'lost', failure)
  }

  /** A snapshot that failed throws only once the row is locked, so that a lease which is another's by then still ends. */
  async #write(snapshot: Promise<Snapshot<Value>>, final: boolean): Promise<Outcome> {
    await snapshot.catch(() => {})
    const outcome = await this.#keeper.write(final, async (writer) => {
      const { value, version, isTorn } = await snapshot
      this.#mayHaveCommitted = false
      await writer.value(value)
      if (isTorn()) throw TORN
      await writer.mail(this.#ledger.upTo(version))
      this.#mayHaveCommitted = final
    })
    if (outcome !== 'written') return outcome
    const changes = this.#ledger.saved((await snapshot).version)
    this.mailbox.forget(changes.done)
    this.#keeper.mailSaved(changes)
    return outcome
  }

  #advance(state: Answer): void {
    if (this.#state !== 'ended') this.#state = state
  }

  #end(reason: EndReason, error?: unknown): void {
    if (this.#state === 'ended') return
    const { bus, what, report, ended } = this.#keeper
    this.#state = 'ended'
    ended()
    this.#ended.resolve(reason)
    if (reason === 'lost' || reason === 'unknown') {
      this.#released.reject(error === undefined ? this.#lost() : this.#failed(error))
      const lost = `Lost the lease of ${what}, and with it all that was not saved`
      log(bus.logger, 'error', reason === 'lost' ? lost : `The final save of ${what} may or may not have landed`, error)
      report(reason)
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
