import { type Logger, QuietLog } from '../base/logger.ts'
import type { Delivery, Envelope, Outcome, Source } from './envelope.ts'
import { Receivers } from './receivers.ts'

/** Sees what happened. It has no say in routing. */
export interface Observer {
  routed(envelope: Envelope, deliveries: readonly Delivery[]): void
  /** An outcome outside routing: a message turned away at its sender, or the end of one that was queued. */
  settled?(envelope: Envelope, delivery: Delivery): void
  /** Messages that a link has read from the stream. */
  delivered?(to: Source, messages: number): void
}

export type FanOut = (envelope: Envelope, receivers: Receivers) => readonly Delivery[]

const SLICE_MS = { min: 0.1, max: 2 }

const DROP_LINES: Partial<Record<Outcome, (at: string, player: string | undefined) => string>> = {
  'from-client': (at, player) => `a client on ${at} sent it${player ? `, logged in as ${player}` : ''}`,
  'too-large': (at) => `${at} sent more than 32767 bytes, which would get a player kicked`,
  overflow: (at) => `overflow, the queue for ${at} is full. Publish less, or raise limits.messages-per-second`,
  expired: (at) => `no player on ${at} could carry it in time`,
  'player-left': (at) => `the last player on ${at} left before it could be carried`,
  'old-client': (at) => `the players on ${at} are older than 1.13, and cannot carry a channel over 20 characters`,
  'not-allowed': (at) => `the service ${at} may not use that channel, type or origin`,
  malformed: (at) => `${at} sent bytes that are not a message`,
}

/** The centre of a relay. Each edge hands it what its senders publish, and observers see where that went. It never throws. */
export class Router {
  readonly channels = new Set<string>()
  readonly receivers: Receivers
  readonly observers = new Set<Observer>()
  /** The game connections that pass through this thread. */
  players = 0
  readonly #log: QuietLog
  readonly #fanOut: FanOut

  constructor(logger: Logger, fanOut: FanOut = (envelope, receivers) => receivers.offer(envelope)) {
    this.#log = new QuietLog(logger)
    this.receivers = new Receivers(this.#log)
    this.#fanOut = fanOut
  }

  route(envelope: Envelope): readonly Delivery[] {
    if (!this.channels.has(envelope.channel)) return []
    const deliveries = this.#fanOut(envelope, this.receivers)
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

  delivered(to: Source, messages: number): void {
    for (const observer of this.observers) observer.delivered?.(to, messages)
  }

  close(): void {
    this.#log.close()
  }

  #observerFailed(error: unknown): void {
    this.#log.warn('observer', 'Failed to record a message that was routed', error)
  }

  /** Receivers in a row that lost it for one reason share a line, since a flood overflows hundreds of queues at once. */
  #logDrops({ channel, player }: Envelope, deliveries: readonly Delivery[]): void {
    for (let at = 0; at < deliveries.length; at++) {
      const { to, outcome } = deliveries[at] as Delivery
      const first = at
      while (deliveries[at + 1]?.outcome === outcome) at++
      const line = outcome !== 'sent' && DROP_LINES[outcome]
      if (!line) continue
      const others = at > first ? `. It was the same at ${at - first} more` : ''
      this.#log.warn(
        `${outcome} ${to.group ?? to.name}`,
        `Dropped a message${channel && ` on ${channel}`}: ${line(to.name, player)}${others}`,
      )
    }
  }
}
