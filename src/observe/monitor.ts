import { Message } from '../message/message.ts'
import { DROPS, type Endpoint, type Envelope, type Outcome, type Source } from '../relay/proxy-server.ts'
import type { Observer, Outcomes } from '../relay/switchboard.ts'
import type { Status } from './report.ts'

const SAMPLES = 120
/** How long the doctor remembers a fault that has stopped. */
const RECENT_MS = 10 * 60_000

export const isDrop = (outcome: Outcome): boolean => (DROPS as readonly Outcome[]).includes(outcome)

/** The counts for one backend, service or broker. Names come from the config alone, so there are few. */
export class Tally {
  readonly kind: Source['kind']
  readonly name: string
  published = 0
  delivered = 0
  /** Skips and drops, by reason. */
  readonly missed = new Map<Outcome, number>()
  /** By channel, the server id in a backend's latest message. */
  readonly origins = new Map<string, string>()
  readonly #lastFault = new Map<Outcome, number>()

  constructor({ kind, name }: Source) {
    this.kind = kind
    this.name = name
  }

  count(outcome: Outcome): void {
    if (outcome === 'sent') this.delivered++
    else if (outcome !== 'queued') this.missed.set(outcome, (this.missed.get(outcome) ?? 0) + 1)
    if (outcome === 'overflow' || outcome === 'expired' || outcome === 'malformed') this.fault(outcome)
  }

  fault(outcome: Outcome): void {
    this.#lastFault.set(outcome, performance.now())
  }

  recently(outcome: Outcome): boolean {
    return performance.now() - (this.#lastFault.get(outcome) ?? -Infinity) < RECENT_MS
  }
}

/** Counts everything that the relay routes, for the metrics, the status page and the doctor. */
export class Monitor implements Observer {
  readonly rates: Status['rates'] = []
  readonly #tallies = new Map<string, Tally>()
  readonly #bySource = new WeakMap<Source, Tally>()
  /** Lined up with the latest list of endpoints, so that a delivery costs no lookup. */
  #aligned: { endpoints: readonly Endpoint[]; tallies: Tally[] } = { endpoints: [], tallies: [] }
  #totals = { messages: 0, drops: 0 }
  readonly #timer = setInterval(() => this.#sample(), 1000).unref()

  get tallies(): Tally[] {
    return [...this.#tallies.values()]
  }

  of(source: Source): Tally {
    const known = this.#bySource.get(source)
    if (known?.name === source.name) return known
    const key = `${source.kind} ${source.name}`
    const tally = this.#tallies.get(key) ?? new Tally(source)
    this.#tallies.set(key, tally)
    this.#bySource.set(source, tally)
    return tally
  }

  routed({ channel, data, from }: Envelope, endpoints: readonly Endpoint[], outcomes: Outcomes): void {
    if (from === 'client') return
    const source = this.of(from)
    source.published++
    // A service's messages were already read when they were admitted.
    if (from.kind !== 'service') {
      const origin = Message.decode(data)?.origin
      if (origin === undefined) source.fault('malformed')
      else source.origins.set(channel, origin)
    }
    if (this.#aligned.endpoints !== endpoints)
      this.#aligned = { endpoints, tallies: endpoints.map((each) => this.of(each)) }
    for (let i = 0; i < outcomes.length; i++) {
      const outcome = outcomes[i]
      if (outcome) this.#aligned.tallies[i]?.count(outcome)
    }
  }

  settled(_envelope: Envelope, at: Source, outcome: Outcome): void {
    this.of(at).count(outcome)
  }

  /** A reload may have renamed an endpoint. */
  realign(): void {
    this.#aligned = { endpoints: [], tallies: [] }
  }

  close(): void {
    clearInterval(this.#timer)
  }

  #sample(): void {
    const totals = { messages: 0, drops: 0 }
    for (const { published, missed } of this.#tallies.values()) {
      totals.messages += published
      for (const [outcome, count] of missed) if (isDrop(outcome)) totals.drops += count
    }
    this.rates.push({ messages: totals.messages - this.#totals.messages, drops: totals.drops - this.#totals.drops })
    if (this.rates.length > SAMPLES) this.rates.shift()
    this.#totals = totals
  }
}
