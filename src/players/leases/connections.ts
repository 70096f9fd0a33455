import { Queue } from '../../base/queue.ts'
import type { Borrowed, Driver } from './driver.ts'

const MAX_RUNNING = 16
/** Jobs wait here and not in the pool, where they would hold up a check and the user's own queries. */
const MAX_BORROWING = 2

interface Job<Transaction> {
  start(connection: Borrowed<Transaction>): Promise<unknown>
  fail(error: unknown): void
}

/**
 * Shares the user's pool among the jobs of leases. An owner that cannot check its rows passes for dead, so a check
 * goes before every other job, and a second job starts only if that leaves a connection in hand for the next check.
 */
export class Connections<Transaction> {
  readonly driver: Driver<Transaction>
  readonly #waiting = { check: new Queue<Job<Transaction>>(), job: new Queue<Job<Transaction>>() }
  readonly #inHand: Borrowed<Transaction>[] = []
  #borrowing = 0
  /** Jobs, and not checks. */
  #running = 0

  constructor(driver: Driver<Transaction>) {
    this.driver = driver
  }

  /** The wait has no limit of its own. It fails once the pool has failed, with no job left running. */
  run<Result>(kind: 'check' | 'job', work: (connection: Borrowed<Transaction>) => Promise<Result>): Promise<Result> {
    return new Promise((resolve, fail) => {
      this.#waiting[kind].push({ start: (connection) => work(connection).then(resolve, fail), fail })
      this.#dispatch()
    })
  }

  #dispatch(): void {
    const { check: checks, job: jobs } = this.#waiting
    const inHand = this.#inHand
    const startable = (): number => Math.min(jobs.size, MAX_RUNNING - this.#running)
    const spare = (): number => (this.#running > 0 && startable() > 0 ? 1 : 0)
    while (checks.size > 0 && inHand.length > 0) void checks.shift()?.start(inHand.pop() as Borrowed<Transaction>)
    while (startable() > 0 && inHand.length > spare()) void this.#start(jobs.shift() as Job<Transaction>)
    const needed = checks.size + startable() + spare()
    while (inHand.length > needed) inHand.pop()?.giveBack()
    while (this.#borrowing < Math.min(MAX_BORROWING, needed - inHand.length)) void this.#borrow()
  }

  async #start(job: Job<Transaction>): Promise<void> {
    this.#running++
    await job.start(this.#inHand.pop() as Borrowed<Transaction>)
    this.#running--
    this.#dispatch()
  }

  async #borrow(): Promise<void> {
    this.#borrowing++
    try {
      this.#inHand.push(await this.driver.borrow().finally(() => this.#borrowing--))
      this.#dispatch()
    } catch (error) {
      const { check: checks, job: jobs } = this.#waiting
      while (checks.size > 0) checks.shift()?.fail(error)
      // A pool may refuse only because running jobs have its connections. The end of such a job asks the pool again.
      while (this.#running === 0 && jobs.size > 0) jobs.shift()?.fail(error)
    }
  }
}
