import { WebSocket } from 'ws'
import { CraftbusError } from '../base/errors.ts'
import { clip, printable } from '../base/text.ts'
import { type Deferred, deferred, growth } from '../base/timing.ts'
import { refusingBadCertificate, type TlsOptions } from '../base/tls.ts'
import { parseUrl, withoutSecrets } from '../base/url.ts'
import { type Connection, MAX_UNSENT_BYTES } from '../bus/connection.ts'
import { Redialler } from '../bus/redialler.ts'
import type { Member, Transport } from '../bus/transport.ts'
import type { Message } from '../message/message.ts'
import { requireToken } from './token.ts'
import {
  Batcher,
  BatchReader,
  type Control,
  channelRefusal,
  type Grant,
  MAX_FRAME_BYTES,
  messageRefusal,
  originRefusal,
  SUBPROTOCOL,
} from './wire.ts'

export interface RelayLinkOptions {
  /** From `[services.<server id>]` in the relay's config. Typed to take an environment variable, but required. */
  token: string | undefined
  tls?: TlsOptions
}

/** A transport straight to a relay's `[link]` port. It needs no player. */
export function relayLink(url: string, options: RelayLinkOptions): Transport {
  const target = parseUrl("The relay's address", url, ['ws', 'wss'])
  if (target.username || target.password || target.search) {
    throw new CraftbusError(
      'INVALID_ARGUMENT',
      'The link URL takes no credentials or query. Pass the token as { token }',
    )
  }
  return new Redialler([
    { name: `the relay at ${withoutSecrets(target)}`, dial: (lost) => new LinkLine(target, options, { lost }) },
  ])
}

type LineEvents = { lost(error: unknown): void }

class LinkLine implements Connection {
  readonly #members = new Set<Member>()
  #frames = 0
  readonly heard = growth(() => this.#frames)
  readonly #opened = deferred()
  readonly #pings: Deferred<void>[] = []
  readonly #batcher = new Batcher((frame) => this.#socket?.send(frame))
  #socket: WebSocket | undefined
  #grant: Grant | undefined

  constructor(url: URL, options: RelayLinkOptions | undefined, events: LineEvents) {
    try {
      const headers = { authorization: `Bearer ${requireToken(options?.token, 'REFUSED')}` }
      this.#socket = new WebSocket(url, SUBPROTOCOL, {
        ...options?.tls,
        headers,
        perMessageDeflate: false,
        maxPayload: MAX_FRAME_BYTES,
      })
      this.#listen(this.#socket, events)
    } catch (error) {
      this.#opened.reject(error)
    }
  }

  get opened(): Promise<void> {
    return this.#opened.promise
  }

  async subscribe(member: Member): Promise<void> {
    const { channel, serverId } = member
    const grant = this.#grant as Grant
    const refusal = originRefusal(grant, serverId) ?? channelRefusal(grant, channel)
    if (refusal) throw new CraftbusError('REFUSED', refusal)
    this.#members.add(member)
    this.#control({ op: 'subscribe', channel })
    await this.ping()
  }

  unsubscribe(member: Member): void {
    const { channel } = member
    this.#members.delete(member)
    if ([...this.#members].some((other) => other.channel === channel)) return
    this.#control({ op: 'unsubscribe', channel })
  }

  send({ channel }: Member, data: Uint8Array): boolean {
    if (this.#socket?.readyState !== WebSocket.OPEN || this.#socket.bufferedAmount > MAX_UNSENT_BYTES) return false
    this.#batcher.add(channel, data)
    return true
  }

  refusal(message: Message): string | undefined {
    return this.#grant && messageRefusal(this.#grant, message)
  }

  ping(): Promise<void> {
    const pong = deferred()
    this.#pings.push(pong)
    this.#batcher.flush()
    this.#socket?.ping('', undefined, (error) => error && pong.reject(error))
    return pong.promise
  }

  destroy(): void {
    this.#socket?.terminate()
  }

  #control(control: Control): void {
    this.#socket?.send(JSON.stringify(control))
  }

  #listen(socket: WebSocket, events: LineEvents): void {
    socket.on('unexpected-response', (_, { statusCode = 0 }) => {
      const hint =
        statusCode === 401 ? 'the token matches no [services] entry in its config' : 'is that its [link] port?'
      const text = `The relay refused the link with HTTP ${statusCode}: ${hint}`
      events.lost(
        statusCode >= 500 || statusCode === 429 ? new Error(`HTTP ${statusCode}`) : new CraftbusError('REFUSED', text),
      )
    })
    socket.on('error', (error) => events.lost(refusingBadCertificate(error)))
    socket.on('close', (_, reason) => {
      const error = new Error(printable(clip(reason.toString(), 200)) || 'the connection closed')
      for (const pong of this.#pings.splice(0)) pong.reject(error)
      events.lost(error)
    })
    socket.on('pong', () => {
      this.#frames++
      this.#pings.shift()?.resolve()
    })
    socket.on('message', (frame: Buffer, binary) => {
      if (!binary) return this.#onControl(frame, events)
      const batch = new BatchReader(frame)
      for (let data = batch.next(); data; data = batch.next())
        for (const member of this.#members) if (member.channel === batch.channel) member.receive(data)
    })
  }

  #onControl(frame: Buffer, events: LineEvents): void {
    try {
      const control: Control = JSON.parse(frame.toString())
      if (control.op !== 'grant') return
      this.#grant = control
      this.#opened.resolve()
    } catch (cause) {
      events.lost(new Error('it does not speak the link protocol', { cause }))
    }
  }
}
