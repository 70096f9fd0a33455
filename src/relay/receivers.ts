import type { QuietLog } from '../base/logger.ts'
import type { Delivery, Envelope, Outcome, Receiver } from './envelope.ts'
import { Floods } from './floods.ts'

/** Fewer full queues than this cost little to ask. */
const MANY_OVERFLOWS = 16

/** Offers a message to one receiver, unless it came from there. A fault there harms no other. */
export function offer(envelope: Envelope, receiver: Receiver, log: QuietLog): Outcome | undefined {
  if (receiver === envelope.from) return undefined
  try {
    return receiver.deliver(envelope)
  } catch (error) {
    log.warn(`failed ${receiver.name}`, `Failed to relay a message to ${receiver.name}`, error)
    return 'failed'
  }
}

/** The backends and the broker. Each is offered each message by itself, where links read a stream. */
export class Receivers extends Set<Receiver> {
  readonly #floods = new Floods()
  readonly #log: QuietLog

  constructor(log: QuietLog) {
    super()
    this.#log = log
  }

  offer(envelope: Envelope, among: Iterable<Receiver> = this): Delivery[] {
    const deliveries = this.#floods.lastOf(envelope.sender).slice()
    let at = 0
    let overflows = 0
    for (const to of among) {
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
}
