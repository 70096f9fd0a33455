import { CraftbusError, MAX_DELAY_MS, requireFunction, requireInRange } from '../../base/errors.ts'
import { printable } from '../../base/text.ts'
import type { MessageBus } from '../../bus/message-bus.ts'
import { type LeaseTrouble, packTrouble } from '../../message/lease-trouble.ts'
import { Message } from '../../message/message.ts'
import { Acquisition } from './acquisition.ts'
import { connectionsOf, type LeaseDatabase, requireName, rowKeyOf } from './arguments.ts'
import { Holdings } from './holdings.ts'
import { Lease } from './lease.ts'
import { outgoing } from './mail/letter.ts'
import { PostOffice } from './mail/post-office.ts'
import { answerNewcomers, typeOf } from './questions.ts'
import { CHECK_MS, Store } from './store.ts'
import { Watch } from './watch.ts'

export interface LeasesOptions<Value, Transaction> {
  /** What is leased, such as "inventory". Every server gives the same. */
  name: string
  /** It may run again after a deadlock. */
  load(transaction: Transaction, key: string): Value | PromiseLike<Value>
  /** It must write only through `transaction`. It may run again after a failure. */
  save(transaction: Transaction, key: string, value: Value): unknown
  /** Milliseconds for which a frozen owner is waited for. Default: 10,000. */
  takeOverAfter?: number
  /** Milliseconds between the queries with which this server looks for newcomers and mail while it holds leases. Default: 1,000. */
  checkEvery?: number
}

const MAX_ACQUIRING = 10_000
const MAX_CHECK_MS = 3_600_000

/** One server at a time owns a key, and only the owner can save it. The table decides that, and the bus makes it fast. */
export class Leases<Value, Transaction> {
  readonly #bus: MessageBus
  readonly #options: Required<LeasesOptions<Value, Transaction>>
  readonly #store: Store<Transaction>
  readonly #holdings = new Holdings<Value>()
  readonly #watch: Watch
  readonly #postOffice: PostOffice
  readonly #acquiring = new Map<Acquisition<Value, Transaction>, Promise<unknown>>()
  readonly #stopAnswering: () => void
  #closed: Promise<void> | undefined
  /** When a save last succeeded, or closing began. */
  #progressAt = 0

