import { createServer, type Server, type Socket } from 'node:net'
import { type Address, formatAddress, MINECRAFT_PORT, parseAddress } from '../base/address.ts'
import { CraftbusError } from '../base/errors.ts'
import { listen } from '../base/listen.ts'
import { type Logger, QuietLog } from '../base/logger.ts'
import { type Deferred, deferred } from '../base/timing.ts'
import { loginDisconnect, UNCOMPRESSED } from '../protocol/frames.ts'
import { BUILT_IN_IDS, type PacketIds } from '../protocol/versions.ts'
import type { ProxyServer, Route } from '../relay/proxy-server.ts'
import { Switchboard } from '../relay/switchboard.ts'
import { allowList } from './allow-list.ts'
import { Backend, type Shared, SOCKET_OPTIONS } from './backend.ts'
import { DEFAULT_LIMITS, type Limits } from './limits.ts'
import { Session } from './session.ts'

export interface ServerOptions {
  /** Where Velocity connects, as `host:port`. Port 0 picks a free one. */
  listen: string
  /** The real server. */
  backend: string
  /** IP addresses and ranges that may connect to `listen`. Default: any. */
  allowFrom?: readonly string[] | undefined
  /** Velocity runs StoneLib's relay, so bus messages must pass. */
  gateway?: boolean | undefined
}

export interface InlineProxyOptions {
  servers: Record<string, ServerOptions>
  limits?: Partial<Limits>
  /** Packet ids by protocol number, for releases newer than this package. */
  protocols?: Record<number, PacketIds>
  /** Default: `console`. */
  logger?: Logger
}

interface Listener {
  readonly server: Server
  readonly address: Address
  backend?: Backend
  allows?: ((ip: string) => boolean) | undefined
}

const FULL = loginDisconnect('The network has too many connections. Try again in a moment.', UNCOMPRESSED)

/** A TCP pass-through with a port for each backend. It touches only plugin messages on intercepted channels. */
export class InlineProxy implements ProxyServer {
  /** @internal */
  readonly board: Switchboard
  readonly #shared: Shared
  #options: InlineProxyOptions
  readonly #listeners = new Map<string, Listener>()
  /** With those that a reload removed, until their last player leaves. */
  readonly #backends = new Set<Backend>()
  #connections = 0
  #emptied: Deferred<void> | undefined

