// Follows one connection's state in both directions, and keeps bus messages from passing.
//
// The filter is only right while it agrees with the backend on what state a client's frame will be read in. So a
// frame that would change the state, or that the backend could read after changing state itself, waits until the
// backend has asked for it. Otherwise a client could send a play packet straight behind its Login Start.
import { REGISTER, spelled } from './channels.ts'
import { ProtocolError } from './fields.ts'
import { FrameWalker, type Sink, type Verdict, WATCH_ALL, type Watched, watch } from './frame-walker.ts'
import { encodeFrame, MAX_FRAME_BYTES, type PluginFrames, pluginPacket, UNCOMPRESSED } from './frames.ts'
import { isShortLegacyPing, readOpening } from './opening.ts'
import type { Packet } from './packet.ts'
import { type PluginEvents, PluginFilter } from './plugin-filter.ts'
import { INTENT, LOGIN, type PacketIds } from './versions.ts'

/** The host field may hold 32,767 characters of forwarded data. */
const MAX_HANDSHAKE_BYTES = 100_000
const MAX_STATUS_BYTES = 32
const MAX_LOGIN_QUERIES = 4096
/** Stands for a cookie request among the ids of plugin requests. */
const COOKIE = Number.POSITIVE_INFINITY

export class UnknownVersion extends ProtocolError {}
export class OnlineMode extends ProtocolError {}

export interface FilterEvents extends PluginEvents {
  idsFor(protocol: number): PacketIds | undefined
  /** A player's login has begun. */
  joining(): void
  loggedIn(): void
  /** `carrying` may have changed. */
  windowChanged(): void
}

type State = 'opening' | 'legacy' | 'handshake' | 'status' | 'login' | 'configuration' | 'play'
type Side = { state: State; readonly walker: FrameWalker }

const watchLists = new Map<string, Watched>()

function watching(...ids: number[]): Watched {
  const key = ids.join()
  if (!watchLists.has(key)) watchLists.set(key, watch(ids))
  return watchLists.get(key) as Watched
}

export class ConnectionFilter {
  protocol = 0
  threshold = UNCOMPRESSED
  readonly serverbound: Side
  readonly clientbound: Side
  readonly #events: FilterEvents
  readonly #toBackend: Sink
  readonly #toClient: Sink
  #game: { ids: PacketIds; plugins: PluginFilter } | undefined
  #loginStarted = false
  #inWorld = false
  readonly #queries: number[] = []

  constructor(events: FilterEvents, toBackend: Sink, toClient: Sink) {
    this.#events = events
    this.#toBackend = toBackend
    this.#toClient = toClient
    const client = (packet: Packet): Verdict => this.#fromClient(packet)
    const backend = (packet: Packet): Verdict => this.#fromBackend(packet)
    this.serverbound = { state: 'opening', walker: new FrameWalker(client, toBackend, MAX_HANDSHAKE_BYTES) }
    this.clientbound = { state: 'handshake', walker: new FrameWalker(backend, toClient, MAX_FRAME_BYTES) }
  }

  /** Inside the safe window: from the play Login until a Start Configuration. */
  get carrying(): boolean {
    return this.#inWorld && this.serverbound.state === 'play'
  }

  /** Returns the offset of the first byte that it has not dealt with. From there on must be offered again. */
  readClient(data: Buffer, start: number, end: number): number {
    if (this.serverbound.state === 'legacy') return end
    if (this.serverbound.state !== 'opening') return this.serverbound.walker.walk(data, start, end)
    const opening = readOpening(data.subarray(start, end))
    if (opening.kind === 'undecided') return start
    const frames = start + ('length' in opening ? opening.length : 0)
    if (frames > start) this.#toBackend.forward(data, start, frames)
    this.serverbound.state = opening.kind === 'legacy-ping' ? 'legacy' : 'handshake'
    return this.readClient(data, frames, end)
  }

  readBackend(data: Buffer, start: number, end: number): number {
    const pinged = this.serverbound.state === 'legacy' || this.serverbound.state === 'status'
    if (!pinged) return this.clientbound.walker.walk(data, start, end)
    if (end > start) this.#toClient.forward(data, start, end)
    return end
  }

  /** The client has sent `unread` and gone quiet. If that is an old ping, no more will come. */
  clientPaused(unread: Buffer): void {
    if (this.serverbound.state !== 'opening' || !isShortLegacyPing(unread)) return
    this.serverbound.state = 'legacy'
    this.#toBackend.insert(Buffer.from(unread))
  }

  /** Only while `carrying`. A gateway also sends it toward Velocity, as if the backend had. */
  inject(frames: PluginFrames): void {
    const { ids } = this.#joined
    this.serverbound.walker.insert(frames.frame(ids.payloadToServer, this.threshold))
    if (this.#events.gateway) this.clientbound.walker.insert(frames.frame(ids.payloadToClient, this.threshold))
  }

  /** Tells the backend of bus channels that it has not been told of, if it could read that now. */
  registerChannels(): void {
    const configuring = this.serverbound.state === 'configuration' && this.clientbound.state === 'configuration'
    if (!configuring && !this.carrying) return
    const { ids, plugins } = this.#joined
    const names = plugins.takeUnregistered()
    if (names.length === 0) return
    const id = configuring ? ids.configPayloadToServer : ids.payloadToServer
    this.#sendToBackend(pluginPacket(id, spelled(REGISTER, this.protocol), Buffer.from(names.join('\0'))))
  }

  get #joined(): { ids: PacketIds; plugins: PluginFilter } {
    if (!this.#game) throw new ProtocolError('the backend spoke before the handshake')
    return this.#game
  }

  readonly #sendToBackend = (packet: Buffer): void => {
    this.serverbound.walker.insert(encodeFrame(packet, this.threshold))
  }

