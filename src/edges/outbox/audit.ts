import { clauseOf } from '../../base/errors.ts'
import type { Finding } from '../../base/finding.ts'
import { type Logger, log } from '../../base/logger.ts'
import { every, within } from '../../base/timing.ts'
import type { Relay } from '../../relay/relay.ts'
import { problemsOf, unchecked } from './drift.ts'
import { isAnnounced, type Survey, survey, type WatchState } from './survey.ts'
import { type OutboxDatabase, TABLE } from './table.ts'
import type { Watch } from './watch.ts'

const CHECK_MS = 60_000
/** While a type is unheard it checks this many times as often, so that caches do not stay deaf long after a repair. */
const HURRY = 6
/** The doctor waits for a check, and its own patience is 15 s. */
const ANSWER_MS = 8000

interface TypeState {
  channel: string
  type: string
  /** Stands for the triggers and tables that announce it. Undefined while they do not. */
  stamp: string | undefined
  /** When it was last known to be announced. */
  soundAt: number
}

/** What the check finds, or else why it could not be made. */
export async function inspect(
  database: OutboxDatabase,
  watches: readonly Watch[],
): Promise<{ found?: Survey; problems: Finding[] }> {
  try {
    const found = survey(
      database.dialect,
      watches,
      await within(ANSWER_MS, 'Reading the schema', database.readSchema()),
    )
    return { found, problems: problemsOf(found) }
  } catch (error) {
    const problem = unchecked(clauseOf(error), database.advice(error))
    return { problems: watches.length > 0 ? [problem] : [] }
  }
}

/** Compares the config with the database, over and over, and makes the caches of a type deaf while it is not announced. */
export class Audit {
  readonly #database: OutboxDatabase
  readonly #watches: () => readonly Watch[]
  readonly #relay: Relay
  readonly #logger: Logger
  readonly #timer: NodeJS.Timeout
  readonly #startedAt = performance.now()
  /** From the last check that could be made. */
  #found: Finding[] = []
  /** Why the last one could not. */
  #failure: Finding[] = []
  #types = new Map<string, TypeState>()
  #running: Promise<void> = Promise.resolve()
  #next: Promise<void> | undefined
  #state: 'idle' | 'due' | 'closed' = 'due'

  constructor(database: OutboxDatabase, watches: () => readonly Watch[], relay: Relay, logger: Logger, ms = CHECK_MS) {
    this.#database = database
    this.#watches = watches
    this.#relay = relay
    this.#logger = logger
    let ticks = 0
    this.#timer = every(ms / HURRY, logger, 'Checking the triggers', () => {
      if (++ticks % HURRY === 0 || this.#state === 'due' || this.unannounced.length > 0) return this.check()
      return undefined
    })
    void this.check()
  }

  get problems(): Finding[] {
    return [...this.#found, ...this.#failure.filter(({ id }) => !this.#found.some((other) => other.id === id))]
  }

  get unannounced(): string[] {
    return [...new Set([...this.#types.values()].filter(({ stamp }) => !stamp).map(({ type }) => type))]
  }

  /** Resolves after a check that began after this call, unless an hourly limit puts that off. It never rejects. */
  check(): Promise<void> {
    this.#next ??= this.#running.then(() => {
      this.#next = undefined
      this.#running = this.#run().catch((error) => log(this.#logger, 'error', 'Checking the triggers failed', error))
      return this.#running
    })
    return this.#next
  }

  close(): void {
    this.#state = 'closed'
    clearInterval(this.#timer)
    this.#adopt(new Map())
  }

  async #run(): Promise<void> {
    if (this.#state === 'closed') return
    this.#state = this.#database.allowances.checking.waitMs('connection') > 0 ? 'due' : 'idle'
    if (this.#state === 'due') return
    const startedAt = performance.now()
    const { found, problems } = await inspect(this.#database, this.#watches())
    if (!this.#isOpen()) return
    this.#failure = found ? [] : problems
    if (!found) return
    const known = new Set(this.#found.map(({ cause }) => cause))
    for (const { cause, fix } of problems) if (!known.has(cause)) log(this.#logger, 'warn', `${cause} ${fix}`)
    this.#found = problems
    this.#adopt(this.#statesOf(found, startedAt))
  }

  #isOpen(): boolean {
    return this.#state !== 'closed'
  }

  #statesOf(found: Survey, at: number): Map<string, TypeState> {
    const idOf = ({ watch }: WatchState): string => `${watch.channel} ${watch.type}`
    const states = new Map<string, TypeState>()
    for (const entry of found.entries) {
      const id = idOf(entry)
      const all = found.entries.filter((other) => idOf(other) === id)
      const stamp = all.every((each) => isAnnounced(each, found)) ? stampOf(all, found) : undefined
      const soundAt = stamp ? at : (this.#types.get(id)?.soundAt ?? this.#startedAt)
      states.set(id, { channel: entry.watch.channel, type: entry.watch.type, stamp, soundAt })
    }
    return states
  }

  /** The gap comes first, so that no cache trusts what it read while changes went unheard. */
  #adopt(next: Map<string, TypeState>): void {
    for (const [id, { channel, type, stamp }] of this.#types) {
      const now = next.get(id)
      const isOwed = now ? now.stamp !== undefined && now.stamp !== stamp : stamp === undefined
      if (isOwed) this.#relay.channels.get(channel)?.gap({ reason: 'announced', type }, { cause: 'triggers' })
      if (!stamp && now?.stamp) log(this.#logger, 'info', `The triggers announce ${type} again`)
    }
    this.#types = next
    for (const [name, channel] of this.#relay.channels) {
      const unheard = [...next.values()].filter((state) => state.channel === name && !state.stamp)
      const since = Math.min(performance.now(), ...unheard.map(({ soundAt }) => soundAt))
      const ms = Math.round(performance.now() - since)
      channel.setDeaf(
        'triggers',
        unheard.map(({ type }) => ({ cause: 'triggers', type, ms })),
      )
    }
  }
}

/** Triggers that were dropped and made again between two checks look sound in both. Their times give them away. */
function stampOf(entries: WatchState[], { schema }: Survey): string {
  const triggers = entries.flatMap(({ needs }) => needs.flatMap(({ found, standIn }) => found ?? standIn ?? []))
  const parts = triggers.map(({ name, created, table }) => [name, created, schema.table(table)?.created])
  return JSON.stringify([schema.table(TABLE)?.created, parts])
}
