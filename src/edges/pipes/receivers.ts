import { type Logger, QuietLog } from '../../base/logger.ts'
import type { Delivery, Outcome } from '../../relay/delivery.ts'
import type { Envelope, Source } from '../../relay/envelope.ts'
import type { Observers } from '../../relay/observers.ts'
import { Floods } from './floods.ts'

/** Fewer full queues than this cost little to ask. */
const MANY_OVERFLOWS = 16

const DROP_LINES: Partial<Record<Outcome, (at: string, player: string | undefined) => string>> = {
  'from-client': (at, player) => `a client on ${at} sent it${player ? `, logged in as ${player}` : ''}`,
  'too-large': (at) => `${at} sent more than 32767 bytes, which would get a player kicked`,
  overflow: (at) => `overflow, the queue for ${at} is full. Publish less, or raise limits.messages-per-second`,
  expired: (at) => `no player on ${at} could carry it in time`,
  'player-left': (at) => `the last player on ${at} left before it could be carried`,
  'old-client': (at) => `the players on ${at} are older than 1.13, and cannot carry a channel over 20 characters`,
  malformed: (at) => `${at} sent bytes that are not a message`,
}

/** The relay's end of a pipe: a backend, or the broker. */
export interface Receiver extends Source {
  deliver(envelope: Envelope): Outcome
  /** Whether anyone there follows the senders' numbers and heartbeats. */
  tracks?(channel: string): boolean
}

/** Offers a message to one receiver, unless it came from there. A fault in that receiver harms no other. */
export function offer(envelope: Envelope, receiver: Receiver, log: QuietLog): Outcome | undefined {
  if (receiver === envelope.from) return undefined
  try {
    return receiver.deliver(envelope)
  } catch (error) {
    log.warn(`failed ${receiver.name}`, `Failed to relay a message to ${receiver.name}`, error)
    return 'failed'
  }
}

/** The backends, or the broker. Each is offered each message by itself, and what one drops is logged. */
export class Receivers extends Set<Receiver> {
  readonly log: QuietLog
  readonly #floods = new Floods()
  readonly #observers: Observers

  constructor(observers: Observers, logger: Logger) {
    super()
    this.log = new QuietLog(logger)
    this.#observers = observers
  }

  offer(envelope: Envelope, among: Iterable<Receiver> = this): Delivery[] {
    const deliveries = this.#floods.lastOf(envelope.sender).slice()
    let at = 0
    let overflows = 0
    for (const to of among) {
      const last = at < deliveries.length ? deliveries[at] : undefined
      let outcome: Outcome | undefined = 'overflow'
      if (last?.to !== to || last.outcome !== outcome) {
        outcome = offer(envelope, to, this.log)
        if (!outcome) continue
        deliveries[at] = { to, outcome }
      }
      at++
      if (outcome === 'overflow') overflows++
    }
    if (at < deliveries.length) deliveries.length = at
    if (overflows >= MANY_OVERFLOWS) this.#floods.remember(envelope.sender, deliveries)
    this.logDrops(envelope, deliveries)
    return deliveries
  }

  /** For a message that was turned away at its sender, or whose wait in a queue has ended. */
  settle(envelope: Envelope, to: Source, outcome: Outcome): void {
    this.logDrops(envelope, [{ to, outcome }])
    this.#observers.tell((observer) => observer.settled?.(envelope, { to, outcome }))
  }

  /** Receivers in a row that lost a message for one reason share a line, since a flood fills hundreds of queues at once. */
  logDrops(envelope: Envelope, deliveries: readonly Delivery[]): void {
    const { channel, player } = envelope
    for (let at = 0; at < deliveries.length; at++) {
      const { to, outcome } = deliveries[at] as Delivery
      const first = at
      while (deliveries[at + 1]?.outcome === outcome) at++
      const line = outcome !== 'sent' && DROP_LINES[outcome]
      if (!line) continue
      const others = at > first ? `. It was the same at ${at - first} more` : ''
      this.log.warn(`${outcome} ${to.name}`, `Dropped a message on ${channel}: ${line(to.name, player)}${others}`)
    }
  }
}
