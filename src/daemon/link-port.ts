import { createServer, IncomingMessage, type RequestListener, type Server } from 'node:http'
import { createServer as createTlsServer, Server as TlsServer } from 'node:https'
import { Server as TcpServer } from 'node:net'
import { type Address, parseAddress } from '../base/address.ts'
import { type Logger, QuietLog } from '../base/logger.ts'
import { type Plan, Port } from '../base/ports.ts'
import type { LinkEdge } from '../edges/link/link-edge.ts'
import type { Certificate } from './certificate.ts'
import type { Settings } from './config-schema.ts'
import { type GateOptions, guardPort } from './gate.ts'

const MAX_CONNECTIONS = 16_384

/** Node hands every offer to upgrade to the `upgrade` listener. Java's HttpClient offers HTTP/2, and must get plain HTTP. */
class Request extends IncomingMessage {
  declare offersUpgrade: boolean

  get upgrade(): boolean {
    return this.offersUpgrade && this.headers.upgrade?.toLowerCase() === 'websocket'
  }

  set upgrade(offered: boolean) {
    this.offersUpgrade = offered
  }
}

const OPTIONS = {
  IncomingMessage: Request,
  headersTimeout: 10_000,
  requestTimeout: 15_000,
  connectionsCheckingInterval: 5000,
}

interface Listener {
  server: Server
  /** The settings that a listener cannot change: its address, and whether it has TLS and is private. */
  identity: string
  port: Port
  /** Ends every connection that is not a link. */
  hangUp(): void
}

/** The `[link]` listener. Moving it leaves open links as they are. */
export class LinkPort {
  #listener: Listener | undefined
  readonly #handler: RequestListener
  readonly #links: LinkEdge
  readonly #gate: GateOptions
  readonly #log: QuietLog

  constructor(handler: RequestListener, links: LinkEdge, gate: GateOptions, logger: Logger) {
    this.#handler = (request, response) => {
      const refusal = links.refuseDowngraded(request)
      if (refusal) response.writeHead(426, refusal).end()
      else handler(request, response)
    }
    this.#links = links
    this.#gate = gate
    this.#log = new QuietLog(logger)
  }

  get address(): Address | undefined {
    return this.#listener?.port.address
  }

  plan(link: Settings['link'], tls: Certificate | undefined): Plan {
    const current = this.#listener
    const identity = JSON.stringify([link?.listen, link?.private, Boolean(tls)])
    const next = link && (current?.identity === identity ? current : this.#newListener(link, tls, identity))
    return {
      current: current ? [current.port] : [],
      wanted: next ? [next.port] : [],
      apply: () => {
        if (next !== current) current?.hangUp()
        else if (tls && next?.server instanceof TlsServer) next.server.setSecureContext(tls)
        this.#listener = next
      },
    }
  }

  /** An open status page goes on being answered. `http.Server`'s own `close` would end its connection between polls. */
  freePort(): void {
    if (this.#listener?.server.listening) TcpServer.prototype.close.call(this.#listener.server)
  }

  close(): void {
    this.#listener?.port.close()
    this.#listener?.hangUp()
    this.#listener = undefined
  }

  #newListener(link: NonNullable<Settings['link']>, tls: Certificate | undefined, identity: string): Listener {
    const server = tls
      ? createTlsServer({ ...OPTIONS, ...tls, handshakeTimeout: 10_000 }, this.#handler)
      : createServer(OPTIONS, this.#handler)
    server.maxConnections = MAX_CONNECTIONS
    server.on('upgrade', (request, socket, head) => this.#links.upgrade(request, socket, head))
    const strangers = link.private && server instanceof TlsServer ? guardPort(server, this.#gate) : undefined
    const hangUp = (): void => {
      server.closeAllConnections()
      strangers?.close()
    }
    return { server, identity, hangUp, port: new Port(server, parseAddress(link.listen), 'link.listen', this.#log) }
  }
}
