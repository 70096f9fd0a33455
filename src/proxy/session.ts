import type { Socket } from 'node:net'
import { canCarry } from '../protocol/channels.ts'
import { ConnectionFilter } from '../protocol/connection-filter.ts'
import { loginDisconnect, PluginFrames } from '../protocol/frames.ts'
import type { Carrier } from '../relay/carrier-pool.ts'
import type { Envelope } from '../relay/envelope.ts'
import { adopt } from './adopt.ts'
import type { Backend } from './backend.ts'
import { Outlet, STALLED_BYTES } from './outlet.ts'
import { ReadBuffer } from './read-buffer.ts'

/** How long `FE` or `FE 01` may stand alone before it is taken for an old ping. */
const LEGACY_PING_MS = 500
/** For a slow player to read the last bytes, which may hold a kick reason. */
const LINGER_MS = 30_000
/** For a peer that was refused to read why. */
const REFUSED_LINGER_MS = 2000

/** So that a message is encoded once, however many backends it goes to and however long it waits. */
const encoded = new WeakMap<Envelope, PluginFrames>()

/** One connection through the relay: a client's socket, the backend's, and the filter between them. */
export class Session implements Carrier {
  readonly #backend: Backend
  readonly #client: Socket
  #server: Socket | undefined
  readonly #filter: ConnectionFilter
  readonly #fromClient = new ReadBuffer()
  readonly #fromServer = new ReadBuffer()
  readonly #toClient: Outlet
  readonly #toServer: Outlet
  /** The deadline for logging in, and later the one for closing. */
  #deadline: NodeJS.Timeout
  #ending = false
  /** After a fault, what arrives is thrown away. It is still read: closing on unread bytes loses the last ones sent. */
  #failed = false
  #resting = false
  readonly #ended = { client: false, server: false }

