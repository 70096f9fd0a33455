import { type Logger, QuietLog } from '../base/logger.ts'
import { ANY_CHANNEL, badChannel, namedChannels } from '../message/channel.ts'
import { RESUME_MS } from '../protocol/link/control.ts'
import { Channel, type SavedChannel, type Shared } from './channel.ts'
import { EventLog } from './event-log.ts'
import { Observers } from './observers.ts'
import { Quota } from './quota.ts'

/** For all streams together. Past it, the stream that holds the most loses its oldest entry. */
const MAX_STREAM_BYTES = 64 * 1024 * 1024
export const MAX_CHANNELS = 64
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
  /** Is called when `open` has added a channel, or an unused one has been forgotten. */
  onChannelsChanged: () => void = () => {}
  /** The channels that the config does not name, each with the time of its last use. */
  readonly #unlisted = new Map<Channel, number>()
  #others: 'welcome' | 'refused' = 'refused'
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

  /** The channels that members have opened, and that the config does not name. */
  get unlisted(): Channel[] {
    return [...this.#unlisted.keys()]
  }

  /** The named channels stay open. With `*` among them, `open` adds others. */
  configure(listed: readonly string[]): void {
    const names = namedChannels(listed)
    this.#others = listed.includes(ANY_CHANNEL) ? 'welcome' : 'refused'
    const restored = this.#others === 'welcome' ? (this.#saved?.keys() ?? []) : []
    for (const name of [...names, ...restored])
      if (!this.channels.has(name)) this.channels.set(name, new Channel(name, this, this.#saved?.get(name)))
    this.#saved = undefined
    this.#unlisted.clear()
    for (const [name, channel] of this.channels) {
      if (names.includes(name)) continue
      if (this.#others === 'welcome') this.#unlisted.set(channel, this.clock())
      else {
        channel.close()
        this.channels.delete(name)
      }
    }
  }

  /** The channel of this name, for someone who is about to use it, or why the relay cannot carry it. */
  open(name: string): Channel | string {
    const known = this.channels.get(name)
    if (known) {
      if (this.#unlisted.has(known)) this.#unlisted.set(known, this.clock())
      return known
    }
    if (this.#others === 'refused') return "the channel is not in the relay's channels"
    const problem = badChannel(name)
    if (problem) return problem
    if (this.channels.size >= MAX_CHANNELS) return `the relay has ${MAX_CHANNELS} channels in use, which is its limit`
    const channel = new Channel(name, this)
    this.channels.set(name, channel)
    this.#unlisted.set(channel, this.clock())
    this.onChannelsChanged()
    return channel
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
    const now = this.clock()
    for (const [channel, usedAt] of this.#unlisted) {
      if (channel.hasLinks) this.#unlisted.set(channel, now)
      else if (now - usedAt > RESUME_MS) this.#forget(channel)
    }
  }

  /** The relay's links must have ended. Nothing is routed after this. */
  stop(): SavedRelay {
    const channels = new Map([...this.channels].map(([name, channel]) => [name, channel.save()]))
    this.channels.clear()
    this.#unlisted.clear()
    this.#others = 'refused'
    this.log.close()
    return { now: this.clock(), channels }
  }

  #forget(channel: Channel): void {
    // Other relays would take the silence of the outbox on this channel for a crash.
    for (const session of channel.sessions.all()) if (session.via === 'outbox') channel.leave(session, 'goodbye')
    this.#unlisted.delete(channel)
    this.channels.delete(channel.name)
    this.onChannelsChanged()
    channel.close()
  }

  #trim(): void {
    while (this.streamBytes > this.#maxBytes)
      [...this.channels.values()].reduce((a, b) => (b.stream.bytes > a.stream.bytes ? b : a)).links.dropOldest()
  }
}
