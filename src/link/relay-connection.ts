import type { IncomingMessage } from 'node:http'
import type { Socket } from 'node:net'
import { type ClientOptions, WebSocket } from 'ws'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { QuietLog } from '../base/logger.ts'
import { clip, printable } from '../base/text.ts'
import { type Deferred, deferred, growth } from '../base/timing.ts'
import { explainTls, SERVER_IS_PLAIN, type TlsOptions, tlsSettings } from '../base/tls.ts'
import { addressOf } from '../base/url.ts'
import { type Connection, MAX_UNSENT_BYTES } from '../bus/connection.ts'
import type { Member } from '../bus/transport.ts'
import type { Message } from '../message/message.ts'
import { Batcher, BatchReader, encodeBatch, readBatch } from './batch.ts'
import { requireToken } from './token.ts'
import {
  channelRefusal,
  decodeHeader,
  encodeHeader,
  type Grant,
  HEADERS,
  MAX_FRAME_BYTES,
  messageRefusal,
  originRefusal,
  SUBPROTOCOL,
  type ToMember,
  type ToRelay,
} from './wire.ts'

export interface RelayLinkOptions {
  /** From a `[services]` section of the relay's config. Typed to take an environment variable, but required. */
  token: string | undefined
  tls?: TlsOptions
}

/** A longer list of request types is not sent, and the relay then takes the member for one that may handle any. */
const MAX_RESPONDS_LENGTH = MAX_FRAME_BYTES / 4