  constructor(options: InlineProxyOptions) {
    const logger = options.logger ?? console
    this.#options = options
    this.board = new Switchboard(logger)
    this.#shared = {
      board: this.board,
      log: new QuietLog(logger),
      limits: DEFAULT_LIMITS,
      protocols: BUILT_IN_IDS,
      readAhead: 0,
      sessionClosed: () => {
        if (--this.#connections === 0) this.#emptied?.resolve()
        if (this.#backends.size > this.#listeners.size) this.#dropRetired()
      },
    }
  }

  /** Binds every listener, or none. */
  async listen(): Promise<void> {
    try {
      await this.#apply(this.#options)
    } catch (error) {
      await this.close()
      throw error
    }
  }

  /** Where the listener of this server is bound. */
  address(name: string): { host: string; port: number } {
    const listener = [...this.#listeners.values()].find(({ backend }) => backend?.name === name)
    if (!listener) throw new CraftbusError('INVALID_ARGUMENT', `No server named ${name} is listening`)
    return listener.address
  }

  intercept(channel: string, route: Route): () => void {
    const release = this.board.intercept(channel, route)
    for (const session of this.#sessions()) session.registerChannels()
    return release
  }

  /** Stops accepting, waits up to `drainMs` for players to leave, then ends the connections that are left. */
  async close({ drainMs = 0 }: { drainMs?: number } = {}): Promise<void> {
    for (const { server } of this.#listeners.values()) server.close()
    this.#listeners.clear()
    const endAll = (): void => {
      for (const session of this.#sessions()) session.refuse('The network is restarting. Try again in a moment.')
    }
    const deadline = setTimeout(endAll, drainMs)
    this.#emptied ??= deferred()
    if (this.#connections > 0) await this.#emptied.promise
    this.#emptied = undefined
    clearTimeout(deadline)
    this.#dropRetired()
    this.#shared.log.close()
    this.board.close()
  }

  /** @internal The backends that have a listener. */
  get backends(): Backend[] {
    return [...this.#listeners.values()].flatMap(({ backend }) => backend ?? [])
  }

  /** @internal Changes everything but the logger, and closes no connection. After a failure nothing has changed. */
  async reconfigure(options: InlineProxyOptions): Promise<void> {
    try {
      await this.#apply(options)
    } catch (error) {
      await this.#apply(this.#options)
      throw error
    }
  }

  async #apply(options: InlineProxyOptions): Promise<void> {
    const wanted = Object.entries(options.servers).map(([name, server]) => {
      const address = parseAddress(server.listen)
      const key = address.port === 0 ? `${address.host} ${name}` : formatAddress(address)
      const allows = server.allowFrom && allowList(server.allowFrom)
      return {
        name,
        key,
        address,
        allows,
        target: parseAddress(server.backend, MINECRAFT_PORT),
        gateway: !!server.gateway,
      }
    })
    for (const { name, target, gateway } of wanted) {
      const busy = this.#backendsAt(target).some((each) => each.gateway !== gateway && each.sessions.size > 0)
      if (busy)
        throw new CraftbusError('INVALID_CONFIG', `servers.${name}.gateway can change only while the server is empty`)
    }
    // First, because a listener that moves to another host keeps its port.
    for (const [key, { server }] of this.#listeners) {
      if (wanted.some((each) => each.key === key)) continue
      server.close()
      this.#listeners.delete(key)
    }
    for (const [index, { name, key, address }] of wanted.entries()) {
      const taken = wanted.findIndex((each) => each.key === key) < index
      if (taken || !this.#listeners.has(key)) this.#listeners.set(key, await this.#bind(address, name))
    }
    for (const { name, key, allows, target, gateway } of wanted) {
      Object.assign(this.#listeners.get(key) as Listener, { allows, backend: this.#backendAt(target, gateway, name) })
    }
    const added = Object.entries(options.protocols ?? {}).map(([protocol, ids]) => [Number(protocol), ids] as const)
    this.#shared.protocols = new Map([...BUILT_IN_IDS, ...added])
    this.#shared.limits = { ...DEFAULT_LIMITS, ...options.limits }
    this.#options = options
    this.#dropRetired()
  }

  async #bind(address: Address, name: string): Promise<Listener> {
    const server = createServer({ ...SOCKET_OPTIONS, pauseOnConnect: true })
    const listener: Listener = { server, address: await listen(server, address, `servers.${name}.listen`) }
    server.on('connection', (socket) => this.#accept(socket, listener))
    server.on('error', (error) => this.#shared.log.warn('accept', `Failed to accept a connection for ${name}`, error))
    return listener
  }

  /** A backend is known by its address, so that a renamed one does not get each message twice. */
  #backendAt(address: Address, gateway: boolean, name: string): Backend {
    let backend = this.#backendsAt(address).find((each) => each.gateway === gateway)
    if (!backend) {
      backend = new Backend(name, address, gateway, this.#shared)
      this.#backends.add(backend)
      this.board.attach(backend)
    }
    backend.name = name
    return backend
  }

  #backendsAt(address: Address): Backend[] {
    return [...this.#backends].filter((each) => formatAddress(each.address) === formatAddress(address))
  }

  #dropRetired(): void {
    const current = new Set(this.backends)
    for (const backend of this.#backends) {
      if (current.has(backend) || backend.sessions.size > 0) continue
      this.#backends.delete(backend)
      this.board.detach(backend)
    }
  }

  #accept(socket: Socket, { backend, allows }: Listener): void {
    const { maxConnections } = this.#shared.limits
    const ip = socket.remoteAddress
    if (!backend || !ip) socket.destroy()
    else if (allows && !allows(ip)) {
      backend.warn('stranger', `Refused a connection from ${ip}, which is not in servers.${backend.name}.allow-from`)
      socket.destroy()
    } else if (this.#connections >= maxConnections) {
      backend.warn(
        'full',
        `Refused a connection to ${backend.name}: limits.max-connections (${maxConnections}) is reached`,
      )
      socket
        .on('error', () => {})
        .resume()
        .end(FULL)
      setTimeout(() => socket.destroy(), 500).unref()
    } else {
      this.#connections++
      backend.sessions.add(new Session(socket, backend))
    }
  }

  #sessions(): Session[] {
    return [...this.#backends].flatMap((backend) => [...backend.sessions])
  }
}
