import { setTimeout as sleep } from 'node:timers/promises'
import { clauseOf } from '../../base/errors.ts'
import type { Finding } from '../../base/finding.ts'
import { type Logger, log } from '../../base/logger.ts'
import { backoff, every, within } from '../../base/timing.ts'
import type { Relay } from '../../relay/relay.ts'
import { Audit } from './audit.ts'
import { Joins } from './joins.ts'
import { rest } from './polling.ts'
import { OutboxReader } from './reader.ts'
import { Rejections } from './rejections.ts'
import { type OutboxDatabase, type OutboxTable, TURN_SECONDS } from './table.ts'
import type { Watch } from './watch.ts'

const MAX_RETRY_MS = 2000
/** For the rows that were routed to be finished. Past it, the next reader repeats them. */
const CLOSE_MS = 2000
const STANDBY_COUNT_MS = 5000
/** Longer than a standby's wait for its turn, and well inside the five seconds for which a deaf cache trusts a value. */
const BEHIND_MS = 2500
/** A healthy database answers many times in this long. */
const STALLED_MS = 3000
const WATCH_MS = 250
/** A standby cannot know since when the other relay has been reading. This is longer than a deaf cache trusts a value. */
const UNHEARD_MS = 60_000
/** A killed relay's turn has run out by now, so a turn that lasts longer belongs to a living relay. */
const DEAD_TURN_MS = (TURN_SECONDS + 1) * 1000

type Role = 'connecting' | 'reader' | 'standby' | 'down'

interface OutboxFault {
  cause: string
  fix: string
  time: string
}

/** A reload changes what the functions give. */
export interface OutboxSettings {
  watches(): readonly Watch[]
  pollMs(): number
  hasBroker(): boolean
  checkMs?: number
}

/** The edge that publishes the outbox table's rows. It takes turns with other relays, and outlasts any failure. */
export class OutboxEdge {
  role: Role = 'connecting'
  /** It stays after the outbox has recovered. */
  lastError: OutboxFault | undefined
  /** As last counted. Undefined while the table cannot be read. */
  backlog: number | undefined
  readonly rejections: Rejections
  readonly audit: Audit
  readonly #database: OutboxDatabase
  readonly #settings: OutboxSettings
  readonly #joins: Joins
  readonly #relay: Relay
  readonly #logger: Logger
  readonly #stop = new AbortController()
  readonly #stopped: Promise<void>
  /** The advice that has been logged in this outage. */
  readonly #advised = new Set<string>()
  #failures = 0
  /** As far as it has seen. With no broker, this relay's members hear nothing of what another one reads. */
  #lastReader: 'this-relay' | 'another' | 'another-unheard' = 'this-relay'
  #table: OutboxTable | undefined
  /** Up to this time, the rows have been published, here or by the relay that had the turn. */
  #heardUntil = performance.now()
  #answeredAt = performance.now()
  readonly #watch: NodeJS.Timeout

  constructor(database: OutboxDatabase, settings: OutboxSettings, relay: Relay, logger: Logger) {
    this.#database = database
    this.#settings = settings
    this.#relay = relay
    this.#logger = logger
    this.rejections = new Rejections(logger)
    this.#joins = new Joins(settings.watches, logger)
    this.audit = new Audit(database, settings.watches, relay, logger, settings.checkMs)
    this.#watch = every(WATCH_MS, logger, 'Watching the outbox', () => this.#reportLag())
    this.#stopped = this.#run(this.#stop.signal)
  }

