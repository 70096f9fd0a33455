import { CraftbusError, MAX_DELAY_MS, requireFunction, requireInRange } from '../../base/errors.ts'
import { log } from '../../base/logger.ts'
import { printable } from '../../base/text.ts'
import { every } from '../../base/timing.ts'
import type { MessageBus } from '../../bus/message-bus.ts'
import { driverFor, type LeaseDatabase, requireName, rowKeyOf } from './arguments.ts'
import { Lease } from './lease.ts'
import { type Locked, Store } from './store.ts'
import { Turns } from './turns.ts'
import { waitForOwner } from './waiting.ts'

export interface LeasesOptions<Value, Transaction> {
  /** What is leased, such as "inventory". Every server gives the same. */
  name: string
  load(transaction: Transaction, key: string): Value | PromiseLike<Value>
  /** It must write only through `transaction`. It may run again after a failure. */
  save(transaction: Transaction, key: string, value: Value): unknown
  /** Milliseconds for which a silent owner is waited for. Default: 10,000. */
  takeOverAfter?: number
}

const MAX_ACQUIRING = 10_000
/** While the bus cannot hear, the table is asked this often whether anyone wants a lease. */
const DEAF_POLL_MS = 500

/** One server at a time owns a key, and only the owner can save it. The database enforces that, and the bus makes it fast. */
export class Leases<Value, Transaction> {
  readonly #bus: MessageBus
  readonly #options: Required<LeasesOptions<Value, Transaction>>
  readonly #type: string
  readonly #store: Store<Transaction>
  readonly #turns = new Turns<string>()
  /** By their keys in the table. */
  readonly #held = new Map<string, Lease<Value>>()
  readonly #acquiring = new Map<AbortController, Promise<unknown>>()
  readonly #undo: (() => void)[]
  #watch: NodeJS.Timeout | undefined
  #looking: Promise<unknown> | undefined
  /** A request may have been lost, and no read of the table that began after that has succeeded. */
  #doubted = false
  #closed: Promise<void> | undefined

