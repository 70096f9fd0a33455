import { type Logger, QuietLog } from '../base/logger.ts'
import type { Delivery, Envelope, Outcome, Receiver, Source } from './envelope.ts'
import { Floods } from './floods.ts'
import { ReturnPaths } from './return-paths.ts'

/** Sees what happened. It has no say in routing. */
export interface Observer {
  routed(envelope: Envelope, deliveries: readonly Delivery[]): void
  /** An outcome outside routing: a message turned away at its sender, or the end of one that was queued. */
  settled?(envelope: Envelope, delivery: Delivery): void
  readonly takesBursts?: true
}

export type FanOut = (envelope: Envelope, receivers: Iterable<Receiver>) => Delivery[]

/** Fewer full queues than this cost little to ask. */
const MANY_OVERFLOWS = 16
const SLICE_MS = { min: 0.1, max: 2 }

const DROP_LINES: Partial<Record<Outcome, (at: string) => string>> = {
  'from-client': (at) => `a client on ${at} sent it`,
  'too-large': (at) => `${at} sent more than 32767 bytes, which would get a player kicked`,
  overflow: (at) => `overflow, the queue for ${at} is full. Publish less, or raise limits.messages-per-second`,
  expired: (at) => `no player on ${at} could carry it in time`,
  'player-left': (at) => `the last player on ${at} left before it could be carried`,
  'old-client': (at) => `the players on ${at} are older than 1.13, and cannot carry a channel over 20 characters`,
  behind: (at) => `${at} is behind on the outbox's rows, so it gets a gap in their place`,
  'not-allowed': (at) => `the service ${at} may not use that channel, type or origin`,
  malformed: (at) => `${at} sent bytes that are not a message`,
}

/** Offers a message to one receiver, unless it came from there. A fault there harms no other. */
export function offer(envelope: Envelope, receiver: Receiver, log: QuietLog): Outcome | undefined {
  if (receiver === envelope.from) return undefined
  try {
    return receiver.deliver(envelope)
  } catch (error) {
    log.warn(`failed ${receiver.group ?? receiver.name}`, `Failed to relay a message to ${receiver.name}`, error)
    return 'failed'
  }
}

/** The centre of a relay. Each edge attaches its receivers, and hands it what its senders publish. It never throws. */
export class Router {
  readonly channels = new Set<string>()
  readonly receivers = new Set<Receiver>()
  readonly observers = new Set<Observer>()
  /** The game connections that pass through this thread. */
  players = 0
  readonly #returnPaths = new ReturnPaths(this.receivers)
  readonly #floods = new Floods()
  readonly #log: QuietLog
  readonly #fanOut: FanOut

  constructor(logger: Logger, fanOut?: FanOut) {
    this.#log = new QuietLog(logger)
    this.#fanOut = fanOut ?? ((envelope, receivers) => this.#toEach(envelope, receivers))
  }

  /** False while anyone needs each message by itself, as a backend, a broker and a tap do. */
  get takesBursts(): boolean {
    for (const receiver of this.receivers) if (!receiver.takesBursts) return false
    for (const observer of this.observers) if (!observer.takesBursts) return false
    return true
  }

  route(envelope: Envelope): readonly Delivery[] {
    if (!this.channels.has(envelope.channel)) return []
    const deliveries = this.#fanOut(envelope, this.#returnPaths.receiversFor(envelope))
    this.#logDrops(envelope, deliveries)
    for (const observer of this.observers) {
      try {
        observer.routed(envelope, deliveries)
      } catch (error) {
        this.#observerFailed(error)
      }
    }
    return deliveries
  }

  /**
   * How long a busy sender may route before others get a turn. Long slices make for large writes, but players wait
   * for them. So with players, a slice is only as long as the others' last turn, `awayMs`.
   */
  sliceMs(awayMs: number): number {
    return this.players === 0 ? SLICE_MS.max : Math.min(SLICE_MS.max, Math.max(SLICE_MS.min, awayMs))
  }

  settle(envelope: Envelope, to: Source, outcome: Outcome): void {
    this.#logDrops(envelope, [{ to, outcome }])
    for (const observer of this.observers) {
      try {
        observer.settled?.(envelope, { to, outcome })
      } catch (error) {
        this.#observerFailed(error)
      }
    }
  }

  close(): void {
    this.#log.close()
  }

  #toEach(envelope: Envelope, receivers: Iterable<Receiver>): Delivery[] {
    const deliveries = this.#floods.lastOf(envelope.sender).slice()
    let at = 0
    let overflows = 0
    for (const to of receivers) {
      const last = at < deliveries.length ? deliveries[at] : undefined
      let outcome: Outcome | undefined = 'overflow'
      if (last?.to !== to || last.outcome !== outcome) {
        outcome = offer(envelope, to, this.#log)
        if (!outcome) continue
        deliveries[at] = { to, outcome }
      }
      at++
      if (outcome === 'overflow') overflows++
    }
    if (at < deliveries.length) deliveries.length = at
    if (overflows >= MANY_OVERFLOWS) this.#floods.remember(envelope.sender, deliveries)
    return deliveries
  }

  #observerFailed(error: unknown): void {
    this.#log.warn('observer', 'Failed to record a message that was routed', error)
  }

  /** Receivers in a row that lost it for one reason share a line, since a flood overflows hundreds of queues at once. */
  #logDrops({ channel }: Envelope, deliveries: readonly Delivery[]): void {
    for (let at = 0; at < deliveries.length; at++) {
      const { to, outcome } = deliveries[at] as Delivery
      const first = at
      while (deliveries[at + 1]?.outcome === outcome) at++
      const line = outcome !== 'sent' && DROP_LINES[outcome]
      if (!line) continue
      const others = at > first ? `. It was the same at ${at - first} more` : ''
      this.#log.warn(`${outcome} ${to.group ?? to.name}`, `Dropped a message on ${channel}: ${line(to.name)}${others}`)
    }
  }
}
