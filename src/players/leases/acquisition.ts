import { log } from '../../base/logger.ts'
import type { MessageBus } from '../../bus/message-bus.ts'
import type { Holdings } from './holdings.ts'
import { Knock } from './knock.ts'
import type { Lease } from './lease.ts'
import { keepAsking, NO_TICKET } from './questions.ts'
import { isIdle, type LeaseRow, type Store, type Take } from './store.ts'
import { overtaken, Wait } from './wait.ts'
import type { Watch } from './watch.ts'

/** What an acquisition needs of its `Leases`. */
export interface Taker<Value, Transaction> {
  readonly bus: MessageBus
  readonly store: Store<Transaction>
  readonly watch: Watch
  readonly holdings: Holdings<Value>
  readonly name: string
  readonly takeOverAfter: number
  /** For the log. */
  readonly what: string
  reportTakenFrom(owner: string): void
  load(transaction: Transaction): Value | PromiseLike<Value>
  makeLease(value: Value, token: number): Lease<Value>
}

/** One call of `acquire` or `tryAcquire`, from its first read of the row until it has the lease. */
export class Acquisition<Value, Transaction> {
  /** As the table has it. */
  readonly key: string
  /** The first read has shown mail, or a letter has been announced since. Only then does the new lease look for any. */
  expectsMail = false
  readonly #taker: Taker<Value, Transaction>
  readonly #stop = new AbortController()
  readonly #signal = this.#stop.signal

  constructor(key: string, taker: Taker<Value, Transaction>) {
    this.key = key
    this.#taker = taker
  }

  /** Takes a ticket, which makes any owner let go. */
  async demand(): Promise<Lease<Value>> {
    const { store, watch, holdings, what } = this.#taker
    const row = await this.#begin(() => store.takeTicket(this.key))
    const { owner, ticket } = row
    holdings.tickets.set(this.key, ticket)
    watch.start()
    try {
      const lease = await (owner === undefined ? this.#take(ticket, ticket) : this.#takeFromOwner(row))
      if (lease) return lease
      throw overtaken(what)
    } finally {
      if (holdings.tickets.get(this.key) === ticket) holdings.tickets.delete(this.key)
    }
  }

  /** The ticket is raised only by the statement that takes the row, so an attempt that fails has asked nobody to let go. */
  async takeIfVacant(): Promise<Lease<Value> | undefined> {
    const { store, takeOverAfter } = this.#taker
    const row = await this.#begin(() => store.knock(this.key))
    if (isIdle(row)) return this.#take(row.ticket, row.ticket + 1)
    const knock = new Knock(this.key, row, takeOverAfter)
    const verdict = await this.#following(knock, row.owner, NO_TICKET, () => knock.verdict)
    if (verdict === 'occupied') return undefined
    return this.#take(row.ticket, row.ticket + 1, (locked) => knock.isUnanswered(locked))
  }

  /** Call it once the acquisition has ended, too. */
  abort(reason?: unknown): void {
    this.#stop.abort(reason)
  }

  async #begin(read: () => Promise<LeaseRow>): Promise<LeaseRow> {
    const row = await this.#inTurn(read)
    if (row.mail !== 0) this.expectsMail = true
    return row
  }

  #takeFromOwner(row: LeaseRow): Promise<Lease<Value>> {
    const wait = new Wait(this.key, row, this.#taker)
    return this.#following(wait, row.owner, row.ticket, async () => {
      for (;;) {
        this.#signal.throwIfAborted()
        const isForced = (await wait.next()) === 'silent'
        const lease = await this.#take(row.ticket, row.ticket, isForced ? (locked) => wait.isSilent(locked) : undefined)
        if (lease) return lease
      }
    })
  }

  /** While `work` runs, the follower is told what the table and the bus say of the owner. */
  async #following<Result>(
    follower: Wait | Knock,
    owner: string | undefined,
    ticket: number,
    work: () => Promise<Result>,
  ): Promise<Result> {
    const { bus, name, watch } = this.#taker
    const signal = this.#signal
    signal.throwIfAborted()
    signal.addEventListener('abort', () => follower.abort(signal.reason))
    if (owner !== undefined)
      void keepAsking(bus, { name, key: this.key, ticket, owner }, signal, (word) => follower.hear(word))
    const unfollow = watch.follow(follower)
    try {
      return await work()
    } finally {
      unfollow()
    }
  }

  #take(
    ticket: number,
    token: number,
    mayForce?: Take<Transaction, Value>['mayForce'],
  ): Promise<Lease<Value> | undefined> {
    const { key } = this
    const { bus, store, watch, holdings, what } = this.#taker
    const load = async (transaction: Transaction): Promise<Value> => {
      this.#signal.throwIfAborted()
      const value = await this.#taker.load(transaction)
      this.#signal.throwIfAborted()
      holdings.taking.set(key, token)
      watch.start()
      return value
    }
    return this.#inTurn(async () => {
      // Until a take without a ticket has committed, a twin of this server may take the row with the same token.
      let isOwnToken = token === ticket
      try {
        const taken = await store.take(key, { ticket, token, mayForce, load })
        isOwnToken ||= taken !== undefined
        if (taken?.from !== undefined) {
          const line = `Took ${what} over from ${taken.from}, which had not let go`
          log(bus.logger, 'warn', `${line}. What it had not saved is lost`)
          this.#taker.reportTakenFrom(taken.from)
        }
        this.#signal.throwIfAborted()
        return taken && this.#hold(taken.value, token)
      } catch (error) {
        // The take may have committed. A row that stays taken makes the next newcomer wait, as for a dead owner.
        if (isOwnToken && holdings.taking.has(key))
          await store.write(key, { token, final: true }, () => {}).catch(() => {})
        throw error
      } finally {
        holdings.taking.delete(key)
      }
    })
  }

  #hold(value: Value, token: number): Lease<Value> {
    const lease = this.#taker.makeLease(value, token)
    this.#taker.holdings.hold(this.key, lease)
    if (this.expectsMail) lease.mailbox.expectMail()
    return lease
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#taker.holdings.turns.run(this.key, () => {
      this.#signal.throwIfAborted()
      return work()
    })
  }
}
