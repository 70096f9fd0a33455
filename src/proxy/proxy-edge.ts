import { createServer, type Socket } from 'node:net'
import { type Address, formatAddress, MINECRAFT_PORT, parseAddress } from '../base/address.ts'
import { CraftbusError } from '../base/errors.ts'
import { type Logger, QuietLog } from '../base/logger.ts'
import { type Plan, Port } from '../base/ports.ts'
import { type Deferred, deferred } from '../base/timing.ts'
import { loginDisconnect, UNCOMPRESSED } from '../protocol/frames.ts'
import { BUILT_IN_IDS, type PacketIds } from '../protocol/versions.ts'
import type { Router } from '../relay/router.ts'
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

export interface ProxyOptions {
  servers: Record<string, ServerOptions>
  limits?: Partial<Limits>
  /** Packet ids by protocol number, for releases newer than this package. */
  protocols?: Record<number, PacketIds>
}

interface Listener {
  readonly port: Port
  readonly backend: Backend
  readonly allows: ((ip: string) => boolean) | undefined
}

const FULL = loginDisconnect('The network has too many connections. Try again in a moment.', UNCOMPRESSED)

/** The edge in the players' path: a listener for each backend, and each backend as a receiver. */
export class ProxyEdge {
  readonly #shared: Shared
  /** By where they listen. */
  #listeners = new Map<string, Listener>()
  /** By address, so that a renamed one does not get each message twice. A removed one stays until it is empty. */
  readonly #backends = new Map<string, Backend>()
  #byName = new Map<string, Listener>()
  #connections = 0
  #emptied: Deferred<void> | undefined

  constructor(router: Router, logger: Logger) {
    this.#shared = {
      router,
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

  /** Those that have a listener. */
  get backends(): Backend[] {
    return [...this.#listeners.values()].map(({ backend }) => backend)
  }

  address(name: string): Address {
    const listener = this.#byName.get(name)
    if (!listener) throw new CraftbusError('INVALID_ARGUMENT', `No server named ${name} is listening`)
    return listener.port.address
  }

  /** Applying it closes no connection. */
  plan(options: ProxyOptions): Plan {
    const keys = new Set<string>()
    const wanted = Object.entries(options.servers).map(([name, server]) => {
      const address = parseAddress(server.listen)
      const key = address.port === 0 ? `${address.host} ${name}` : formatAddress(address)
      const target = parseAddress(server.backend, MINECRAFT_PORT)
      const gateway = !!server.gateway
      const existing = this.#backends.get(formatAddress(target))
      if (existing && existing.gateway !== gateway && existing.sessions.size > 0)
        throw new CraftbusError('INVALID_CONFIG', `servers.${name}.gateway can change only while the server is empty`)
      // A second server on one address gets a port of its own, whose failure to bind names it.
      const port = (!keys.has(key) && this.#listeners.get(key)?.port) || this.#newPort(key, address, name)
      keys.add(key)
      return { name, key, port, target, gateway, allows: server.allowFrom && allowList(server.allowFrom) }
    })
    const added = Object.entries(options.protocols ?? {}).map(([protocol, ids]) => [Number(protocol), ids] as const)
    return {
      current: [...this.#listeners.values()].map(({ port }) => port),
      wanted: wanted.map(({ port }) => port),
      apply: () => {
        this.#listeners = new Map()
        this.#byName = new Map()
        for (const { name, key, port, target, gateway, allows } of wanted) {
          const listener = { port, allows, backend: this.#backendAt(target, gateway, name) }
          this.#listeners.set(key, listener)
          this.#byName.set(name, listener)
        }
        this.#shared.protocols = new Map([...BUILT_IN_IDS, ...added])
        this.#shared.limits = { ...DEFAULT_LIMITS, ...options.limits }
        this.#dropRetired()
        this.registerChannels()
      },
    }
  }

  /** The router may have channels that the backends have not been told of. */
  registerChannels(): void {
    for (const session of this.#sessions()) session.registerChannels()
  }

  /** Stops accepting, waits up to `drainMs` for players to leave, then ends the connections that are left. */
  async close(drainMs = 0): Promise<void> {
    for (const { port } of this.#listeners.values()) port.close()
    this.#listeners.clear()
    this.#byName.clear()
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
  }

  #newPort(key: string, address: Address, name: string): Port {
    const server = createServer({ ...SOCKET_OPTIONS, pauseOnConnect: true }, (socket) => this.#accept(socket, key))
    return new Port(server, address, `servers.${name}.listen`, this.#shared.log)
  }

  #backendAt(address: Address, gateway: boolean, name: string): Backend {
    const { receivers } = this.#shared.router
    let backend = this.#backends.get(formatAddress(address))
    if (backend?.gateway !== gateway) {
      if (backend) receivers.delete(backend)
      backend = new Backend(name, address, gateway, this.#shared)
      this.#backends.set(formatAddress(address), backend)
      receivers.add(backend)
    }
    backend.name = name
    return backend
  }

  #dropRetired(): void {
    const current = new Set(this.backends)
    for (const [key, backend] of this.#backends) {
      if (current.has(backend) || backend.sessions.size > 0) continue
      this.#backends.delete(key)
      this.#shared.router.receivers.delete(backend)
    }
  }

  #accept(socket: Socket, key: string): void {
    const { backend, allows } = this.#listeners.get(key) ?? {}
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
    return [...this.#backends.values()].flatMap((backend) => [...backend.sessions])
  }
}
