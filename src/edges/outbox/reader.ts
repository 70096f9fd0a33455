import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { type Logger, log } from '../../base/logger.ts'
import { Pace } from '../../base/pace.ts'
import { encodedSize } from '../../message/message.ts'
import type { Relay } from '../../relay/relay.ts'
import type { Allowance } from './allowance.ts'
import type { Joins } from './joins.ts'
import { PollCost, rest } from './polling.ts'
import { messageOf, type Rejections } from './rejections.ts'
import { Speaker } from './speaker.ts'
import { MAX_BATCH, type OutboxTable, type Row } from './table.ts'

const BATCH = { min: 16, max: MAX_BATCH }
/** Of routing, before players and other senders get a turn. */
const SLICE_MS = 2
/** Of routing, before the database hears from this reader again. Rows that are left are read anew. */
const ROUND_MS = 500
/** 4 MB or 25,000 rows a second, whichever comes first: a pace that members on a modest network can take. */
const BYTES = { perSecond: 4_000_000, burst: 400_000, leastForRow: 160 }
const COUNT_MS = 5000

export interface ReaderParts {
  readonly relay: Relay
  readonly logger: Logger
  readonly rejections: Rejections
  readonly joins: Joins
  readonly allowance: Allowance
  pollMs(): number
}

/** One turn as the reader: read, route, and only then finish the rows. */
export class OutboxReader {
  /** Rows that wait. While there are many, they are counted every five seconds. */
  backlog = 0
  /** Every row that was committed before this time has been published. */
  drainedAt = -Infinity
  readonly #table: OutboxTable
  readonly #parts: ReaderParts
  readonly #speaker: Speaker
  #batch = BATCH.max
  #countedAt = -Infinity
  readonly #pace = new Pace(() => BYTES)

  constructor(table: OutboxTable, parts: ReaderParts) {
    this.#table = table
    this.#parts = parts
    this.#speaker = new Speaker(parts.relay)
  }

  /** Until it is stopped, or the table fails. `working` is called after each whole round. */
  async run(stop: AbortSignal, working: () => void): Promise<void> {
    const { allowance, pollMs, rejections } = this.#parts
    try {
      const pingedAt = performance.now()
      await this.#table.keepAlive()
      const cost = new PollCost(performance.now() - pingedAt, this.#parts.logger)
      while (!stop.aborted) {
        const started = performance.now()
        await this.#round(stop, cost)
        working()
        const dueAt = (): number => (this.backlog > 0 ? started : started + Math.max(pollMs(), cost.intervalMs))
        await rest(this.#table, () => Math.max(dueAt() - performance.now(), allowance.waitMs('query')), stop)
      }
    } finally {
      this.#speaker.close()
      rejections.logAll()
    }
  }

  async #round(stop: AbortSignal, cost: PollCost): Promise<void> {
    const { relay, logger, rejections, joins } = this.#parts
    this.#speaker.syncChannels()
    const readAt = performance.now()
    const { rows, loss } = await this.#table.read(this.#batch)
    cost.add(performance.now() - readAt, rows.length)
    if (loss) {
      log(logger, 'warn', `${loss}, so the outbox announces a gap`)
      for (const channel of relay.channels.values()) channel.gap({ reason: 'announced' }, { cause: 'outbox' })
    }
    const routed = await this.#route(rows, await joins.expand(this.#table, rows), stop)
    if (rows.length < this.#batch && routed.length === rows.length) this.drainedAt = readAt
    rejections.logIfDue()
    if (routed.length > 0) {
      // The messages reach their sockets first.
      await nextTurn()
      await this.#table.finish(routed)
    }
    const left = rows.length - routed.length
    this.backlog = rows.length < this.#batch ? left : await this.#countAfter(routed.length)
    this.#batch = Math.min(BATCH.max, Math.max(BATCH.min, left > 0 ? routed.length : this.#batch * 2))
  }

  async #countAfter(removed: number): Promise<number> {
    if (performance.now() - this.#countedAt < COUNT_MS) return Math.max(1, this.backlog - removed)
    this.#countedAt = performance.now()
    return this.#table.count()
  }

  async #route(rows: Row[], joined: Map<Row, Row[]>, stop: AbortSignal): Promise<Row[]> {
    const routed: Row[] = []
    const started = performance.now()
    let sliceStarted = started
    for (const row of rows) {
      const now = performance.now()
      const ahead = this.#pace.waitMs(now)
      if (ahead > SLICE_MS || now - sliceStarted > SLICE_MS) {
        await (ahead > SLICE_MS ? sleep(ahead) : nextTurn())
        sliceStarted = performance.now()
      }
      if (stop.aborted || (routed.length > 0 && now - started > ROUND_MS)) break
      for (const each of joined.get(row) ?? [row]) {
        const bytes = this.#publish({ ...each, channel: each.channel.toLowerCase() })
        this.#pace.spend(Math.max(BYTES.leastForRow, bytes), now)
      }
      routed.push(row)
    }
    return routed
  }

  #publish(row: Row): number {
    const message = messageOf(row, this.#parts.relay)
    if (typeof message === 'string') {
      this.#parts.rejections.add(row, message)
      return 0
    }
    this.#speaker.publish(row.channel, message)
    return encodedSize(message)
  }
}
