import type { Logger } from '../base/logger.ts'
import { every, RECENT_MS } from '../base/timing.ts'
import { isTracking } from '../message/reserved.ts'
import { type Delivery, isDrop, type Outcome } from '../relay/delivery.ts'
import type { Envelope, Source } from '../relay/envelope.ts'
import type { Observer } from '../relay/observers.ts'
import type { DropCount, Status } from './report.ts'

const SAMPLES = 120
const MAX_FORGERS = 5

interface Missed {
  count: number
  lastAt: number
}

/** The counts for one backend, service or broker. Names come from the config alone, so there are few. */
class Tally {
  readonly kind: Source['kind']
  readonly name: string
  published = 0
  delivered = 0
  /** Skips and drops, by reason. */
  readonly missed = new Map<Outcome, Missed>()
  /** By channel, the server id in a backend's latest message. */
  readonly origins = new Map<string, string>()
  /** The players who last forged a message there, newest first. */
  forgers: string[] = []

  constructor(kind: Source['kind'], name: string) {
    this.kind = kind
    this.name = name
  }

  /** Returns the count of a skip or a drop. */
  count(outcome: Outcome, now: number): Missed | undefined {
    if (outcome === 'sent') this.delivered++
    if (outcome === 'sent' || outcome === 'queued') return undefined
    const missed = this.note(outcome, now)
    missed.count++
    return missed
  }

  /** For the doctor alone: a backend's malformed message is passed on, and so is no drop. */
  note(outcome: Outcome, now: number): Missed {
    let missed = this.missed.get(outcome)
    if (!missed) {
      missed = { count: 0, lastAt: now }
      this.missed.set(outcome, missed)
    }
    missed.lastAt = now
    return missed
  }

  recently(outcome: Outcome): boolean {
    return performance.now() - (this.missed.get(outcome)?.lastAt ?? -Infinity) < RECENT_MS
  }
}

/** Counts everything that the relay routes, for the metrics, the status page and the doctor. */
export class Monitor implements Observer {
  /** By the wall clock. */
  readonly startedAt = Date.now()
  readonly rates: Status['rates'] = []
  readonly #tallies = new Map<string, Tally>()
  readonly #bySource = new WeakMap<Source, Tally>()
  /** In a flood the deliveries repeat, and their counts need not be looked up again. */
  #lastDeliveries: readonly Delivery[] = []
  readonly #lastCounts: (Missed | undefined)[] = []
  #totals = { messages: 0, drops: 0 }
  /** To the second, which spares each message a look at the clock. */
  #now = Math.round(performance.now())
  readonly #timer: NodeJS.Timeout

  constructor(logger: Logger) {
    this.#timer = every(1000, logger, 'Sampling the rates', () => this.#sample())
  }

  get tallies(): Tally[] {
    return [...this.#tallies.values()]
  }

  drops(): DropCount[] {
    return this.tallies.flatMap(({ name, missed, forgers }) =>
      [...missed]
        .filter(([reason, { count }]) => isDrop(reason) && count > 0)
        .map(([reason, { count, lastAt }]) => ({
          name,
          reason,
          count,
          msAgo: this.#now - lastAt,
          players: reason === 'from-client' ? forgers : undefined,
        })),
    )
  }

  of(source: Source): Tally {
    const name = source.group ?? source.name
    const known = this.#bySource.get(source)
    if (known?.name === name) return known
    const key = `${source.kind} ${name}`
    const tally = this.#tallies.get(key) ?? new Tally(source.kind, name)
    this.#tallies.set(key, tally)
    this.#bySource.set(source, tally)
    return tally
  }

  routed({ channel, label, from }: Envelope, deliveries: readonly Delivery[]): void {
    if (from === 'client' || (label && isTracking(label.message.type))) return
    const source = this.of(from)
    source.published++
    if (!label) source.note('malformed', this.#now)
    else if (from.kind === 'backend') source.origins.set(channel, label.message.origin)
    const [last, counts] = [this.#lastDeliveries, this.#lastCounts]
    for (let at = 0; at < deliveries.length; at++) {
      const delivery = deliveries[at] as Delivery
      // Links are counted as they read, and a name that nobody has is not from the config.
      if (delivery.to.kind === 'links' || delivery.outcome === 'no-member') continue
      const same = at < last.length && last[at] === delivery && counts[at]
      if (same) same.count++
      else counts[at] = this.of(delivery.to).count(delivery.outcome, this.#now)
    }
    this.#lastDeliveries = deliveries
  }

  delivered(to: Source, messages: number): void {
    this.of(to).delivered += messages
  }

  settled({ label, from, player }: Envelope, { to, outcome }: Delivery): void {
    // A heartbeat that waited for a carrier is no traffic either. One that was refused is a sender's fault.
    if (label && isTracking(label.message.type) && from !== to) return
    const tally = this.of(to)
    tally.count(outcome, this.#now)
    if (player && player !== tally.forgers[0])
      tally.forgers = [...new Set([player, ...tally.forgers])].slice(0, MAX_FORGERS)
  }

  close(): void {
    clearInterval(this.#timer)
  }

  #sample(): void {
    this.#now = Math.round(performance.now())
    const totals = { messages: 0, drops: 0 }
    for (const { published, missed } of this.#tallies.values()) {
      totals.messages += published
      for (const [outcome, { count }] of missed) if (isDrop(outcome)) totals.drops += count
    }
    this.rates.push({ messages: totals.messages - this.#totals.messages, drops: totals.drops - this.#totals.drops })
    if (this.rates.length > SAMPLES) this.rates.shift()
    this.#totals = totals
  }
}
