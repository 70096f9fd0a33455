import { createServer, IncomingMessage, type RequestListener, type Server } from 'node:http'
import { createServer as createTlsServer, Server as TlsServer } from 'node:https'
import { type Address, parseAddress } from '../base/address.ts'
import { listen } from '../base/listen.ts'
import { type Logger, log } from '../base/logger.ts'
import type { LinkServer } from '../link/link-server.ts'
import type { Secrets } from './secrets.ts'

const MAX_CONNECTIONS = 4096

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

/** The `[link]` listener. Moving it leaves open links as they are. */
export class LinkPort {
  #bound: { server: Server; wanted: string; address: Address } | undefined
  readonly #handler: RequestListener
  readonly #links: LinkServer
  readonly #logger: Logger

  constructor(handler: RequestListener, links: LinkServer, logger: Logger) {
    this.#handler = handler
    this.#links = links
    this.#logger = logger
  }

  get address(): Address | undefined {
    return this.#bound?.address
  }

  async configure(wanted: string | undefined, tls: Secrets['tls']): Promise<void> {
    const current = this.#bound
    if (current && current.wanted === wanted && current.server instanceof TlsServer === Boolean(tls)) {
      if (tls) (current.server as TlsServer).setSecureContext(tls)
      return
    }
    this.close()
    if (wanted === undefined) return
    const server = tls
      ? createTlsServer({ ...OPTIONS, ...tls, handshakeTimeout: 10_000 }, this.#handler)
      : createServer(OPTIONS, this.#handler)
    server.maxConnections = MAX_CONNECTIONS
    server.on('upgrade', (request, socket, head) => this.#links.upgrade(request, socket, head))
    this.#bound = { server, wanted, address: await listen(server, parseAddress(wanted), 'link.listen') }
    server.on('error', (error) => log(this.#logger, 'warn', 'Failed to accept a connection on the link port', error))
  }

  close(): void {
    this.#bound?.server.close().closeAllConnections()
    this.#bound = undefined
  }
}
