import { type Logger, log } from '../../base/logger.ts'
import { every } from '../../base/timing.ts'
import { type Answer, CHECK_MS, type Check, type LeaseRow, type Store } from './store.ts'

const TICK_MS = 200
/** A newcomer's row is first read after this, since the bus usually ends its wait sooner. */
export const FIRST_POLL_MS = 400
/** In one of an owner's periods, a newcomer reads the row this often, and so does an owner whose checks fail. */
export const POLLS_PER_CHECK = 5
/** A check that has taken this long may be on a dead connection, so another starts beside it. */
const OVERDUE_MS = 1000
const MAX_CHECKS = 3
/** This many failed checks in a row are each tried again at the next tick. */
const QUICK_RETRIES = 5

/** The leases that this server holds, or has a ticket for. */
export interface Watched {
  isEmpty(): boolean
  keys(): string[]
  /** Acts on a newcomer or on mail that the row shows, and returns the answer that a newcomer is owed. */
  see(key: string, row: LeaseRow): Answer | undefined
  /** Whether the row's token or last ticket is this server's. */
  isOwn(key: string, row: LeaseRow): boolean
}

/** A newcomer that waits for a key. */
export interface Follower {
  readonly key: string
  readonly since: number
  /** The time between reads of its row. */
  readonly pollMs: number
  /** The row is undefined if someone has deleted it. */
  see(row: LeaseRow | undefined): void
  failed(error: unknown): void
}

/** Checks the rows of all leases that this server holds or waits for, in one query, whatever the state of the bus. */
export class Watch {
  readonly #store: Pick<Store<unknown>, 'check'>
  readonly #holdings: Watched
  readonly #options: { name: string; checkEvery: number; logger: Logger }
  readonly #followers = new Set<Follower>()
  readonly #tickMs: number
  #timer: NodeJS.Timeout | undefined
  #checkedAt = 0
  #checks = 0
  #failures = 0

  constructor(
    store: Pick<Store<unknown>, 'check'>,
    holdings: Watched,
    options: { name: string; checkEvery: number; logger: Logger },
  ) {
    this.#store = store
    this.#holdings = holdings
    this.#options = options
    this.#tickMs = Math.min(TICK_MS, options.checkEvery)
  }

  /** Call it when a key is added to the holdings. The watch stops by itself once it has no keys. */
  start(): void {
    if (this.#timer) return
    this.#checkedAt = performance.now()
    this.#timer = every(this.#tickMs, this.#options.logger, 'Watching the leases', () => this.#tick())
  }

  /** Returns the function that removes the follower. */
  follow(follower: Follower): () => void {
    this.#followers.add(follower)
    this.start()
    return () => this.#followers.delete(follower)
  }

  #tick(): void {
    const now = performance.now()
    const holds = !this.#holdings.isEmpty()
    if (!holds && this.#followers.size === 0) {
      clearInterval(this.#timer)
      this.#timer = undefined
      return
    }
    const followers = [...this.#followers].filter(({ since }) => now - since >= FIRST_POLL_MS)
    const pace = Math.min(holds ? this.#ownersPace() : Infinity, ...followers.map(({ pollMs }) => pollMs))
    const isDue = now - this.#checkedAt + this.#tickMs / 2 >= (this.#checks > 0 ? Math.max(pace, OVERDUE_MS) : pace)
    if (isDue && this.#checks < MAX_CHECKS) void this.#check(followers)
  }

  #ownersPace(): number {
    const { checkEvery } = this.#options
    if (this.#failures === 0) return checkEvery
    return this.#failures <= QUICK_RETRIES ? 0 : Math.max(CHECK_MS, checkEvery / POLLS_PER_CHECK)
  }

  async #check(followers: Follower[]): Promise<void> {
    this.#checkedAt = performance.now()
    this.#checks++
    try {
      await this.#store.check((check) => this.#readAndAnswer(check, followers))
      this.#failures = 0
    } catch (error) {
      for (const follower of followers) follower.failed(error)
      const { name, logger } = this.#options
      if (this.#failures++ === QUICK_RETRIES)
        log(logger, 'warn', `The leases of ${name} cannot be checked, so this server may pass for dead`, error)
    } finally {
      this.#checks--
    }
  }

  async #readAndAnswer(check: Check, followers: Follower[]): Promise<void> {
    const awaited = followers.map(({ key }) => key)
    await check.awaitWritable(awaited)
    const rows = await check.read([...new Set([...this.#holdings.keys(), ...awaited])])
    for (const follower of followers) follower.see(rows.get(follower.key))
    const owed: Record<Answer, string[]> = { saving: [], stalled: [] }
    const knocked: string[] = []
    for (const [key, row] of rows) {
      const answer = this.#holdings.see(key, row)
      if (answer) owed[answer].push(key)
      if (row.knocks > row.heard && this.#holdings.isOwn(key, row)) knocked.push(key)
    }
    await check.answer('saving', owed.saving)
    await check.answer('stalled', owed.stalled)
    await check.answerKnocks(knocked)
  }
}
