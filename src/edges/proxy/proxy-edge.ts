import { createServer, type Socket } from 'node:net'
import { type Address, formatAddress, MINECRAFT_PORT, parseAddress, reaches } from '../../base/address.ts'
import { CraftbusError } from '../../base/errors.ts'
import type { Logger } from '../../base/logger.ts'
import { type Plan, Port } from '../../base/ports.ts'
import { type Deferred, deferred } from '../../base/timing.ts'
import { loginDisconnect, UNCOMPRESSED } from '../../protocol/frames.ts'
import { BUILT_IN_IDS, type PacketIds } from '../../protocol/versions.ts'
import type { BackendRouter } from '../pipes/backends.ts'
import { allowList } from './allow-list.ts'
import { Backend, TOO_MANY_CONNECTIONS } from './backend.ts'
import { ProxyContext, type ProxyKind, SOCKET_OPTIONS } from './context.ts'
import { DEFAULT_LIMITS, type Limits } from './limits.ts'
import { Passage, type PassageOwner } from './passage.ts'

export interface ServerOptions {
  /** Where the proxy connects, as `host:port`. Port 0 picks a free one. */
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
  /** The program in front. Default: `velocity`. */
  proxy?: ProxyKind
  limits?: Partial<Limits>
  /** Packet ids by protocol number, for releases newer than this package. */
  protocols?: Record<number, PacketIds>
}

interface Listener {
  readonly port: Port
  backend: Backend
  readonly allows: ((ip: string) => boolean) | undefined
}

const FULL_LINGER_MS = 500

/** The edge in the players' path: a listener for each backend, and each backend as a receiver. */
export class ProxyEdge {
  readonly context: ProxyContext
  readonly passages = new Set<Passage>()
  /** By where they listen. */
  #listeners = new Map<string, Listener>()
  #byName = new Map<string, Listener>()
  /** Those that a reload has left without a listener. Each stays until it is empty. */
  readonly #retired = new Set<Backend>()
  readonly #owner: PassageOwner = {
    reached: (backend, address) => this.#reached(backend, address),
    closed: (passage) => {
      this.passages.delete(passage)
      if (this.passages.size === 0) this.#emptied?.resolve()
      if (this.#retired.has(passage.backend)) this.#dropIfEmpty(passage.backend)
    },
  }
  #emptied: Deferred<void> | undefined

  constructor(router: BackendRouter, logger: Logger) {
    this.context = new ProxyContext(router, logger)
  }

