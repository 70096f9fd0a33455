import { randomUUID } from 'node:crypto'
import type { Member, Subscription, Transport } from '../bus/transport.ts'
import { LinkedMember } from '../edges/link/linked-member.ts'
import type { SocketEvents } from '../transports/link/link-socket.ts'
import { LinkSubscription } from '../transports/link/link-subscription.ts'
import type { Medium } from './medium.ts'
import { MemoryLink } from './memory-link.ts'

/** A program whose buses are linked to the relay. */
export class ServiceNode implements Transport {
  readonly #name: string
  readonly #medium: Medium
  /** Each with its latest link. */
  readonly #subscriptions = new Map<LinkSubscription, () => MemoryLink | undefined>()
  #state: 'connected' | 'disconnected' = 'connected'

  constructor(name: string, medium: Medium) {
    this.#name = name
    this.#medium = medium
  }

  disconnect(): void {
    this.#state = 'disconnected'
    for (const latest of this.#subscriptions.values()) latest()?.cut()
  }

  reconnect(): void {
    if (this.#state === 'connected') return
    this.#state = 'connected'
    for (const subscription of this.#subscriptions.keys()) subscription.dialNow()
  }

  flush(): void {
    for (const subscription of this.#subscriptions.keys()) subscription.flush()
  }

  runHandler(handler: () => unknown): unknown {
    return this.#medium.runHandler(handler)
  }

  open(member: Member): Subscription {
    const release = this.#medium.serve(member, this.#name, 'noticed')
    const grant = { name: member.serverId, channels: [member.channel], publishOnly: false }
    const caller = {
      member: new LinkedMember(this.#name, grant, 0, () => 0),
      client: randomUUID(),
      address: '',
      authorization: '',
    }
    let latest: MemoryLink | undefined
    const dial = (events: SocketEvents): MemoryLink => {
      latest = new MemoryLink(this.#medium, caller, events)
      if (this.#state === 'connected') latest.accept()
      return latest
    }
    const subscription = new LinkSubscription([{ name: 'the memory network', dial }], member, () => {
      this.#subscriptions.delete(subscription)
      release()
    })
    this.#subscriptions.set(subscription, () => latest)
    return subscription
  }
}