  constructor(bus: MessageBus, database: LeaseDatabase<Transaction>, options: LeasesOptions<Value, Transaction>) {
    const { name, load, save, takeOverAfter = 10_000 } = options
    this.#bus = bus
    this.#options = {
      name: requireName(name),
      load: requireFunction('load', load),
      save: requireFunction('save', save),
      takeOverAfter: requireInRange('takeOverAfter', takeOverAfter, 1, MAX_DELAY_MS / 2),
    }
    this.#type = `craftbus.lease.${name}`
    this.#store = new Store(driverFor(database, takeOverAfter), name)
    this.#undo = [
      bus.respond(this.#type, ({ payload }) => this.#handOver(payload)),
      bus.subscribe(this.#type, ({ payload }) => this.#handOver(payload)),
      bus.watchers.add(this.#type, { doubt: () => this.#lookForAskers() }),
    ]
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
    for (const stop of this.#acquiring.keys()) stop.abort(closed())
    const finish = async (lease: Lease<Value>): Promise<void> => {
      const ended = new Promise<{ reason: string }>((resolve) => lease.once('end', resolve))
      const released = lease.release()
      if ((await ended).reason === 'lost') await released
    }
    const releases = [...this.#held.values()].map(finish)
    await Promise.allSettled([...releases, ...this.#acquiring.values()])
    for (const undo of this.#undo) undo()
    await Promise.all(releases)
  }

  async #acquire(key: string, id: string, signal: AbortSignal): Promise<Lease<Value>> {
    const bus = this.#bus
    const what = this.#describe(key)
    const first = await this.#take(key, id, signal, undefined)
    if (first instanceof Lease) return first
    const { owner, ticket } = first
    const payload = `${ticket} ${id}`
    const outcome = await waitForOwner({
      ms: this.#options.takeOverAfter,
      ticket,
      signal,
      ask: async (timeout) =>
        (bus.registered || owner === bus.serverId) && bus.requestFrom(owner, this.#type, payload, { timeout, signal }),
      read: async () => (await this.#store.read([id])).get(id),
    })
    signal.throwIfAborted()
    if (outcome === 'failing')
      throw new CraftbusError(
        'SAVE_FAILED',
        printable(`${owner} cannot save ${what}, and is still trying. Its log says why`),
      )
    const second = await this.#take(key, id, signal, ticket)
    if (second instanceof Lease) return second
    throw new CraftbusError('LEASE_LOST', `A later call has asked for the lease of ${what}`)
  }

  /** With no ticket it takes one, and the lease too if that is free. With one, it takes the lease from whoever has it. */
  #take(
    key: string,
    id: string,
    signal: AbortSignal,
    ticket: number | undefined,
  ): Promise<Lease<Value> | { owner: string; ticket: number }> {
    const bus = this.#bus
    const load = async (row: Locked<Transaction>): Promise<{ row: Locked<Transaction>; loaded?: [Value] }> => {
      signal.throwIfAborted()
      if (ticket === undefined ? row.owner !== undefined : row.ticket !== ticket) return { row }
      await row.take(bus.serverId)
      const value = await this.#options.load(row.transaction, key)
      signal.throwIfAborted()
      return { row, loaded: [value] }
    }
    return this.#turns.run(id, async () => {
      signal.throwIfAborted()
      const { row, loaded } = await this.#store.locked(id, ticket === undefined ? 'take-ticket' : 'as-it-is', load)
      if (!loaded) return { owner: row.owner ?? '', ticket: row.ticket }
      if (row.owner !== undefined) this.#tookOver(row.owner, key, `${row.ticket} ${id}`)
      if (!signal.aborted) return this.#hold(key, id, loaded[0], row.ticket)
      // If the row stays taken, that costs the next owner one question.
      await this.#store.locked(id, 'as-it-is', async (now) => now.token === row.ticket && now.free()).catch(() => {})
      throw signal.reason
    })
  }

  #tookOver(owner: string, key: string, payload: string): void {
    const line = `Took ${this.#describe(key)} over from ${owner}, which had not let go. What it had not saved is lost`
    log(this.#bus.logger, 'warn', line)
    if (owner !== this.#bus.serverId && this.#bus.registered) this.#bus.send(owner, this.#type, payload)
  }

  #hold(key: string, id: string, value: Value, token: number): Lease<Value> {
    const bus = this.#bus
    let awaitsDatabase = false
    const lease: Lease<Value> = new Lease(key, value, token, {
      bus,
      what: this.#describe(key),
      patienceMs: this.#options.takeOverAfter,
      isClosing: () => this.#closed !== undefined,
      awaitsDatabase: () => awaitsDatabase,
      write: (snapshot, final) =>
        this.#turns.run(id, async () => {
          const saved = await snapshot()
          awaitsDatabase = true
          return this.#store
            .locked(id, 'as-it-is', async (row) => {
              awaitsDatabase = false
              if (row.token !== token || (row.owner ?? bus.serverId) !== bus.serverId) return false
              // A final save has committed, though its answer was lost.
              if (row.owner === undefined) return final
              await this.#options.save(row.transaction, key, saved)
              if (final) await row.free()
              return true
            })
            .finally(() => {
              awaitsDatabase = false
            })
        }),
      ended: () => {
        if (this.#held.get(id) === lease) this.#held.delete(id)
        if (this.#held.size > 0) return
        clearInterval(this.#watch)
        this.#watch = undefined
      },
    })
    // One that this server held without knowing that it had lost it.
    void this.#held.get(id)?.handOver()
    this.#held.set(id, lease)
    this.#watch ??= every(DEAF_POLL_MS, bus.logger, 'Watching the leases', () => {
      if (this.#doubted || performance.now() - bus.heardUntil(this.#type) > DEAF_POLL_MS) this.#lookForAskers()
    })
    return lease
  }

  /** The payload is a ticket, a space and a key. */
  async #handOver(payload: string): Promise<'free' | 'failing'> {
    const id = payload.slice(payload.indexOf(' ') + 1)
    const letGo = (): Promise<'free' | 'failing'> | undefined => {
      const lease = this.#held.get(id)
      return lease && lease.token < Number.parseInt(payload, 10) ? lease.handOver() : undefined
    }
    if ((await letGo()) === 'failing') return 'failing'
    // This server may have taken the row, with its load not yet back.
    await this.#turns.run(id, () => {})
    return (await letGo()) ?? 'free'
  }

  #lookForAskers(): void {
    this.#doubted = this.#looking !== undefined
    this.#looking ??= this.#store
      .read([...this.#held.keys()])
      .then((rows) => {
        for (const [id, { ticket }] of rows) void this.#handOver(`${ticket} ${id}`)
      })
      // The next save reports a database that is down.
      .catch(() => {
        this.#doubted = true
      })
      .finally(() => {
        this.#looking = undefined
      })
  }

  #describe(key: string): string {
    return printable(`the ${this.#options.name} of ${key}`)
  }
}

const closed = (): CraftbusError => new CraftbusError('CLOSED', 'The leases are closed')
