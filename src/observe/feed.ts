import { randomUUID } from 'node:crypto'
import type { Router } from '../relay/router.ts'
import type { FeedPage, TapLine } from './report.ts'
import { Watcher } from './watcher.ts'

const EVENTS_PER_SECOND = 50
const MAX_LINES = 300
/** A browser wakes a hidden tab about once a minute. */
const IDLE_MS = 90_000

/**
 * The latest events, for every open status page. Pages poll it, because a browser has only six connections to a host
 * for all its tabs. It watches only while it is polled.
 */
export class Feed {
  readonly #router: Router
  #watcher: Watcher | undefined
  #run = ''
  #readAt = 0
  /** Each with the count of the messages before it, shown or not, so that a reader can tell how many it has lost. */
  #lines: { line: TapLine; place: number; messagesBefore: number }[] = []
  #places = 0
  #messages = 0

  constructor(router: Router) {
    this.#router = router
  }

  /** `after` is the `next` of an earlier page. A reader that has none of this run starts with what is held. */
  read(after: string | undefined): FeedPage {
    this.#readAt = performance.now()
    if (!this.#watcher) this.#start()
    const [run, place = 0, seen = 0] = after?.split(' ') ?? []
    const continues = run === this.#run
    const held = this.#lines.filter((each) => !continues || each.place >= Number(place))
    const missed = continues && held[0] ? held[0].messagesBefore - Number(seen) : 0
    return {
      next: `${this.#run} ${this.#places} ${this.#messages}`,
      interrupted: after !== undefined && !continues,
      lines: [...(missed > 0 ? [{ missed }] : []), ...held.map(({ line }) => line)],
    }
  }

  close(): void {
    this.#watcher?.close()
    this.#watcher = undefined
    this.#lines = []
  }

  #start(): void {
    this.#run = randomUUID()
    this.#watcher = new Watcher(
      this.#router,
      { types: [], origins: [], heartbeats: false },
      {
        eventsPerSecond: EVENTS_PER_SECOND,
        hasRoom: () => true,
        write: (line) => this.#add(line),
        tick: () => performance.now() - this.#readAt > IDLE_MS && this.close(),
      },
    )
  }

  #add(line: TapLine): void {
    this.#lines.push({ line, place: this.#places++, messagesBefore: this.#messages })
    this.#messages += 'missed' in line ? line.missed : Number(!line.update)
    if (this.#lines.length > MAX_LINES) this.#lines.shift()
  }
}
