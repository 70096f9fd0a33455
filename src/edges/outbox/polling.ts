import { setTimeout as sleep } from 'node:timers/promises'
import { type Logger, log } from '../../base/logger.ts'
import { RECENT_MS } from '../../base/timing.ts'
import type { OutboxTable } from './table.ts'

export const POLL_MS = 50
/** The database spends at most one part in this many on polls that find next to nothing. */
const DUTY = 20
/** Just inside the lag at which caches turn deaf, and would cost the database more than the polls. */
const MAX_SLOWED_MS = 2000
/** One slow read is more likely this process's fault than the database's. */
const SAMPLES = 3
const MANY_ROWS = 16
const NOTICEABLE_MS = 250
const KEEP_ALIVE_MS = 1000

/** While an old snapshot is open, such as a backup's, the database keeps deleted rows, and each poll steps over them all. */
export class PollCost {
  readonly #roundTripMs: number
  readonly #logger: Logger
  #loggedAt = -Infinity
  #recent: number[] = Array(SAMPLES).fill(0)

  constructor(roundTripMs: number, logger: Logger) {
    this.#logger = logger
    this.#roundTripMs = roundTripMs
  }

  /** A read of many rows may be slow for their sake, so it can only lower the cost. It must, since slow polls find many. */
  add(readMs: number, rows: number): void {
    const ms = Math.min(readMs - this.#roundTripMs, ...(rows < MANY_ROWS ? [] : this.#recent))
    this.#recent = [...this.#recent.slice(1), ms]
    if (this.intervalMs < NOTICEABLE_MS || performance.now() - this.#loggedAt < RECENT_MS) return
    this.#loggedAt = performance.now()
    const cause = 'as it does while a backup or a long transaction is open'
    log(
      this.#logger,
      'info',
      `A poll of the outbox takes ${Math.round(readMs)} ms, ${cause}, so the relay polls less often`,
    )
  }

  get intervalMs(): number {
    return Math.min(MAX_SLOWED_MS, DUTY * Math.min(...this.#recent))
  }
}

/** Waits until `leftMs` says that nothing is left, and keeps the connection and its turn meanwhile. */
export async function rest(table: OutboxTable, leftMs: () => number, stop: AbortSignal): Promise<void> {
  for (let left = leftMs(); left > 0 && !stop.aborted; left = leftMs()) {
    await sleep(Math.min(left, KEEP_ALIVE_MS), undefined, { signal: stop }).catch(() => {})
    if (left <= KEEP_ALIVE_MS) return
    if (!stop.aborted) await table.keepAlive()
  }
}
