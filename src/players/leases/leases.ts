import { CraftbusError, MAX_DELAY_MS, requireFunction, requireInRange } from '../../base/errors.ts'
import { log } from '../../base/logger.ts'
import { printable } from '../../base/text.ts'
import type { MessageBus } from '../../bus/message-bus.ts'
import { connectionsOf, type LeaseDatabase, requireName, rowKeyOf } from './arguments.ts'
import { Lease } from './lease.ts'
import { answerNewcomers, keepAsking } from './questions.ts'
import { type Answer, CHECK_MS, type LeaseRow, Store, type Take } from './store.ts'
import { Turns } from './turns.ts'
import { overtaken, Wait } from './wait.ts'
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
  /** Milliseconds between the queries with which this server looks for newcomers while it holds leases. Default: 1,000. */
  checkEvery?: number
}

/** One call of `acquire`. `key` is as the user gave it, and `id` is as the table has it. */
interface Claim {
  key: string
  id: string
  ticket: number
  signal: AbortSignal
}

const MAX_ACQUIRING = 10_000
const MAX_CHECK_MS = 3_600_000

/** One server at a time owns a key, and only the owner can save it. The table decides that, and the bus makes it fast. */
export class Leases<Value, Transaction> {
  readonly #bus: MessageBus
  readonly #options: Required<LeasesOptions<Value, Transaction>>
  readonly #store: Store<Transaction>
  readonly #watch: Watch
  readonly #turns = new Turns<string>()
  /** By their keys in the table. */
  readonly #held = new Map<string, Lease<Value>>()
  /** The tokens of rows that this server has taken, while the commit's answer is on its way. */
  readonly #taking = new Map<string, number>()
  readonly #acquiring = new Map<AbortController, Promise<unknown>>()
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
    this.#watch = new Watch(
      this.#store,
      {
        isEmpty: () => this.#held.size + this.#taking.size === 0,
        keys: () => [...this.#held.keys(), ...this.#taking.keys()],
        see: (id, row) => this.#answerInTable(id, row),
      },
      { name, checkEvery, logger: bus.logger },
    )
    this.#stopAnswering = answerNewcomers(bus, name, (id, ticket) => this.#handOver(id, ticket))
  }

  /** Resolves once the old owner has saved, and this has loaded. Abort it if the player quits meanwhile. */
  async acquire(key: string, { signal }: { signal?: AbortSignal } = {}): Promise<Lease<Value>> {
    if (this.#closed) throw closed()
    if (this.#acquiring.size >= MAX_ACQUIRING)
      throw new CraftbusError('REFUSED', `${MAX_ACQUIRING} leases are already being acquired`)
    signal?.throwIfAborted()
    const stop = new AbortController()
    const abort = (): void => stop.abort(signal?.reason)
    const acquired = this.#acquire(key, rowKeyOf(key), stop.signal)
    signal?.addEventListener('abort', abort)
    this.#acquiring.set(stop, acquired)
    try {
      return await acquired
    } finally {
      this.#acquiring.delete(stop)
      signal?.removeEventListener('abort', abort)
      stop.abort()
    }
  }

  /** Releases every lease. Call it before `bus.unregister()`. Rejects if any could not be saved. */
  close(): Promise<void> {
    this.#closed ??= this.#close()
    return this.#closed
  }

  async #close(): Promise<void> {
    this.#progressAt = performance.now()
    for (const stop of this.#acquiring.keys()) stop.abort(closed())
    const finish = async (lease: Lease<Value>): Promise<void> => {
      const released = lease.release()
      const reason = await lease.ended
      if (reason === 'lost' || reason === 'unknown') await released
    }
    const releases = [...this.#held.values()].map(finish)
    await Promise.allSettled([...releases, ...this.#acquiring.values()])
    this.#stopAnswering()
    await Promise.all(releases)
  }

  async #acquire(key: string, id: string, signal: AbortSignal): Promise<Lease<Value>> {
    const row = await this.#turns.run(id, () => {
      signal.throwIfAborted()
      return this.#store.takeTicket(id)
    })
    const claim = { key, id, ticket: row.ticket, signal }
    const lease = await (row.owner === undefined ? this.#take(claim) : this.#takeFrom(row.owner, row, claim))
    if (!lease) throw overtaken(this.#describe(key))
    return lease
  }

  async #takeFrom(owner: string, row: LeaseRow, claim: Claim): Promise<Lease<Value>> {
    const { key, id, ticket, signal } = claim
    const { name, takeOverAfter } = this.#options
    const wait = new Wait(id, row, { what: this.#describe(key), takeOverAfter })
    signal.addEventListener('abort', () => wait.abort(signal.reason))
    void keepAsking(this.#bus, { name, key: id, ticket, owner }, signal, (word) => wait.hear(word))
    const unfollow = this.#watch.follow(wait)
    try {
      for (;;) {
        signal.throwIfAborted()
        const isForced = (await wait.next()) === 'silent'
        const lease = await this.#take(claim, isForced ? (locked) => wait.isSilent(locked) : undefined)
        if (lease) return lease
      }
    } finally {
      unfollow()
    }
  }

  #take(
    { key, id, ticket, signal }: Claim,
    mayForce?: Take<Transaction, Value>['mayForce'],
  ): Promise<Lease<Value> | undefined> {
    const load = async (transaction: Transaction): Promise<Value> => {
      signal.throwIfAborted()
      const value = await this.#options.load(transaction, key)
      signal.throwIfAborted()
      this.#taking.set(id, ticket)
      this.#watch.start()
      return value
    }
    return this.#turns.run(id, async () => {
      signal.throwIfAborted()
      try {
        const taken = await this.#store.take(id, { ticket, mayForce, load })
        if (taken?.from !== undefined) {
          const line = `Took ${this.#describe(key)} over from ${taken.from}, which had not let go`
          log(this.#bus.logger, 'warn', `${line}. What it had not saved is lost`)
        }
        signal.throwIfAborted()
        return taken && this.#hold(key, id, taken.value, ticket)
      } catch (error) {
        // The take may have committed. A row that stays taken makes the next newcomer wait, as for a dead owner.
        if (this.#taking.has(id)) await this.#store.write(id, { token: ticket, final: true }, () => {}).catch(() => {})
        throw error
      } finally {
        this.#taking.delete(id)
      }
    })
  }

  #hold(key: string, id: string, value: Value, token: number): Lease<Value> {
    const { save, takeOverAfter } = this.#options
    const lease: Lease<Value> = new Lease(key, value, token, {
      bus: this.#bus,
      what: this.#describe(key),
      patienceMs: takeOverAfter,
      isOutOfTime: () => this.#closed !== undefined && performance.now() - this.#progressAt >= takeOverAfter,
      inTurn: (work) => this.#turns.run(id, work),
      write: async (final, write) => {
        const outcome = await this.#store.write(id, { token, final }, (transaction) =>
          write((saved) => save(transaction, key, saved)),
        )
        this.#progressAt = performance.now()
        return outcome
      },
      ended: () => {
        if (this.#held.get(id) === lease) this.#held.delete(id)
      },
    })
    // One that this server held without knowing that it had lost it.
    void this.#held.get(id)?.handOver()
    this.#held.set(id, lease)
    return lease
  }

  /** Resolves once this server has let go of its lease, if that is older than the ticket. */
  #handOver(id: string, ticket: number): Promise<unknown> | undefined {
    const letGo = (): Promise<unknown> | undefined => {
      const lease = this.#held.get(id)
      return lease && lease.token < ticket ? lease.handOver() : undefined
    }
    const isTaking = (this.#taking.get(id) ?? Infinity) < ticket
    return isTaking ? this.#turns.run(id, () => {}).then(letGo) : letGo()
  }

  #answerInTable(id: string, { owner, token, ticket }: LeaseRow): Answer | undefined {
    if (!this.#handOver(id, ticket) || owner === undefined) return undefined
    const lease = this.#held.get(id)
    return lease?.token === token ? lease.answer : this.#taking.get(id) === token ? 'stalled' : undefined
  }

  #describe(key: string): string {
    return printable(`the ${this.#options.name} of ${key}`)
  }
}

const closed = (): CraftbusError => new CraftbusError('CLOSED', 'The leases are closed')
