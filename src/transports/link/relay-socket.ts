import type { Socket } from 'node:net'
import { type ClientOptions, WebSocket } from 'ws'
import { connectPinned, parseFingerprints } from '../../base/fingerprint.ts'
import { clip, printable } from '../../base/text.ts'
import { type Deferred, deferred, growth } from '../../base/timing.ts'
import { type TlsOptions, tlsSettings } from '../../base/tls.ts'
import { addressOf } from '../../base/url.ts'
import { encodeHeader, HEADERS, SUBPROTOCOL } from '../../protocol/link/control.ts'
import { MAX_FRAME_BYTES } from '../../protocol/link/frames.ts'
import { requireToken } from '../../protocol/link/token.ts'
import { explainFailure, explainResponse } from './failures.ts'
import type { LinkSocket, SocketEvents } from './link-socket.ts'

export interface RelayLinkOptions {
  /** From a `[services]` section of the relay's config. It is required, though its type lets an environment variable in. */
  token: string | undefined
  tls?: TlsOptions & {
    /** The SHA-256 of the relay's own certificate, which is then trusted in place of a `ca`. Commas separate several. */
    fingerprint?: string | undefined
  }
}

/** A member's WebSocket to a relay. */
export class RelaySocket implements LinkSocket {
  readonly heard = growth(() => this.#tcp?.bytesRead ?? 0)
  readonly #opened = deferred()
  readonly #pings: Deferred<void>[] = []
  #socket: WebSocket | undefined
  #tcp: Socket | undefined

  constructor(
    url: URL,
    options: RelayLinkOptions | undefined,
    { name, channel, client }: Record<'name' | 'channel' | 'client', string>,
    events: SocketEvents,
  ) {
    try {
      const headers = {
        authorization: `Bearer ${requireToken(options?.token, 'REFUSED')}`,
        [HEADERS.name]: encodeHeader(clip(name, 200)),
        [HEADERS.channel]: channel,
        [HEADERS.client]: client,
      }
      const tls = url.protocol === 'wss:' ? tlsFor(url, options?.tls) : {}
      const settings = { ...tls, headers, perMessageDeflate: false, maxPayload: MAX_FRAME_BYTES }
      this.#socket = new WebSocket(url, SUBPROTOCOL, settings)
      this.#listen(this.#socket, url, events)
    } catch (error) {
      this.#opened.reject(explainFailure(error, url))
    }
  }

  get opened(): Promise<void> {
    return this.#opened.promise
  }

  get writable(): boolean {
    return this.#socket?.readyState === WebSocket.OPEN
  }

  send(frame: Buffer | string): void {
    this.#socket?.send(frame)
  }

  ping(): Promise<void> {
    const pong = deferred()
    // A ping on a closing socket fails with a text that hides the relay's reason, which `close` is about to give.
    if (this.#socket?.readyState === WebSocket.CLOSED) pong.reject(new Error('the connection closed'))
    this.#pings.push(pong)
    this.#socket?.ping()
    return pong.promise
  }

  destroy(): void {
    this.#socket?.terminate()
  }

  #listen(socket: WebSocket, url: URL, { frame, lost }: SocketEvents): void {
    socket.on('upgrade', (response) => {
      this.#tcp = response.socket
    })
    socket.on('unexpected-response', (_, response) => lost(explainResponse(response, url)))
    socket.on('error', (error) => lost(explainFailure(error, url)))
    socket.on('close', (_, reason) => {
      const error = new Error(printable(clip(reason.toString(), 200)) || 'the connection closed')
      for (const pong of this.#pings.splice(0)) pong.reject(error)
      lost(error)
    })
    socket.on('pong', () => this.#pings.shift()?.resolve())
    socket.on('message', frame)
    socket.once('message', () => this.#opened.resolve())
  }
}

function tlsFor(url: URL, { fingerprint, ...options }: RelayLinkOptions['tls'] = {}): ClientOptions {
  const { host, port } = addressOf(url, 443)
  const settings = tlsSettings(host, options)
  if (!fingerprint) return settings as ClientOptions
  return { createConnection: () => connectPinned({ ...settings, port }, parseFingerprints(fingerprint)) }
}
