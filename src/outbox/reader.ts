import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import type { Logger } from '../base/logger.ts'
import { encodedSize } from '../message/message.ts'
import type { Router } from '../relay/router.ts'
import { messageOf, type Rejections } from './rejections.ts'
import { Speaker } from './speaker.ts'
import type { OutboxTable, Row } from './table.ts'

const POLL_MS = 50
const BATCH = { min: 16, max: 500 }
/** Of routing, before players and other senders get a turn. */
const SLICE_MS = 2
/** Of routing, before the database hears from this reader again. Rows that are left are read anew. */
const ROUND_MS = 500
/** 4 MB or 25,000 rows a second, whichever comes first: a pace that members on a modest network can take. */
const PACE = { bytesPerMs: 4000, minBytes: 160, burstMs: 100 }
const COUNT_MS = 5000

/**
 * One turn as the reader: read, route, then delete by id. Each read starts from the lowest id, because ids are given out
 * before their rows commit, and so a lower one can still appear.
 */
export class Reader {
  /** Rows that wait. While there are many, they are counted every five seconds. */
  backlog = 0
  readonly #table: OutboxTable
  readonly #router: Router
  readonly #rejections: Rejections
  readonly #speaker: Speaker
  #batch = BATCH.max
  #countedAt = -Infinity
  /** When the rows so far are paid for, at the pace. */
  #paidAt = 0

  constructor(table: OutboxTable, router: Router, rejections: Rejections, logger: Logger) {
    this.#table = table
    this.#router = router
    this.#rejections = rejections
    this.#speaker = new Speaker(router, logger)
  }

  /** Until it is stopped, or the table fails. `working` is called after each whole round. */
  async run(stop: AbortSignal, working: () => void): Promise<void> {
    try {
      while (!stop.aborted) {
        const started = performance.now()
        await this.#round(stop)
        working()
        if (this.backlog === 0) await sleep(Math.max(0, started + POLL_MS - performance.now()))
      }
    } finally {
      this.#speaker.close()
      this.#rejections.logAll()
    }
  }

  async #round(stop: AbortSignal): Promise<void> {
    this.#speaker.syncChannels()
    const rows = await this.#table.read(this.#batch)
    const routed = await this.#route(rows, stop)
    this.#rejections.logIfDue()
    if (routed.length > 0) {
      // The messages reach their sockets first.
      await nextTurn()
      await this.#table.remove(routed)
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

  async #route(rows: Row[], stop: AbortSignal): Promise<bigint[]> {
    const routed: bigint[] = []
    const started = performance.now()
    let sliceStarted = started
    for (const row of rows) {
      const now = performance.now()
      const ahead = this.#paidAt - now - PACE.burstMs
      if (ahead > SLICE_MS || now - sliceStarted > SLICE_MS) {
        await (ahead > SLICE_MS ? sleep(ahead) : nextTurn())
        sliceStarted = performance.now()
      }
      if (stop.aborted || (routed.length > 0 && now - started > ROUND_MS)) break
      const bytes = this.#publish({ ...row, channel: row.channel.toLowerCase() })
      this.#paidAt = Math.max(this.#paidAt, now) + Math.max(PACE.minBytes, bytes) / PACE.bytesPerMs
      routed.push(row.id)
    }
    return routed
  }

  #publish(row: Row): number {
    const message = messageOf(row, this.#router.channels)
    if (typeof message === 'string') {
      this.#rejections.add(row, message)
      return 0
    }
    this.#speaker.publish(row.channel, message)
    return encodedSize(message)
  }
}