  constructor(accepted: Socket, backend: Backend) {
    const { shared } = backend
    const client = adopt(accepted, (chunk) => this.#attempt(() => this.#onClientData(chunk)))
    this.#client = client
    this.#backend = backend
    this.#toClient = new Outlet(this.#fromServer, {
      socket: () => client,
      backlogChanged: (bytes) => {
        shared.readAhead += bytes
        this.#onBacklog(this.#toClient, bytes)
      },
    })
    this.#toServer = new Outlet(this.#fromClient, {
      socket: () => this.#server ?? this.#dial(),
      backlogChanged: (bytes) => this.#onBacklog(this.#toServer, bytes),
    })
    this.#filter = new ConnectionFilter(
      backend.filterEvents(this, () => this.#ending || clearTimeout(this.#deadline)),
      this.#toServer,
      this.#toClient,
    )
    this.#deadline = setTimeout(() => this.#timeOut(), shared.limits.loginSeconds * 1000)
    this.#watch(client, 'client')
  }

  get available(): boolean {
    const stalled =
      this.#toServer.backlog >= STALLED_BYTES || (this.#backend.gateway && this.#toClient.backlog >= STALLED_BYTES)
    return this.#filter.carrying && !stalled
  }

  get protocol(): number {
    return this.#filter.protocol
  }

  supports(channel: string): boolean {
    return canCarry(this.#filter.protocol, channel)
  }

  carry(envelope: Envelope): void {
    const frames = encoded.get(envelope) ?? new PluginFrames(envelope.channel, envelope.data)
    encoded.set(envelope, frames)
    this.#filter.inject(frames)
  }

  registerChannels(): void {
    this.#filter.registerChannels()
  }

  /** Ends the connection. A client that is logging in is told why. */
  refuse(reason: string): void {
    if (this.#failed) return
    this.#failed = true
    if (this.#filter.clientbound.state === 'login')
      this.#toClient.insert(loginDisconnect(reason, this.#filter.threshold))
    this.#ended.client = this.#ended.server = true
    this.#ending = false
    this.#end(REFUSED_LINGER_MS)
  }

  #dial(): Socket {
    const onread = { buffer: () => this.#fromServer.space, callback: (bytes: number) => this.#onServerData(bytes) }
    this.#server = this.#backend.dial(onread, (reason) => this.refuse(reason))
    this.#watch(this.#server, 'server')
    return this.#server
  }

  #watch(socket: Socket, side: 'client' | 'server'): void {
    const ended = (): void => {
      this.#ended[side] = true
      if (!this.#resting) this.#end(LINGER_MS)
    }
    socket.on('end', ended)
    socket.on('error', () => {}) // 'close' follows, and a reset is how many players leave.
    socket.on('close', () => {
      ;(side === 'client' ? this.#toClient : this.#toServer).shut = true
      ended()
      if (!this.#client.destroyed || this.#server?.destroyed === false) return
      clearTimeout(this.#deadline)
      this.#failed = this.#ending = true
      this.#backend.closed(this)
    })
  }

  #onClientData(chunk: Buffer): void {
    const buffer = this.#fromClient
    buffer.append(chunk)
    this.#read()
    if (this.#filter.serverbound.state !== 'opening' || buffer.unread > 2) return
    setTimeout(() => this.#filter.clientPaused(buffer.data.subarray(buffer.start, buffer.end)), LEGACY_PING_MS).unref()
  }

  #onServerData(bytes: number): true {
    const buffer = this.#fromServer
    buffer.end += bytes
    this.#attempt(this.#read)
    if (this.#failed) buffer.start = buffer.end
    buffer.compact(true)
    return true
  }

  /** The backend's bytes come first: they may be what a client's frame is waiting for. */
  readonly #read = (): void => {
    if (this.#resting) return
    const filter = this.#filter
    const server = this.#fromServer
    const client = this.#fromClient
    let tired = false
    if (server.unread > 0) {
      server.start = filter.readBackend(server.data, server.start, server.end)
      tired = filter.clientbound.walker.tired
    }
    if (client.unread > 0) {
      client.start = filter.readClient(client.data, client.start, client.end)
      client.compact(false)
      tired ||= filter.serverbound.walker.tired
    }
    if (tired) this.#rest()
  }

  /** Lets every other connection have a turn before this one's remaining frames. */
  #rest(): void {
    this.#resting = true
    this.#throttle()
    setImmediate(() => {
      this.#resting = false
      this.#attempt(this.#read)
      if (!this.#resting && (this.#ended.client || this.#ended.server)) this.#end(LINGER_MS)
      this.#throttle()
    })
  }

  #onBacklog(outlet: Outlet, bytes: number): void {
    this.#throttle()
    if (outlet.backlog < STALLED_BYTES && outlet.backlog - bytes >= STALLED_BYTES) this.#backend.pool.wake()
  }

  #throttle(): void {
    const { limits, readAhead } = this.#backend.shared
    const allowed = readAhead < limits.totalReadAheadBytes ? limits.readAheadBytes : 0
    const hold = (socket: Socket | undefined, outlet: Outlet, limit: number): void => {
      const full = this.#resting || (!outlet.shut && outlet.backlog >= limit)
      if (full) socket?.pause()
      else if (socket?.isPaused()) socket.resume()
    }
    hold(this.#client, this.#toServer, STALLED_BYTES)
    hold(this.#server, this.#toClient, Math.max(STALLED_BYTES, allowed))
  }

  #attempt(step: () => void): void {
    if (this.#failed) return
    try {
      step()
    } catch (error) {
      this.refuse(this.#backend.explain(error, this.protocol))
    }
  }

  #timeOut(): void {
    const seconds = this.#backend.shared.limits.loginSeconds
    if (this.#filter.clientbound.state === 'login') {
      this.#backend.warn('login', `A login to ${this.#backend.name} took over limits.login-seconds (${seconds})`)
    }
    this.refuse('The login took too long.')
  }

  /** Passes on the end of each side that has ended. A backend's last bus messages still count after its player left. */
  #end(lingerMs: number): void {
    this.#backend.pool.remove(this)
    const shut = (outlet: Outlet, socket: Socket | undefined): void => {
      outlet.flush()
      outlet.shut = true
      socket?.end()
    }
    shut(this.#toServer, this.#server)
    if (this.#ended.server || !this.#server) shut(this.#toClient, this.#client)
    this.#throttle()
    if (this.#ending) return
    this.#ending = true
    clearTimeout(this.#deadline)
    this.#deadline = setTimeout(() => {
      this.#client.destroy()
      this.#server?.destroy()
    }, lingerMs)
  }
}
