import { type Logger, QuietLog } from '../base/logger.ts'
import { Channel, type SavedChannel, type Shared } from './channel.ts'
import { EventLog } from './event-log.ts'
import { Observers } from './observers.ts'
import { Quota } from './quota.ts'

/** For all streams together. Past it, the stream that holds the most loses its oldest entry. */
const MAX_STREAM_BYTES = 64 * 1024 * 1024
export const TICK_MS = 100

export interface SavedRelay {
  /** By the relay's own clock, which the next relay carries on. */
  now: number
  channels: Map<string, SavedChannel>
}

export interface Time {
  /** Milliseconds that only go forward. */
  now(): number
  /** Calls back once the bytes that have already arrived have been read. */
  soon(callback: () => void): void
}

/** The core of a relay: its channels, and what they share. Its owner calls `tick`. */
export class Relay implements Shared {
  readonly channels = new Map<string, Channel>()
  readonly clock: () => number
  /** For warnings that may repeat. */
  readonly log: QuietLog
  readonly observers: Observers
  readonly events = new EventLog()
  readonly quota = new Quota()
  readonly #time: Time
  readonly #maxBytes: number
  #saved: SavedRelay['channels'] | undefined
  #flush: 'idle' | 'due' = 'idle'

  constructor(logger: Logger, time: Time, saved?: SavedRelay, maxBytes = MAX_STREAM_BYTES) {
    const lead = saved ? saved.now - time.now() : 0
    this.clock = () => time.now() + lead
    this.log = new QuietLog(logger)
    this.observers = new Observers(this.log)
    this.#time = time
    this.#maxBytes = maxBytes
    this.#saved = saved?.channels
  }

  get streamBytes(): number {
    let bytes = 0
    for (const { stream } of this.channels.values()) bytes += stream.bytes
    return bytes
  }

  configure(names: readonly string[]): void {
    for (const [name, channel] of this.channels) {
      if (names.includes(name)) continue
      channel.close()
      this.channels.delete(name)
    }
    for (const name of names)
      if (!this.channels.has(name)) this.channels.set(name, new Channel(name, this, this.#saved?.get(name)))
    this.#saved = undefined
  }

  wake(): void {
    if (this.#flush === 'due') return
    this.#flush = 'due'
    this.#time.soon(() => {
      this.#flush = 'idle'
      for (const { links } of this.channels.values()) links.flush(this.clock())
      this.#trim()
    })
  }

  tick(): void {
    for (const channel of this.channels.values()) channel.tick()
  }

  /** The relay's links must have ended. Nothing is routed after this. */
  stop(): SavedRelay {
    const channels = new Map([...this.channels].map(([name, channel]) => [name, channel.save()]))
    this.channels.clear()
    this.log.close()
    return { now: this.clock(), channels }
  }

  #trim(): void {
    while (this.streamBytes > this.#maxBytes)
      [...this.channels.values()].reduce((a, b) => (b.stream.bytes > a.stream.bytes ? b : a)).links.dropOldest()
  }
}