  /** What the doctor should know besides the role. */
  get problems(): Finding[] {
    return [...this.audit.problems, ...this.#joins.problems, ...this.#database.allowances.reading.problems]
  }

  /** For how long a database that is still connected has given no answer, once that is too long. */
  get stalledMs(): number | undefined {
    const ms = Math.round(performance.now() - this.#answeredAt)
    // An account with a limit on queries is asked less often.
    const isDue = ms > STALLED_MS + this.#settings.pollMs() && this.#database.allowances.reading.problems.length === 0
    return isDue && (this.role === 'reader' || this.role === 'standby') ? ms : undefined
  }

  async close(): Promise<void> {
    this.#stop.abort()
    clearInterval(this.#watch)
    this.audit.close()
    this.#rejoin()
    for (const channel of this.#relay.channels.values())
      for (const cause of ['standby', 'outbox']) channel.setDeaf(cause, [])
    await within(CLOSE_MS, 'Stopping the outbox', this.#stopped).catch(() => this.#disconnect())
  }

  async #run(stop: AbortSignal): Promise<void> {
    const allowance = this.#database.allowances.reading
    while (!stop.aborted) {
      try {
        const table = await this.#database.connect()
        this.#table = table
        await this.#standBy(table, stop)
        if (!stop.aborted) await this.#read(table, stop)
      } catch (error) {
        if (!stop.aborted) this.#fail(error)
      }
      this.#disconnect()
      const pause = Math.max(backoff(this.#failures++, MAX_RETRY_MS), allowance.waitMs('connection'))
      await sleep(pause, undefined, { signal: stop }).catch(() => {})
    }
  }

  async #standBy(table: OutboxTable, stop: AbortSignal): Promise<void> {
    const began = performance.now()
    let countedAt = -Infinity
    while (!stop.aborted && !(await table.takeTurn()) && !stop.aborted) {
      if (this.#settings.hasBroker()) this.#rejoin()
      else this.#lastReader = 'another-unheard'
      this.#heardUntil = this.#answeredAt = performance.now()
      this.#reportLag()
      // With no broker, standing by is reported as a fault, so first make sure that the other relay lives.
      const isStandby = this.#settings.hasBroker() || performance.now() - began > DEAD_TURN_MS
      if (isStandby && performance.now() - countedAt >= STANDBY_COUNT_MS) {
        this.backlog = await table.count()
        countedAt = performance.now()
        this.#become('standby')
      }
      await rest(table, () => this.#database.allowances.reading.waitMs('query'), stop)
    }
  }

  #read(table: OutboxTable, stop: AbortSignal): Promise<void> {
    // The last reader may have finished rows that never got here, and stopped before it could say so.
    if (this.#lastReader !== 'this-relay') this.#announceGap(this.#relay.clock() - table.idleMs())
    this.#lastReader = 'this-relay'
    this.#reportLag()
    const reader = new OutboxReader(table, {
      relay: this.#relay,
      logger: this.#logger,
      rejections: this.rejections,
      joins: this.#joins,
      allowance: this.#database.allowances.reading,
      pollMs: this.#settings.pollMs,
    })
    return reader.run(stop, () => {
      if (this.role === 'down' && !stop.aborted) {
        // Meanwhile the table may have been gone, the server swapped or restored, or another relay may have read.
        this.#announceGap()
        void this.audit.check()
      }
      this.#answeredAt = performance.now()
      this.backlog = reader.backlog
      this.#heardUntil = Math.max(this.#heardUntil, reader.drainedAt)
      this.#become('reader')
    })
  }

  /** Ends any time as a standby with no broker, other than by taking over. */
  #rejoin(): void {
    if (this.#lastReader === 'another-unheard') this.#announceGap()
    this.#lastReader = 'another'
  }

  #announceGap(lostAt = this.#relay.clock()): void {
    for (const channel of this.#relay.channels.values())
      channel.gap({ reason: 'announced' }, { cause: 'outbox', lostAt })
  }

  #reportLag(): void {
    const lag = Math.round(performance.now() - this.#heardUntil)
    const unheard = { cause: this.role === 'standby' ? 'standby' : 'outbox', ms: UNHEARD_MS }
    for (const channel of this.#relay.channels.values()) {
      channel.setDeaf('standby', this.#lastReader === 'another-unheard' ? [unheard] : [])
      channel.setDeaf('outbox', lag > BEHIND_MS ? [{ cause: 'outbox', ms: lag }] : [])
    }
  }

  #become(role: 'reader' | 'standby'): void {
    if (this.role === role) return
    this.role = role
    this.#failures = 0
    this.#advised.clear()
    const doing = role === 'reader' ? 'Reading' : 'Standing by, while another relay reads'
    log(this.#logger, 'info', `${doing} the outbox at ${this.#database.location}`)
    for (const { cause } of this.#database.allowances.reading.problems) log(this.#logger, 'warn', cause)
  }

  #fail(error: unknown): void {
    this.role = 'down'
    this.backlog = undefined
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
  const cause = `The outbox at ${database.location} cannot be read: ${clauseOf(error)}.`
  return { cause, fix: database.advice(error), time: new Date().toISOString() }
}
