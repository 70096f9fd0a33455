// Only the shapes that craftbus uses, so that neither library is needed to load or type-check it.
import { CraftbusError } from '../../base/errors.ts'

// biome-ignore lint/suspicious/noExplicitAny: each event has its own arguments
type Listener = (...args: any[]) => void

interface Emitter {
  on(event: string, listener: Listener): unknown
  off(event: string, listener: Listener): unknown
  prependListener(event: string, listener: Listener): unknown
}

/** A `minecraft-protocol` server, or a `flying-squid` one. */
export type MinecraftServer = { clients: object } | { _server: unknown }

export interface Client extends NodeJS.EventEmitter {
  state: string
  uuid?: string
  username: string
  protocolVersion: number
  serverHost?: string
  profile?: unknown
  ended: boolean
  socket: object
  serializer: { writable: boolean; writableLength: number }
  write(name: string, fields: object): void
  writeRaw(packet: Buffer): void
  end(reason: string): void
}

export interface ProtocolServer extends Emitter {
  clients: Record<number, Client>
  mcversion?: { version: number }
  options: { version?: unknown; 'online-mode'?: boolean; beforeLogin?: (client: Client) => void }
}

export function protocolServer(server: MinecraftServer): ProtocolServer {
  const inner = (server && '_server' in server ? server._server : server) as Partial<ProtocolServer> | undefined
  if (inner?.clients && inner.on) return inner as ProtocolServer
  throw new CraftbusError('INVALID_ARGUMENT', 'Expected a server from minecraft-protocol or flying-squid')
}

/** Whether a client that was there before we looked has had its play Login. flying-squid sends that later. */
export function isInWorld(server: MinecraftServer, client: Client): boolean {
  const { players } = server as { players?: { _client: unknown }[] }
  const listed = !('_server' in server) || players?.some((player) => player._client === client) === true
  return client.state === 'play' && listed
}

/**
 * A relay filters by the packet ids of the version that a client claims. minecraft-protocol kicks a client that claims
 * the wrong one, yet lets it finish logging in and reads it with the server's own ids.
 */
export function speaksAsClaimed({ options, mcversion }: ProtocolServer, client: Client): boolean {
  return options.version === false || !mcversion || client.protocolVersion === mcversion.version
}
