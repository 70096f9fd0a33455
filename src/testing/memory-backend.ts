import type { Member, Subscription, Transport } from '../bus/transport.ts'
import type { Receiver } from '../edges/pipes/receivers.ts'
import type { Outcome } from '../relay/delivery.ts'
import { type Envelope, labelled } from '../relay/envelope.ts'
import { overPipe } from '../transports/over-pipe.ts'
import type { Pipe, PipeMember, PipeSubscription } from '../transports/pipe.ts'
import type { Medium } from './medium.ts'

/** A server in the players' path, and the relay's end of it. */
export class BackendNode implements Transport, Receiver {
  readonly kind = 'backend'
  readonly name: string
  readonly pipe: Pipe = { ridesOnPlayers: true, open: (member) => this.#open(member) }
  readonly #transport = overPipe(this.pipe)
  readonly #medium: Medium
  readonly #connections = new Map<string, { open: boolean }>()
  /** The channels on which a tracked member has spoken. */
  readonly #tracked = new Set<string>()
  #members: readonly PipeMember[] = []

  constructor(name: string, medium: Medium) {
    this.name = name
    this.#medium = medium
    medium.backends.receivers.add(this)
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

  runHandler(handler: () => unknown): unknown {
    return this.#medium.runHandler(handler)
  }

  open(member: Member): Subscription {
    return this.#transport.open(member)
  }

  tracks(channel: string): boolean {
    return this.#connections.size > 0 && this.#tracked.has(channel)
  }

  deliver({ channel, data, sender }: Envelope): Outcome {
    const [carrier] = this.#connections.values()
    if (!carrier) return 'no-player'
    this.#medium.carry(sender, this.name, 2, () => {
      if (!carrier.open) return
      for (const member of this.#members) if (member.channel === channel) member.receive(data)
    })
    return 'sent'
  }

  #open(member: PipeMember): PipeSubscription {
    const { channel } = member
    const connections = this.#connections
    const release = this.#medium.serve(member, this.name, member.track ? 'noticed' : 'unnoticed')
    this.#members = [...this.#members, member]
    return {
      confirmed: Promise.resolve(),
      get connected(): boolean {
        return connections.size > 0
      },
      send: (data) => {
        if (connections.size === 0) return false
        const envelope = labelled(channel, data, this)
        if (envelope.label?.trailer) this.#tracked.add(channel)
        this.#medium.backends.route(envelope)
        return true
      },
      close: async () => {
        this.#members = this.#members.filter((other) => other !== member)
        release()
      },
    }
  }
}