  /** Those that have a listener, or had one when the drain began. */
  get backends(): Backend[] {
    return [...this.#listeners.values()].map(({ backend }) => backend)
  }

  get retired(): Backend[] {
    return [...this.#retired]
  }

  address(name: string): Address {
    const listener = this.#byName.get(name)
    if (!listener) throw new CraftbusError('INVALID_ARGUMENT', `No server named ${name} is listening`)
    return listener.port.address
  }

  /** Applying it closes no connection. */
  plan(options: ProxyOptions): Plan {
    const keys = new Set<string>()
    const known = [...this.backends, ...this.#retired]
    const wanted = Object.entries(options.servers).map(([name, server]) => {
      const address = parseAddress(server.listen)
      const key = address.port === 0 ? `${address.host} ${name}` : formatAddress(address)
      const target = parseAddress(server.backend, MINECRAFT_PORT)
      const gateway = !!server.gateway
      // A server that is renamed or respelled stays one backend, or it would get each message twice.
      const existing = known.find((backend) => reaches(target, backend.address))
      if (existing && existing.gateway !== gateway && this.#isUsed(existing))
        throw new CraftbusError('INVALID_CONFIG', `servers.${name}.gateway can change only while the server is empty`)
      const backend = existing?.gateway === gateway ? existing : new Backend(name, target, gateway, this.context)
      if (backend !== existing) known.unshift(backend)
      // A second server on one address gets a port of its own, whose failure to bind names it.
      const port = (!keys.has(key) && this.#listeners.get(key)?.port) || this.#newPort(key, address, name)
      keys.add(key)
      return { name, key, target, listener: { port, backend, allows: server.allowFrom && allowList(server.allowFrom) } }
    })
    const added = Object.entries(options.protocols ?? {}).map(([protocol, ids]) => [Number(protocol), ids] as const)
    return {
      current: [...this.#listeners.values()].map(({ port }) => port),
      wanted: wanted.map(({ listener }) => listener.port),
      apply: () => {
        for (const backend of this.backends) this.#retired.add(backend)
        this.#listeners = new Map(wanted.map(({ key, listener }) => [key, listener]))
        this.#byName = new Map(wanted.map(({ name, listener }) => [name, listener]))
        for (const { name, target, listener } of wanted) {
          this.#retired.delete(Object.assign(listener.backend, { name, address: target }))
          this.context.router.receivers.add(listener.backend)
        }
        for (const backend of this.#retired) this.#dropIfEmpty(backend)
        this.context.proxy = options.proxy ?? 'velocity'
        this.context.protocols = new Map([...BUILT_IN_IDS, ...added])
        this.context.limits = { ...DEFAULT_LIMITS, ...options.limits }
        this.registerChannels()
      },
    }
  }

  /** The router may have channels that the backends have not been told of. */
  registerChannels(): void {
    for (const passage of this.passages) passage.registerChannels()
  }

  /** Frees the ports, waits up to `drainMs` for players to leave, then ends the connections that are left. */
  async close(drainMs = 0): Promise<void> {
    for (const { port } of this.#listeners.values()) port.close()
    const deadline = setTimeout(() => {
      for (const passage of this.passages) passage.refuse('The network is restarting. Try again in a moment.')
    }, drainMs)
    this.#emptied ??= deferred()
    if (this.passages.size > 0) await this.#emptied.promise
    this.#emptied = undefined
    clearTimeout(deadline)
    this.plan({ servers: {} }).apply()
    this.context.log.close()
  }

  #newPort(key: string, address: Address, name: string): Port {
    const server = createServer(SOCKET_OPTIONS, (socket) => this.#accept(socket, key))
    return new Port(server, address, `servers.${name}.listen`, this.context.log)
  }

  /** A host name and its IP address show themselves as one server only once both have been dialled. */
  #reached(backend: Backend, address: string): void {
    const earlier = this.retired.find((other) => other.reached === address && other.gateway === backend.gateway)
    const listener = [...(earlier ? this.#listeners.values() : [])].find((each) => each.backend === backend)
    if (earlier && listener && backend.pool.players === 0) {
      listener.backend = Object.assign(earlier, { name: backend.name, address: backend.address })
      this.#retired.delete(earlier)
      this.context.router.receivers.delete(backend)
      for (const passage of this.passages) if (passage.backend === backend) passage.backend = earlier
    } else if (backend.reached !== address) {
      const twin = this.backends.find((other) => other.reached === address)
      if (twin)
        backend.warn(
          'twin',
          `${backend.name} and ${twin.name} are one server, which gets each message twice. Keep one entry`,
        )
      backend.reached = address
    }
  }

  #isUsed(backend: Backend): boolean {
    for (const passage of this.passages) if (passage.backend === backend) return true
    return false
  }

  #dropIfEmpty(backend: Backend): void {
    if (this.#isUsed(backend)) return
    this.#retired.delete(backend)
    this.context.router.receivers.delete(backend)
  }

  #accept(socket: Socket, key: string): void {
    const { backend, allows } = this.#listeners.get(key) ?? {}
    const { maxConnections } = this.context.limits
    const ip = socket.remoteAddress
    this.context.checkFilesLeft()
    if (!backend || !ip) socket.destroy()
    else if (allows && !allows(ip)) {
      backend.warn('stranger', `Refused a connection from ${ip}, which is not in servers.${backend.name}.allow-from`)
      socket.destroy()
    } else if (this.passages.size >= maxConnections) {
      const why = `limits.max-connections (${maxConnections}) is reached`
      backend.warn('full', `Refused a connection to ${backend.name}: ${why}`)
      socket.on('error', () => {}).resume()
      socket.end(loginDisconnect(this.context.withFallback(TOO_MANY_CONNECTIONS), UNCOMPRESSED))
      setTimeout(() => socket.destroy(), FULL_LINGER_MS).unref()
    } else this.passages.add(new Passage(socket, backend, this.context, this.#owner))
  }
}
