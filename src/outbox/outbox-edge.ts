import { setTimeout as sleep } from 'node:timers/promises'
import { reasonOf } from '../base/errors.ts'
import { type Logger, log } from '../base/logger.ts'
import { backoff, within } from '../base/timing.ts'
import type { Router } from '../relay/router.ts'
import { Reader } from './reader.ts'
import { Rejections } from './rejections.ts'
import type { OutboxDatabase, OutboxTable } from './table.ts'

const MAX_RETRY_MS = 2000
/** For the rows that were routed to be deleted. Past it, the next reader repeats them. */
const CLOSE_MS = 2000
const STANDBY_COUNT_MS = 5000

export type Role = 'connecting' | 'reader' | 'standby' | 'down'

export interface OutboxFault {
  cause: string
  fix: string
  time: string
}

/** The edge that publishes the outbox table's rows. It takes turns with other relays, and outlasts any failure. */
export class OutboxEdge {
  role: Role = 'connecting'
  /** It stays after the outbox has recovered. */
  lastError: OutboxFault | undefined
  readonly rejections: Rejections
  readonly #database: OutboxDatabase
  readonly #router: Router
  readonly #logger: Logger
  readonly #tookOver: () => void
  readonly #stop = new AbortController()
  readonly #stopped: Promise<void>
  /** The advice that has been logged in this outage. */
  readonly #advised = new Set<string>()
  #failures = 0
  /** As far as it has seen. */
  #lastReader: 'this-relay' | 'another' = 'another'
  #table: OutboxTable | undefined
  #counted: { backlog: number } = { backlog: 0 }

  /** `tookOver` is called as it starts to read, unless it had the last turn too. */
  constructor(database: OutboxDatabase, router: Router, logger: Logger, tookOver: () => void) {
    this.#tookOver = tookOver
    this.#database = database
    this.#router = router
    this.#logger = logger
    this.rejections = new Rejections(logger)
    this.#stopped = this.#run(this.#stop.signal)
  }

  /** As last counted. */
  get backlog(): number {
    return this.#counted.backlog
  }

  async close(): Promise<void> {
    this.#stop.abort()
    await within(CLOSE_MS, 'Stopping the outbox', this.#stopped).catch(() => this.#disconnect())
  }

  async #run(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      try {
        const table = await this.#database.connect()
        this.#table = table
        await this.#standBy(table, stop)
        if (this.#lastReader === 'another' && !stop.aborted) this.#tookOver()
        this.#lastReader = 'this-relay'
        const reader = new Reader(table, this.#router, this.rejections, this.#logger)
        this.#counted = reader
        await reader.run(stop, () => this.#become('reader'))
      } catch (error) {
        if (!stop.aborted) this.#fail(error)
      }
      this.#disconnect()
      await sleep(backoff(this.#failures++, MAX_RETRY_MS), undefined, { signal: stop }).catch(() => {})
    }
  }

  async #standBy(table: OutboxTable, stop: AbortSignal): Promise<void> {
    let countedAt = -Infinity
    while (!stop.aborted && !(await table.takeTurn())) {
      this.#lastReader = 'another'
      if (performance.now() - countedAt < STANDBY_COUNT_MS) continue
      this.#counted = { backlog: await table.count() }
      countedAt = performance.now()
      this.#become('standby')
    }
  }

  #become(role: 'reader' | 'standby'): void {
    if (this.role === role) return
    this.role = role
    this.#failures = 0
    this.#advised.clear()
    const doing = role === 'reader' ? 'Reading' : 'Standing by, while another relay reads'
    log(this.#logger, 'info', `${doing} the outbox at ${this.#database.location}`)
  }

  #fail(error: unknown): void {
    this.role = 'down'
    this.lastError = describeFault(this.#database, error)
    const { cause, fix } = this.lastError
    if (!this.#advised.has(fix)) log(this.#logger, 'warn', `${cause} ${fix} Its rows wait until then`)
    this.#advised.add(fix)
  }

  #disconnect(): void {
    this.#table?.close()
    this.#table = undefined
  }
}

export function describeFault(database: OutboxDatabase, error: unknown): OutboxFault {
  const cause = `The outbox at ${database.location} cannot be read: ${reasonOf(error).replace(/\.$/, '')}.`
  return { cause, fix: database.advice(error), time: new Date().toISOString() }
}
