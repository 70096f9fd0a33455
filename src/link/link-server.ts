import { type IncomingMessage, STATUS_CODES } from 'node:http'
import type { Duplex } from 'node:stream'
import { WebSocketServer } from 'ws'
import { type Logger, QuietLog } from '../base/logger.ts'
import type { Switchboard } from '../relay/switchboard.ts'
import { ServiceConnection } from './service-connection.ts'
import { type Service, type ServiceConfig, Services } from './services.ts'
import { MAX_FRAME_BYTES, SUBPROTOCOL } from './wire.ts'

/** Enough for a bot with many shards. */
const MAX_LINKS_PER_SERVICE = 256

/** Admits services over WebSocket and makes each an endpoint of the bus. */
export class LinkServer {
  readonly services = new Services()
  accepting = true
  readonly #connections = new Set<ServiceConnection>()
  readonly #board: Switchboard
  readonly #log: QuietLog
  readonly #sockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    autoPong: false,
    maxPayload: MAX_FRAME_BYTES,
    handleProtocols: (offered) => offered.has(SUBPROTOCOL) && SUBPROTOCOL,
  })

  constructor(board: Switchboard, logger: Logger) {
    this.#board = board
    this.#log = new QuietLog(logger)
  }

  /** A link stays up unless its token or one of its channels is gone. */
  configure(services: readonly ServiceConfig[], messagesPerSecond: number): void {
    this.services.configure(services, messagesPerSecond)
    const current = new Set(this.services.all())
    for (const connection of this.#connections) {
      if (current.has(connection.service)) connection.regrant()
      else connection.close('its token was revoked')
    }
  }

  linksOf(service: Service): number {
    return [...this.#connections].filter((connection) => connection.service === service).length
  }

  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const refuse = (status: number): void => {
      socket.on('error', () => {})
      socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n`, () =>
        socket.destroy(),
      )
    }
    const service = this.services.find(request.headers.authorization)
    if (!this.accepting) refuse(503)
    else if (!service) {
      this.#log.warn('token', `Refused a link from ${request.socket.remoteAddress}: its token is missing or wrong`)
      refuse(401)
    } else if (this.linksOf(service) >= MAX_LINKS_PER_SERVICE) refuse(429)
    else {
      this.#sockets.handleUpgrade(request, socket, head, (webSocket) => {
        const { name } = service.grant
        const connection = new ServiceConnection(webSocket, service, this.#board, {
          cutOff: (reason) => this.#log.warn(`cut ${name}`, `Cut off the service ${name}: ${reason}`),
          closed: () => this.#connections.delete(connection),
        })
        this.#connections.add(connection)
      })
    }
  }

  close(): void {
    for (const connection of this.#connections) connection.finish('the relay is stopping')
    this.#log.close()
  }
}
