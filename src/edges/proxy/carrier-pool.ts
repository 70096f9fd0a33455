import { messageUnits, Pace } from '../../base/pace.ts'
import type { Outcome } from '../../relay/delivery.ts'
import type { Envelope } from '../../relay/envelope.ts'
import { Copier, FairQueue, type Queued } from './fair-queue.ts'

/** A player's connection to a backend, from the start of its login. */
export interface Carrier {
  /** Inside the safe window, and not stalled. */
  readonly available: boolean
  /** Its player is switching servers, and what is written in the last moment before the close is lost. */
  readonly leaving: boolean
  supports(channel: string): boolean
  carry(envelope: Envelope): void
}

export interface PoolOptions {
  messagesPerSecond(): number
  /** One budget for all the carriers, for when the messages end up on a single connection further on. */
  sharedBudget: boolean
  /** For pools whose queues should share each message's bytes. */
  copier?: Copier
  /** The end of a message that was queued. */
  settled(envelope: Envelope, outcome: Outcome): void
}

/** With a real client's own 90 a second, this stays under Paper's and ViaVersion's packet limits. */
const MAX_BURST = 500
const BURST_SECONDS = 5
/** Longer than a full queue takes at the default rate, and than most resource pack downloads. */
const MAX_WAIT_MS = 120_000
/** So that a queue leaves in few writes. Spread, so that many backends' queues do not move in one burst. */
const PAUSE_MS = { min: 35, spread: 20 }
const IDLE_PAUSE_MS = 1000

/** Gets messages to one backend through its players, as fast as is safe for them. */
export class CarrierPool {
  readonly #options: PoolOptions
  readonly #budgets = new Map<Carrier, Pace>()
  readonly #queue: FairQueue
  readonly #shared: Pace | undefined
  /** Messages stay on this one while they can, which keeps them in order. */
  #current: Carrier | undefined
  #timer: NodeJS.Timeout | undefined
  /** The shortest wait for a budget that the last search met. */
  #soonest = IDLE_PAUSE_MS

  constructor(options: PoolOptions) {
    this.#options = options
    this.#queue = new FairQueue(options.copier ?? new Copier(), (evicted) => options.settled(evicted, 'overflow'))
    this.#shared = options.sharedBudget ? this.#newBudget() : undefined
  }

  get players(): number {
    return this.#budgets.size
  }

  get available(): number {
    return [...this.#budgets.keys()].filter((carrier) => carrier.available).length
  }

  get queued(): number {
    return this.#queue.size
  }

  add(carrier: Carrier): void {
    this.#budgets.set(carrier, this.#shared ?? this.#newBudget())
  }

  remove(carrier: Carrier): void {
    if (!this.#budgets.delete(carrier)) return
    if (this.#current === carrier) this.#current = undefined
    this.wake()
  }

  /** A carrier may have become available. The queue moves on a later turn, never inside the caller. */
  wake(): void {
    if (this.#queue.size > 0) this.#drainIn(0)
  }

  deliver(envelope: Envelope): Outcome {
    if (this.#budgets.size === 0) return 'no-player'
    if (this.#queue.size === 0 && this.#send(envelope, performance.now())) return 'sent'
    if (!this.#supports(envelope.channel)) return 'old-client'
    if (!this.#queue.push(envelope)) return 'overflow'
    if (!this.#timer) this.#drainIn(PAUSE_MS.min + Math.random() * PAUSE_MS.spread)
    return 'queued'
  }

  #newBudget(): Pace {
    return new Pace(() => {
      const perSecond = this.#options.messagesPerSecond()
      return { perSecond, burst: Math.min(MAX_BURST, perSecond * BURST_SECONDS) }
    })
  }

  #supports(channel: string): boolean {
    if (this.#current?.supports(channel)) return true
    for (const carrier of this.#budgets.keys()) if (carrier.supports(channel)) return true
    return false
  }

  /** A carrier that is leaving is used only when no other could take the message, now or after its budget's wait. */
  #send(envelope: Envelope, now: number): boolean {
    const fits = (carrier: Carrier): boolean => carrier.available && carrier.supports(envelope.channel)
    const current = this.#current
    if (current && !current.leaving && fits(current) && this.#sendThrough(current, envelope, now)) return true
    const able = [...this.#budgets.keys()].filter(fits)
    const staying = able.filter(({ leaving }) => !leaving)
    return (staying.length > 0 ? staying : able).some((carrier) => this.#sendThrough(carrier, envelope, now))
  }

  #sendThrough(carrier: Carrier, envelope: Envelope, now: number): boolean {
    const budget = this.#budgets.get(carrier) as Pace
    const wait = budget.waitMs(now)
    if (wait > 0) {
      this.#soonest = Math.min(this.#soonest, wait)
      return false
    }
    budget.spend(messageUnits(envelope.data.length), now)
    this.#current = carrier
    carrier.carry(envelope)
    return true
  }

  #drainIn(ms: number): void {
    clearTimeout(this.#timer)
    this.#timer = setTimeout(() => this.#drain(), ms).unref()
  }

  #drain(): void {
    const now = performance.now()
    this.#timer = undefined
    this.#soonest = IDLE_PAUSE_MS
    this.#queue.drain((queued) => {
      const outcome = this.#attempt(queued, now)
      if (outcome) this.#options.settled(queued.envelope, outcome)
      return outcome !== undefined
    })
    if (this.#queue.size > 0) this.#drainIn(Math.max(PAUSE_MS.min, this.#soonest) + Math.random() * PAUSE_MS.spread)
  }

  #attempt({ envelope, since }: Queued, now: number): Outcome | undefined {
    if (now - since > (envelope.ttlMs ?? Infinity)) return 'expired'
    if (this.#send(envelope, now)) return 'sent'
    if (this.#budgets.size === 0) return 'player-left'
    if (!this.#supports(envelope.channel)) return 'old-client'
    return now - since > MAX_WAIT_MS ? 'expired' : undefined
  }
}
