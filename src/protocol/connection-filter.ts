// Follows one connection through the table in states.ts, and keeps bus messages from passing.
import { REGISTER, spelled } from './channels.ts'
import { ProtocolError } from './fields.ts'
import { FrameWalker, type Progress, type Verdict, type Write } from './frame-walker.ts'
import { encodeFrame, MAX_FRAME_BYTES, type PluginFrames, pluginPacket, UNCOMPRESSED } from './frames.ts'
import { kickText, LoginQueries, leadingText, OnlineMode, readHandshake, UnsupportedVersion } from './login.ts'
import { isShortLegacyPing, readOpening } from './opening.ts'
import type { Packet } from './packet.ts'
import { type PluginEvents, PluginFilter } from './plugin-filter.ts'
import { after, type Change, FIRST_STATES, type States } from './states.ts'
import { LOGIN, OLDEST_PROTOCOL, type PacketIds } from './versions.ts'

/** The host field may hold 32,767 characters of forwarded data. */
const MAX_HANDSHAKE_BYTES = 100_000
const MAX_STATUS_BYTES = 32

export interface FilterEvents extends PluginEvents {
  idsFor(protocol: number): PacketIds | undefined
  changed(change: Change): void
  /** The name in a Login Start. */
  named(player: string): void
  /** The backend has ended a login, with this text. */
  kicked(reason: string): void
}

export class ConnectionFilter {
  states: States = FIRST_STATES
  protocol = 0
  threshold = UNCOMPRESSED
  readonly #events: FilterEvents
  readonly #serverbound: FrameWalker
  readonly #clientbound: FrameWalker
  readonly #queries = new LoginQueries()
  #login: { ids: PacketIds; plugins: PluginFilter } | undefined

  constructor(events: FilterEvents, toBackend: Write, toClient: Write) {
    this.#events = events
    this.#serverbound = new FrameWalker((packet) => this.#fromClient(packet), toBackend)
    this.#clientbound = new FrameWalker((packet) => this.#fromBackend(packet), toClient)
    this.#serverbound.maxFrameBytes = MAX_HANDSHAKE_BYTES
  }

  /** From the play Login until a Start Configuration. Only then can a message be injected. */
  get inWorld(): boolean {
    return this.states.client === 'play' && this.states.backend === 'play'
  }

  readClient(data: Buffer): Progress {
    if (this.states.client === 'legacy-ping') return { used: data.length, next: 1 }
    if (this.states.client !== 'opening') return this.#serverbound.walk(data)
    const { kind, length } = readOpening(data)
    if (kind === 'undecided') return { used: 0, next: length }
    if (length > 0) this.#serverbound.insert(data.subarray(0, length))
    this.#change(kind === 'legacy-ping' ? 'legacyPing' : 'firstFrame')
    return { used: length, next: 1 }
  }

  readBackend(data: Buffer): Progress {
    if (this.states.backend !== 'ping') return this.#clientbound.walk(data)
    this.#clientbound.insert(data)
    return { used: data.length, next: 1 }
  }