  constructor(bus: MessageBus, database: LeaseDatabase<Transaction>, options: LeasesOptions<Value, Transaction>) {
    const { name, load, save, takeOverAfter = 10_000, checkEvery = CHECK_MS } = options
    this.#bus = bus
    this.#options = {
      name: requireName(name),
      load: requireFunction('load', load),
      save: requireFunction('save', save),
      takeOverAfter: requireInRange('takeOverAfter', takeOverAfter, 1, MAX_DELAY_MS / 2),
      checkEvery: requireInRange('checkEvery', checkEvery, 1, MAX_CHECK_MS),
    }
    this.#store = new Store(connectionsOf(database), bus.serverId, this.#options)
    this.#watch = new Watch(this.#store, this.#holdings, { name, checkEvery, logger: bus.logger })
    this.#stopAnswering = answerNewcomers(bus, name, this.#holdings)
    this.#postOffice = new PostOffice(bus, this.#store, name, (keys) => this.#expectMail(keys))
  }

  /** Resolves once the old owner has saved, and this has loaded. Abort it if the player quits meanwhile. */
  acquire(key: string, options?: { signal?: AbortSignal }): Promise<Lease<Value>> {
    return this.#acquire(key, options?.signal, (acquisition) => acquisition.demand())
  }

  /** Like `acquire`, but resolves with undefined if a living server has or awaits the lease, and leaves that server in peace. */
  tryAcquire(key: string, options?: { signal?: AbortSignal }): Promise<Lease<Value> | undefined> {
    return this.#acquire(key, options?.signal, (acquisition) => acquisition.takeIfVacant())
  }

  /** Stores a letter for the key's owner, now or to come. A letter with an `id` that the key has had already adds nothing. */
  async post(key: string, payload: string, { id }: { id?: string } = {}): Promise<void> {
    if (this.#closed) throw closed()
    await this.#postOffice.post(outgoing(key, payload, id))
  }

  /** Releases every lease, and waits for posts. Call it before `bus.unregister()`. Rejects if a lease could not be saved. */
  close(): Promise<void> {
    this.#closed ??= this.#close()
    return this.#closed
  }

  async #close(): Promise<void> {
    this.#progressAt = performance.now()
    for (const acquisition of this.#acquiring.keys()) acquisition.abort(closed())
    const finish = async (lease: Lease<Value>): Promise<void> => {
      const released = lease.release()
      const reason = await lease.ended
      if (reason === 'lost' || reason === 'unknown') await released
    }
    const releases = [...this.#holdings.held.values()].map(finish)
    await Promise.allSettled([...releases, ...this.#acquiring.values(), this.#postOffice.close()])
    this.#stopAnswering()
    await Promise.all(releases)
  }

  async #acquire<Result>(
    key: string,
    signal: AbortSignal | undefined,
    run: (acquisition: Acquisition<Value, Transaction>) => Promise<Result>,
  ): Promise<Result> {
    if (this.#closed) throw closed()
    if (this.#acquiring.size >= MAX_ACQUIRING)
      throw new CraftbusError('REFUSED', `${MAX_ACQUIRING} leases are already being acquired`)
    signal?.throwIfAborted()
    const { name, takeOverAfter, load } = this.#options
    const acquisition = new Acquisition(rowKeyOf(key), {
      bus: this.#bus,
      store: this.#store,
      watch: this.#watch,
      holdings: this.#holdings,
      name,
      takeOverAfter,
      what: this.#describe(key),
      reportTakenFrom: (from) => this.#report({ what: 'taken', key: rowKeyOf(key), from }),
      load: (transaction) => load(transaction, key),
      makeLease: (value, token) => this.#makeLease(key, value, token),
    })
    const abort = (): void => acquisition.abort(signal?.reason)
    const acquired = run(acquisition)
    signal?.addEventListener('abort', abort)
    this.#acquiring.set(acquisition, acquired)
    try {
      return await acquired
    } finally {
      this.#acquiring.delete(acquisition)
      signal?.removeEventListener('abort', abort)
      acquisition.abort()
    }
  }

  #makeLease(key: string, value: Value, token: number): Lease<Value> {
    const { save, takeOverAfter } = this.#options
    const { turns, held } = this.#holdings
    const store = this.#store
    const rowKey = rowKeyOf(key)
    const lease: Lease<Value> = new Lease(key, value, token, {
      bus: this.#bus,
      what: this.#describe(key),
      patienceMs: takeOverAfter,
      isOutOfTime: () => this.#closed !== undefined && performance.now() - this.#progressAt >= takeOverAfter,
      inTurn: (work) => turns.run(rowKey, work),
      write: async (final, write) => {
        const outcome = await store.write(rowKey, { token, final }, (transaction, sql) =>
          write({ value: (saved) => save(transaction, key, saved), mail: (changes) => store.mail.store(sql, changes) }),
        )
        this.#progressAt = performance.now()
        return outcome
      },
      listMail: (known, more) => store.statements((sql) => store.mail.list(sql, rowKey, known, more)),
      mailSaved: (changes) => this.#postOffice.saved(changes),
      report: (what) => this.#report({ what, key: rowKey }),
      ended: () => {
        if (held.get(rowKey) === lease) held.delete(rowKey)
      },
    })
    return lease
  }

  #expectMail(rowKeys: string[]): void {
    for (const key of rowKeys) this.#holdings.held.get(key)?.mailbox.expectMail()
    for (const acquisition of this.#acquiring.keys()) acquisition.expectsMail ||= rowKeys.includes(acquisition.key)
  }

  #report(trouble: Omit<LeaseTrouble, 'lease'>): void {
    const bus = this.#bus
    if (bus.registered)
      bus.attempt(new Message(typeOf(this.#options.name), bus.serverId, packTrouble(trouble)), 'handled')
  }

  #describe(key: string): string {
    return printable(`the ${this.#options.name} of ${key}`)
  }
}

const closed = (): CraftbusError => new CraftbusError('CLOSED', 'The leases are closed')