  #fromClient(packet: Packet): Verdict {
    const { state } = this.serverbound
    if (state === 'handshake') return this.#handshake(packet)
    if (state === 'login') return this.#clientLogin(packet)
    if (state === 'status') {
      if (packet.id === 0 || packet.id === 1) return 'pass'
      throw new ProtocolError('a status ping carries something else')
    }
    const { ids, plugins } = this.#joined
    const playing = state === 'play'
    if (packet.id === (playing ? ids.payloadToServer : ids.configPayloadToServer)) {
      return plugins.fromClient(packet, this.#sendToBackend)
    }
    const acknowledgement = playing ? ids.acknowledgeConfiguration : ids.acknowledgeFinish
    if (packet.id !== acknowledgement || acknowledgement < 0) return 'pass'
    if (this.clientbound.state === state) {
      if (playing) throw new ProtocolError('the client acknowledged a configuration that nobody started')
      return 'wait'
    }
    this.#enter(this.serverbound, playing ? 'configuration' : 'play')
    return 'pass'
  }

  #handshake(packet: Packet): Verdict {
    if (packet.id !== 0) throw new ProtocolError('the first packet is not a handshake')
    const fields = packet.body()
    this.protocol = fields.varInt()
    fields.bytes(fields.varInt() + 2) // The host and port. Forwarding hides secrets there, so they stay unread.
    const intent = fields.varInt()
    if (intent === INTENT.status) {
      this.serverbound.state = 'status'
      this.serverbound.walker.maxFrameBytes = MAX_STATUS_BYTES
      return 'pass'
    }
    if (intent !== INTENT.login && intent !== INTENT.transfer)
      throw new ProtocolError(`unknown handshake intent ${intent}`)
    this.serverbound.state = this.clientbound.state = 'login'
    this.serverbound.walker.maxFrameBytes = MAX_FRAME_BYTES
    const ids = this.#events.idsFor(this.protocol)
    if (!ids) throw new UnknownVersion()
    this.#game = { ids, plugins: new PluginFilter(this.#events, this.protocol) }
    this.#events.joining()
    return 'pass'
  }

  #clientLogin(packet: Packet): Verdict {
    const { start, pluginResponse, cookieResponse, acknowledged } = LOGIN.toServer
    if (!this.#loginStarted) {
      if (packet.id !== start) throw new ProtocolError('the login does not begin with Login Start')
      this.#loginStarted = true
      return 'pass'
    }
    if (this.clientbound.state !== 'login') {
      if (packet.id === acknowledged) this.#enter(this.serverbound, 'configuration')
      else if (packet.id !== pluginResponse && packet.id !== cookieResponse) {
        throw new ProtocolError('the client did not acknowledge its login')
      }
      return 'pass'
    }
    if (packet.id !== pluginResponse && packet.id !== cookieResponse) return 'wait'
    const index = this.#queries.indexOf(packet.id === cookieResponse ? COOKIE : packet.head().varInt())
    if (index < 0) return 'wait'
    this.#queries.splice(index, 1)
    return 'pass'
  }

  #fromBackend(packet: Packet): Verdict {
    const { ids, plugins } = this.#joined
    const { state } = this.clientbound
    if (state === 'login') this.#backendLogin(packet, ids)
    else if (packet.id < 0) throw new ProtocolError('a packet has a negative id')
    else if (state === 'configuration') {
      if (packet.id === ids.configPayloadToClient) return plugins.fromBackend(packet)
      if (packet.id === ids.finishConfiguration) this.#enter(this.clientbound, 'play')
    } else if (packet.id === ids.payloadToClient) return plugins.fromBackend(packet)
    else if (packet.id === ids.playLogin) this.#setWindow(true)
    else if (packet.id === ids.playSetCompression) this.#setCompression(packet)
    else if (packet.id === ids.startConfiguration) {
      this.#setWindow(false)
      this.#enter(this.clientbound, 'configuration')
    }
    return 'pass'
  }

  #backendLogin(packet: Packet, ids: PacketIds): void {
    const { encryption, setCompression, pluginRequest, cookieRequest, success } = LOGIN.toClient
    if (packet.id === encryption) throw new OnlineMode()
    if (packet.id === setCompression) this.#setCompression(packet)
    else if (packet.id === pluginRequest || packet.id === cookieRequest) {
      if (this.#queries.length >= MAX_LOGIN_QUERIES) throw new ProtocolError('too many login queries are unanswered')
      this.#queries.push(packet.id === cookieRequest ? COOKIE : packet.head().varInt())
    } else if (packet.id === success) {
      const configures = ids.finishConfiguration >= 0
      this.#enter(this.clientbound, configures ? 'configuration' : 'play')
      if (!configures) this.#enter(this.serverbound, 'play')
      this.#events.loggedIn()
    }
  }

  #setCompression(packet: Packet): void {
    this.threshold = packet.head().varInt()
    this.serverbound.walker.compression = this.clientbound.walker.compression = this.threshold >= 0
  }

  #setWindow(inWorld: boolean): void {
    this.#inWorld = inWorld
    this.registerChannels()
    this.#events.windowChanged()
  }

  #enter(side: Side, state: 'configuration' | 'play'): void {
    const { ids } = this.#joined
    const playing = state === 'play'
    side.state = state
    if (side === this.serverbound) {
      side.walker.watched = playing ? watching(ids.payloadToServer, ids.acknowledgeConfiguration) : WATCH_ALL
      this.#setWindow(this.#inWorld)
    } else {
      const inPlay = [ids.payloadToClient, ids.playLogin, ids.startConfiguration, ids.playSetCompression]
      side.walker.watched = playing ? watching(...inPlay) : watching(ids.configPayloadToClient, ids.finishConfiguration)
    }
  }
}