  /** The client has sent `unread` and gone quiet. If that is an old ping, no more will come. */
  clientPaused(unread: Buffer): void {
    if (isShortLegacyPing(unread) && this.#change('legacyPing')) this.#serverbound.insert(unread)
  }

  /** Only while `inWorld`. A gateway also sends it toward Velocity, as if the backend had. */
  inject(frames: PluginFrames): void {
    const { ids } = this.#begunLogin
    this.#serverbound.insert(frames.frame(ids.payloadToServer, this.threshold))
    if (this.#events.gateway) this.#clientbound.insert(frames.frame(ids.payloadToClient, this.threshold))
  }

  /** Tells the backend of bus channels that it has not been told of, if it could read that now. */
  registerChannels(): void {
    if (this.inWorld) this.#register(this.#begunLogin.ids.payloadToServer)
  }

  get #begunLogin(): { ids: PacketIds; plugins: PluginFilter } {
    if (!this.#login) throw new ProtocolError('the backend spoke before the handshake')
    return this.#login
  }

  #register(payloadId: number): void {
    const names = this.#begunLogin.plugins.takeUnregistered().join('\0')
    if (names) this.#sendToBackend(pluginPacket(payloadId, spelled(REGISTER, this.protocol), Buffer.from(names)))
  }

  readonly #sendToBackend = (packet: Buffer): void => this.#serverbound.insert(encodeFrame(packet, this.threshold))

  #fromClient(packet: Packet): Verdict {
    const { id } = packet
    const state = this.states.client
    if (state === 'handshake') return this.#handshake(packet)
    if (state === 'status') return passIf(id === 0 || id === 1, 'a status ping carries something else')
    if (state === 'login-start' || state === 'login') return this.#clientLogin(packet)
    const { ids, plugins } = this.#begunLogin
    if (id === (state === 'play' ? ids.payloadToServer : ids.configPayloadToServer))
      return plugins.fromClient(packet, this.#sendToBackend)
    if (state === 'play') {
      if (id < 0 || id !== ids.acknowledgeConfiguration) return 'pass'
      return passIf(
        this.#change('acknowledgeConfiguration'),
        'the client acknowledged a configuration that nobody started',
      )
    }
    if (id !== ids.acknowledgeFinish) return 'pass'
    if (!this.#change('acknowledgeFinish')) return 'wait'
    // Early enough for Paper's join event. No earlier, as Fabric takes the first registration for the client's whole list.
    this.#register(ids.configPayloadToServer)
    return 'pass'
  }

  #handshake(packet: Packet): Verdict {
    const { protocol, intent } = readHandshake(packet)
    this.protocol = protocol
    this.#serverbound.maxFrameBytes = intent === 'status' ? MAX_STATUS_BYTES : MAX_FRAME_BYTES
    this.#change(intent === 'status' ? 'statusHandshake' : 'loginHandshake')
    if (intent === 'status') return 'pass'
    const ids = protocol >= OLDEST_PROTOCOL && this.#events.idsFor(protocol)
    if (!ids) throw new UnsupportedVersion(protocol)
    this.#login = { ids, plugins: new PluginFilter(this.#events, protocol) }
    return 'pass'
  }

  #clientLogin(packet: Packet): Verdict {
    if (this.states.client === 'login-start') {
      this.#events.named(leadingText(packet))
      const starts = packet.id === LOGIN.toServer.start && this.#change('loginStart')
      return passIf(starts, 'the login does not begin with Login Start')
    }
    if (LoginQueries.isAnswer(packet)) return this.#queries.answer(packet) ? 'pass' : 'drop'
    // The backend could read this after changing state itself, as a play packet sent straight behind Login Start.
    if (this.states.backend === 'login' || this.states.backend === 'refused') return 'wait'
    const acknowledges = packet.id === LOGIN.toServer.acknowledged && this.#change('acknowledgeLogin')
    return passIf(acknowledges, 'the client did not acknowledge its login')
  }

  #fromBackend(packet: Packet): Verdict {
    const { id } = packet
    const { ids, plugins } = this.#begunLogin
    const state = this.states.backend
    if (state === 'refused') return 'drop'
    if (state === 'login') this.#backendLogin(packet, ids)
    else if (id < 0) throw new ProtocolError('a packet has a negative id')
    else if (state === 'configuration') {
      if (id === ids.configPayloadToClient) return plugins.fromBackend(packet)
      if (id === ids.finishConfiguration) this.#change('finishConfiguration')
    } else if (id === ids.payloadToClient) return plugins.fromBackend(packet)
    else if (id === ids.playSetCompression) this.#setCompression(packet)
    else if (id === ids.startConfiguration) this.#change('startConfiguration')
    else if (id === ids.playLogin && this.#change('playLogin')) this.registerChannels()
    return 'pass'
  }

  #backendLogin(packet: Packet, ids: PacketIds): void {
    const { disconnect, encryption, setCompression, pluginRequest, cookieRequest, success } = LOGIN.toClient
    const { id } = packet
    if (id === encryption) throw new OnlineMode()
    if (id === setCompression) this.#setCompression(packet)
    else if (id === pluginRequest || id === cookieRequest) this.#queries.ask(packet)
    else if (id === success) this.#change(ids.finishConfiguration >= 0 ? 'loginSuccess' : 'loginSuccessIntoPlay')
    else if (id === disconnect && this.#change('loginDisconnect')) this.#events.kicked(kickText(packet))
  }

  #setCompression(packet: Packet): void {
    this.threshold = packet.head().varInt()
    this.#serverbound.compression = this.#clientbound.compression = this.threshold >= 0
  }

  /** False if the table does not allow it now. */
  #change(change: Change): boolean {
    const states = after(this.states, change)
    if (!states) return false
    this.states = states
    if (this.#login) this.#watch(this.#login.ids)
    this.#events.changed(change)
    return true
  }

  #watch(ids: PacketIds): void {
    const { client, backend } = this.states
    this.#serverbound.watch(client === 'play' ? [ids.payloadToServer, ids.acknowledgeConfiguration] : 'all')
    if (backend === 'configuration') this.#clientbound.watch([ids.configPayloadToClient, ids.finishConfiguration])
    else if (backend === 'joining')
      this.#clientbound.watch([ids.payloadToClient, ids.playLogin, ids.startConfiguration, ids.playSetCompression])
  }
}

function passIf(allowed: boolean, fault: string): Verdict {
  if (!allowed) throw new ProtocolError(fault)
  return 'pass'
}
