import type { Delivery } from '../../relay/delivery.ts'

/** A full queue gains room for two messages in this time, at the default rate. */
const REMEMBER_MS = 20
const NONE: readonly Delivery[] = []

/** Asking hundreds of full queues about each message of a flood would take all of the thread. This keeps their answers. */
export class Floods {
  readonly #bySender = new Map<string, readonly Delivery[]>()
  #forgetAt = 0

  /** What became of this sender's last message, if that overflowed somewhere a moment ago. */
  lastOf(sender: string): readonly Delivery[] {
    if (this.#bySender.size === 0) return NONE
    if (performance.now() > this.#forgetAt) this.#bySender.clear()
    return this.#bySender.get(sender) ?? NONE
  }

  remember(sender: string, deliveries: readonly Delivery[]): void {
    if (this.#bySender.size === 0) this.#forgetAt = performance.now() + REMEMBER_MS
    this.#bySender.set(sender, deliveries)
  }
}