/** A member's end of one link. */
export class RelayConnection implements Connection {
  readonly heard = growth(() => this.#tcp?.bytesRead ?? 0)
  readonly #opened = deferred()
  readonly #pings: Deferred<void>[] = []
  readonly #batcher = new Batcher((channel, messages) => this.#socket?.send(encodeBatch(channel, messages)))
  readonly #members = new Map<string, { member: Member; log: QuietLog; responds: string }>()
  readonly #lost: (error: unknown) => void
  #socket: WebSocket | undefined
  #tcp: Socket | undefined
  #grant: Grant | undefined

  constructor(
    url: URL,
    options: RelayLinkOptions | undefined,
    { name, client }: { name: string; client: string },
    lost: (error: unknown) => void,
  ) {
    this.#lost = lost
    try {
      const headers = {
        authorization: `Bearer ${requireToken(options?.token, 'REFUSED')}`,
        [HEADERS.name]: encodeHeader(clip(name, 200)),
        [HEADERS.client]: client,
      }
      const tls = url.protocol === 'wss:' ? (tlsSettings(addressOf(url, 443).host, options?.tls) as ClientOptions) : {}
      const settings = { ...tls, headers, perMessageDeflate: false, maxPayload: MAX_FRAME_BYTES }
      this.#socket = new WebSocket(url, SUBPROTOCOL, settings)
      this.#listen(this.#socket, url)
    } catch (error) {
      this.#opened.reject(explainFailure(error, url))
    }
  }

  get opened(): Promise<void> {
    return this.#opened.promise
  }

  get sharesId(): boolean {
    return this.#grant?.shared === true
  }

  async subscribe(member: Member): Promise<void> {
    const { channel, serverId, logger, roster } = member
    const grant = this.#grant as Grant
    const refusal = originRefusal(grant, serverId) ?? channelRefusal(grant, channel)
    if (refusal) throw new CraftbusError('REFUSED', refusal)
    const responds = respondsOf(member)
    this.#members.set(channel, { member, log: new QuietLog(logger), responds: JSON.stringify(responds) })
    this.#tell({ op: 'subscribe', channel, heartbeats: roster ? 'roster' : 'none', responds })
    await this.ping()
  }

  unsubscribe({ channel }: Member): void {
    this.#members.delete(channel)
    this.#tell({ op: 'unsubscribe', channel })
  }

  requestTypesChanged(member: Member): void {
    const entry = this.#members.get(member.channel)
    const responds = respondsOf(member)
    if (!entry || entry.responds === JSON.stringify(responds)) return
    entry.responds = JSON.stringify(responds)
    this.#tell({ op: 'responds', channel: member.channel, responds })
  }

  stopRequests({ channel }: Member): Promise<void> {
    this.#tell({ op: 'leaving', channel })
    return this.ping()
  }

  send({ channel }: Member, data: Uint8Array): boolean {
    if (this.#socket?.readyState !== WebSocket.OPEN) throw new Error('the connection is closing')
    if (this.#socket.bufferedAmount > MAX_UNSENT_BYTES) return false
    this.#batcher.add(channel, data)
    return true
  }

  refusal(message: Message): string | undefined {
    return this.#grant && messageRefusal(this.#grant, message)
  }

  ping(): Promise<void> {
    const pong = deferred()
    // A ping on a closing socket fails with a text that hides the relay's reason, which `close` is about to give.
    if (this.#socket?.readyState === WebSocket.CLOSED) pong.reject(new Error('the connection closed'))
    this.#pings.push(pong)
    this.#batcher.flush()
    this.#socket?.ping()
    return pong.promise
  }

  destroy(): void {
    this.#members.clear()
    this.#socket?.terminate()
  }

  /** Behind the messages so far. */
  #tell(control: ToRelay): void {
    this.#batcher.flush()
    this.#socket?.send(JSON.stringify(control))
  }

  #listen(socket: WebSocket, url: URL): void {
    socket.on('upgrade', (response) => {
      this.#tcp = response.socket
    })
    socket.on('unexpected-response', (_, response) => this.#lost(explainResponse(response)))
    socket.on('error', (error) => this.#lost(explainFailure(error, url)))
    socket.on('close', (_, reason) => {
      const error = new Error(printable(clip(reason.toString(), 200)) || 'the connection closed')
      for (const pong of this.#pings.splice(0)) pong.reject(error)
      this.#lost(error)
    })
    socket.on('pong', () => this.#pings.shift()?.resolve())
    socket.on('message', (frame: Buffer, binary) => {
      if (!binary) return this.#onControl(frame)
      const batch = new BatchReader(frame)
      const member = this.#members.get(batch.channel)?.member
      if (member) readBatch(batch, member)
    })
  }

  #onControl(frame: Buffer): void {
    try {
      const control: ToMember = JSON.parse(frame.toString())
      if (control.op === 'grant') {
        this.#grant = control
        this.#opened.resolve()
        return
      }
      const { member, log } = this.#members.get(control.channel) ?? {}
      if (control.op === 'roster') member?.roster?.(control)
      else if (control.op === 'warning') log?.warn('warning', control.message)
      else if (control.op === 'refused') {
        log?.warn(
          'refused',
          `The relay refused ${control.type ?? 'a message'} on ${control.channel}. ${control.message}`,
        )
      }
    } catch (cause) {
      this.#lost(new Error('it does not speak the link protocol', { cause }))
    }
  }
}

function respondsOf(member: Member): string[] | undefined {
  const types = member.requestTypes?.()
  return types && JSON.stringify(types).length <= MAX_RESPONDS_LENGTH ? types : undefined
}

function explainResponse({ statusCode = 0, headers }: IncomingMessage): Error {
  const guess = statusCode === 401 ? 'the token matches no [services] entry in its config' : 'is that its [link] port?'
  const given = decodeHeader(headers[HEADERS.reason])
  const reason = given && printable(clip(given, 1000))
  if (statusCode >= 500 || statusCode === 429) return new Error(`HTTP ${statusCode}${reason ? `: ${reason}` : ''}`)
  return new CraftbusError('REFUSED', `The relay refused the link with HTTP ${statusCode}: ${reason ?? guess}`)
}

function explainFailure(error: unknown, url: URL): unknown {
  const explained = explainTls(error)
  if (reasonOf(explained).startsWith(SERVER_IS_PLAIN)) {
    const fix = `Use ws://${url.host}, or give the relay link.cert-file and link.key-file`
    return new CraftbusError('REFUSED', `The relay speaks plain ws://, not TLS. ${fix}`, { cause: error })
  }
  if (url.protocol === 'ws:' && (error as NodeJS.ErrnoException).code === 'ECONNRESET') {
    return new Error('it hung up without an answer. If the relay has TLS, use wss://', { cause: error })
  }
  return explained
}
