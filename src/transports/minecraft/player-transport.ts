import { asBuffer } from '../../base/bytes.ts'
import { guard } from '../../base/logger.ts'
import type { Transport } from '../../bus/transport.ts'
import { canCarry, REGISTER, spelled, UNREGISTER } from '../../protocol/channels.ts'
import { overPipe } from '../over-pipe.ts'
import type { Pipe, PipeMember, PipeSubscription } from '../pipe.ts'
import { PlayerConnection } from './player-connection.ts'
import {
  type Client,
  isInWorld,
  type MinecraftServer,
  type ProtocolServer,
  protocolServer,
  speaksAsClaimed,
} from './server.ts'

const transports = new WeakMap<ProtocolServer, Transport>()

/** Carries buses over the plugin messages of a `minecraft-protocol` or `flying-squid` server's players. */
export function playerTransport(server: MinecraftServer): Transport {
  const inner = protocolServer(server)
  const transport = transports.get(inner) ?? overPipe(new PlayerPipe(server, inner))
  transports.set(inner, transport)
  return transport
}

class PlayerPipe implements Pipe {
  readonly ridesOnPlayers = true
  readonly #outer: MinecraftServer
  readonly #server: ProtocolServer
  readonly #players = new Map<Client, PlayerConnection>()
  /** In the order that they joined, so that messages stay on one connection and in order. */
  readonly #carriers = new Set<PlayerConnection>()
  #members: readonly PipeMember[] = []

  constructor(outer: MinecraftServer, server: ProtocolServer) {
    this.#outer = outer
    this.#server = server
  }

  open(member: PipeMember): PipeSubscription {
    if (this.#members.length === 0) {
      this.#server.prependListener('connection', this.#adopt)
      for (const client of Object.values(this.#server.clients)) this.#adopt(client)
    }
    this.#members = [...this.#members, member]
    for (const carrier of this.#carriers) announce(carrier, REGISTER, [member])
    const carriers = this.#carriers
    return {
      confirmed: Promise.resolve(),
      get connected(): boolean {
        return carriers.size > 0
      },
      send: (data) => this.#send(member.channel, asBuffer(data)),
      close: async () => this.#leave(member),
    }
  }

  #send(channel: string, data: Buffer): boolean {
    for (const carrier of this.#carriers)
      if (canCarry(carrier.protocol, channel) && carrier.send(channel, data)) return true
    return false
  }

  #leave(member: PipeMember): void {
    this.#members = this.#members.filter((other) => other !== member)
    if (!this.#members.some(({ channel }) => channel === member.channel)) {
      for (const carrier of this.#carriers) announce(carrier, UNREGISTER, [member])
    }
    if (this.#members.length > 0) return
    this.#server.off('connection', this.#adopt)
    for (const client of this.#players.keys()) this.#forget(client)
  }

  #contain(work: () => void): void {
    guard(this.#members[0]?.logger ?? console, 'Following a player', work, undefined)
  }

  readonly #adopt = (client: Client): void => this.#contain(() => this.#follow(client))

  #follow(client: Client): void {
    const player = new PlayerConnection(client, isInWorld(this.#outer, client), {
      contain: (work) => this.#contain(work),
      speaksAsClaimed: () => speaksAsClaimed(this.#server, client),
      message: (channel, data) => {
        for (const member of this.#members) if (member.channel === channel) member.receive(data)
      },
      changed: () => this.#onChange(player),
    })
    this.#players.set(client, player)
    if (player.canCarry) this.#carriers.add(player)
    client.on('end', this.#onEnd)
  }

  readonly #onEnd = (): void => {
    for (const client of this.#players.keys()) if (client.ended) this.#forget(client)
  }

  #forget(client: Client): void {
    const player = this.#players.get(client) as PlayerConnection
    player.release()
    client.off('end', this.#onEnd)
    this.#drop(player)
    this.#players.delete(client)
  }

  #drop(player: PlayerConnection): void {
    if (!this.#carriers.delete(player) || this.#carriers.size > 0) return
    for (const member of this.#members) member.disconnected?.()
  }

  #onChange(player: PlayerConnection): void {
    if (!player.canCarry) return void this.#drop(player)
    this.#carriers.add(player)
    announce(player, REGISTER, this.#members)
    if (this.#carriers.size === 1) for (const member of this.#members) member.connected()
  }
}

/** Paper tells each connection which channels it listens on, and the relay's doctor reads that. */
function announce(
  player: PlayerConnection,
  action: typeof REGISTER | typeof UNREGISTER,
  members: readonly PipeMember[],
): void {
  const channels = new Set(members.map(({ channel }) => channel))
  player.send(spelled(action, player.protocol), Buffer.from([...channels].join('\0')))
}
