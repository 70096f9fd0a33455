import type { Member, Subscription, Transport } from '../bus/transport.ts'
import { type Endpoint, type Envelope, labelled, type Outcome } from '../relay/envelope.ts'
import { overPipe } from '../transports/over-pipe.ts'
import type { Pipe, PipeMember, PipeSubscription } from '../transports/pipe.ts'

export interface Medium {
  /** Makes sure that the router has the channel. */
  serve(channel: string): void
  route(envelope: Envelope): void
  runHandler(handler: () => unknown): unknown
  /** Calls `arrive` later: once, twice or never. */
  carry(envelope: Envelope, to: MemoryNode, arrive: () => void): void
}

/** A backend or a service. A backend's connections are its players; a service has one at most. */
export class MemoryNode implements Transport, Endpoint {
  readonly name: string
  readonly kind: 'backend' | 'service'
  readonly pipe: Pipe = { open: (member) => this.#open(member) }
  readonly #transport = overPipe(this.pipe)
  readonly #medium: Medium
  readonly #connections = new Map<string, { open: boolean }>()
  #members: readonly PipeMember[] = []

  constructor(name: string, kind: 'backend' | 'service', medium: Medium) {
    this.name = name
    this.kind = kind
    this.#medium = medium
  }

  get players(): string[] {
    return [...this.#connections.keys()]
  }

  join(player = `player-${this.#connections.size + 1}`): void {
    if (this.#connections.has(player)) return
    this.#connections.set(player, { open: true })
    if (this.#connections.size === 1) for (const member of this.#members) member.connected()
  }

  leave(player = this.players.at(-1) ?? ''): void {
    const connection = this.#connections.get(player)
    if (connection) connection.open = false
    if (this.#connections.delete(player) && this.#connections.size === 0)
      for (const member of this.#members) member.disconnected?.()
  }

  disconnect(): void {
    this.leave('link')
  }

  reconnect(): void {
    this.join('link')
  }

  runHandler(handler: () => unknown): unknown {
    return this.#medium.runHandler(handler)
  }

  open(member: Member): Subscription {
    return this.#transport.open(member)
  }

  #open(member: PipeMember): PipeSubscription {
    const { channel } = member
    const connections = this.#connections
    this.#medium.serve(channel)
    this.#members = [...this.#members, member]
    return {
      confirmed: Promise.resolve(),
      get connected(): boolean {
        return connections.size > 0
      },
      send: (data) => {
        if (connections.size > 0) this.#medium.route(labelled(channel, data, this))
        return connections.size > 0
      },
      close: async () => {
        this.#members = this.#members.filter((other) => other !== member)
      },
    }
  }

  deliver(envelope: Envelope): Outcome {
    const [carrier] = this.#connections.values()
    if (!carrier) return 'no-player'
    this.#medium.carry(envelope, this, () => {
      if (!carrier.open) return
      for (const member of this.#members) if (member.channel === envelope.channel) member.receive(envelope.data)
    })
    return 'sent'
  }
}
