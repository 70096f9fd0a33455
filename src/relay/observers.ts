import type { QuietLog } from '../base/logger.ts'
import type { Gap } from '../message/gap.ts'
import type { Delivery } from './delivery.ts'
import type { GapCause } from './edge.ts'
import type { Envelope, Source } from './envelope.ts'
import type { Start } from './resume.ts'
import type { LinkSession } from './session.ts'

/** Sees what happened in the relay. It has no say in routing. */
export interface Observer {
  routed?(envelope: Envelope, deliveries: readonly Delivery[]): void
  /** An outcome outside routing: a message was turned away at its sender, or its wait in a queue has ended. */
  settled?(envelope: Envelope, delivery: Delivery): void
  /** A link has read this many messages from the stream. */
  delivered?(to: Source, messages: number): void
  subscribed?(session: LinkSession, outcome: Start['outcome']): void
  /** The other members have been told that this one is gone. */
  left?(session: LinkSession): void
  /** A channel's links have been told of this gap. */
  gap?(gap: Gap, cause: GapCause): void
}

export class Observers extends Set<Observer> {
  readonly #log: QuietLog

  constructor(log: QuietLog) {
    super()
    this.#log = log
  }

  /** An observer that throws harms only itself. */
  tell(call: (observer: Observer) => void): void {
    for (const observer of this) {
      try {
        call(observer)
      } catch (error) {
        this.#log.warn('observer', 'Failed to record what the relay did', error)
      }
    }
  }
}
