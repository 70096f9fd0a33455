import { type Logger, QuietLog } from '../base/logger.ts'
import { twinWarning } from '../protocol/tracking/tracker.ts'
import { Hub, type HubContext, type SavedHub } from './hub.ts'
import type { HubObserver } from './hub-observer.ts'
import { Router } from './router.ts'

/** For all channels together. Past it, the channel that holds the most loses its oldest. */
const MAX_STREAM_BYTES = 64 * 1024 * 1024
export const TICK_MS = 100

export interface SavedHubs {
  /** By the relay's own clock, which the next one carries on. */
  now: number
  hubs: Map<string, SavedHub>
}

export interface Time {
  /** Milliseconds that only go forward. */
  now(): number
  /** Calls back once what has already arrived has been read. */
  soon(callback: () => void): void
}

/** A hub for each of a relay's channels, and the router that leads to them. Its owner calls `tick`. */
export class Hubs implements HubContext {
  readonly router: Router
  readonly clock: () => number
  hasLinks = true
  observer: HubObserver | undefined
  readonly #hubs = new Map<string, Hub>()
  readonly #time: Time
  readonly #log: QuietLog
  readonly #maxBytes: number
  #saved: Map<string, SavedHub> | undefined
  #flush: 'idle' | 'due' = 'idle'

  constructor(logger: Logger, time: Time, saved?: SavedHubs, maxBytes = MAX_STREAM_BYTES) {
    const lead = saved ? saved.now - time.now() : 0
    this.clock = () => time.now() + lead
    this.router = new Router(logger, (envelope) => this.#hubs.get(envelope.channel)?.dispatch.route(envelope) ?? [])
    this.#time = time
    this.#log = new QuietLog(logger)
    this.#maxBytes = maxBytes
    this.#saved = saved?.hubs
  }

  get bytes(): number {
    return this.all().reduce((sum, { stream }) => sum + stream.bytes, 0)
  }

  get(channel: string): Hub | undefined {
    return this.#hubs.get(channel)
  }

  all(): Hub[] {
    return [...this.#hubs.values()]
  }

  configure(channels: readonly string[], hasLinks: boolean): void {
    // What is routed without a stream is lost to every session.
    if (!hasLinks) for (const { sessions } of this.all()) for (const session of sessions.all()) session.epochs = []
    this.hasLinks = hasLinks
    for (const channel of this.#hubs.keys()) if (!channels.includes(channel)) this.#hubs.delete(channel)
    this.router.channels.clear()
    for (const channel of channels) {
      const saved = hasLinks ? this.#saved?.get(channel) : undefined
      if (!this.#hubs.has(channel)) this.#hubs.set(channel, new Hub(channel, this, saved))
      this.router.channels.add(channel)
    }
    this.#saved = undefined
  }

  wake(): void {
    if (this.#flush === 'due') return
    this.#flush = 'due'
    this.#time.soon(() => {
      this.#flush = 'idle'
      for (const hub of this.#hubs.values()) hub.flush()
      this.#trim()
    })
  }

  duplicate(channel: string, serverId: string): void {
    this.#log.warn('duplicate', twinWarning(serverId, channel))
  }

  tick(): void {
    for (const hub of this.#hubs.values()) hub.tick()
  }

  /** Its links must have ended. */
  stop(): SavedHubs {
    const hubs = new Map(this.all().map((hub) => [hub.channel, hub.stop()]))
    this.router.channels.clear()
    this.#log.close()
    return { now: this.clock(), hubs }
  }

  #trim(): void {
    for (let over = this.bytes - this.#maxBytes; over > 0; ) {
      const largest = this.all().reduce((a, b) => (b.stream.bytes > a.stream.bytes ? b : a))
      const before = largest.stream.bytes
      largest.dropOldest()
      over -= before - largest.stream.bytes
    }
  }
}
