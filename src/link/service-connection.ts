import type { WebSocket } from 'ws'
import { Message } from '../message/message.ts'
import { REPLY, unpackAddressed } from '../message/reserved.ts'
import type { Endpoint, Envelope, Outcome } from '../relay/proxy-server.ts'
import type { Switchboard } from '../relay/switchboard.ts'
import type { Service } from './services.ts'
import { Batcher, BatchReader, type Control, messageRefusal } from './wire.ts'

/** Held for a service that is not reading, before it is cut off. */
const MAX_BACKLOG_BYTES = 32 * 1024 * 1024
/** Time that one service may take before players get a turn. */
const SLICE_MS = 2
const PING_MS = 5000
const MISSED_PINGS = 3
const POLICY_VIOLATION = 1008

export interface ConnectionEvents {
  cutOff(reason: string): void
  closed(): void
}

/** The relay's end of one link. */
export class ServiceConnection implements Endpoint {
  readonly kind = 'service'
  readonly name: string
  readonly service: Service
  readonly #socket: WebSocket
  readonly #board: Switchboard
  readonly #events: ConnectionEvents
  readonly #subscribed = new Set<string>()
  readonly #batcher = new Batcher((frame) => this.#write(frame))
  /** Frames read and not yet acted on, in order. The socket is paused while any wait. */
  readonly #inbox: (BatchReader | (() => void))[] = []
  #open = true

  constructor(socket: WebSocket, service: Service, board: Switchboard, events: ConnectionEvents) {
    this.name = service.grant.name
    this.service = service
    this.#socket = socket
    this.#board = board
    this.#events = events
    let missed = 0
    const pinger = setInterval(() => (++missed > MISSED_PINGS ? socket.terminate() : socket.ping()), PING_MS).unref()
    socket.on('pong', () => {
      missed = 0
      this.#enqueue(() => {})
    })
    // Answered in turn, so that a pong tells the service that all before it has been routed.
    socket.on('ping', (data) => this.#enqueue(() => this.#mayWrite() && socket.pong(data)))
    socket.on('message', (frame: Buffer, binary) =>
      this.#enqueue(binary ? new BatchReader(frame) : () => this.#control(frame)),
    )
    socket.on('error', (error) => events.cutOff(error.message))
    socket.on('close', () => {
      clearInterval(pinger)
      board.detach(this)
      events.closed()
    })
    board.attach(this)
    this.#write(JSON.stringify({ op: 'grant', ...service.grant } satisfies Control))
  }

  deliver({ channel, data }: Envelope): Outcome {
    if (!this.#subscribed.has(channel)) return 'not-subscribed'
    if (this.service.grant.publishOnly && !this.#isOwnReply(data)) return 'publish-only'
    this.#batcher.add(channel, data)
    return this.#open ? 'sent' : 'too-slow'
  }

  /** After a reload: tells the service its new limits, or makes it reconnect if it has lost a channel. */
  regrant(): void {
    const { grant } = this.service
    if ([...this.#subscribed].some((channel) => !grant.channels.includes(channel))) this.close('its channels changed')
    else this.#write(JSON.stringify({ op: 'grant', ...grant } satisfies Control))
  }

  close(reason: string, code = 1001): void {
    if (!this.#open) return
    this.#open = false
    this.#board.detach(this)
    this.#inbox.length = 0
    this.#socket.close(code, reason)
    this.#socket.resume()
    setTimeout(() => this.#socket.terminate(), 1000).unref()
  }

  /** Sends what is batched first. */
  finish(reason: string): void {
    this.#batcher.flush()
    this.close(reason)
  }

  #cutOff(reason: string): void {
    this.#events.cutOff(reason)
    this.close(reason, POLICY_VIOLATION)
  }

  #mayWrite(): boolean {
    if (this.#open && this.#socket.bufferedAmount > MAX_BACKLOG_BYTES) {
      this.#cutOff('it reads too slowly, with 32 MiB waiting for it')
    }
    return this.#open
  }

  #write(frame: Buffer | string): void {
    if (this.#mayWrite()) this.#socket.send(frame)
  }

  #isOwnReply(data: Uint8Array): boolean {
    const message = Message.decode(data)
    return message?.type === REPLY && unpackAddressed(message.payload)?.to === this.name
  }

  #enqueue(item: BatchReader | (() => void)): void {
    if (this.#open && this.#inbox.push(item) === 1) this.#work()
  }

  #work(): void {
    const now = performance.now()
    for (let steps = 1; this.#inbox.length > 0; steps++) {
      if (steps % 16 === 0 && performance.now() - now > SLICE_MS) {
        this.#socket.pause()
        setImmediate(() => this.#work())
        return
      }
      this.#step(this.#inbox[0] as BatchReader | (() => void), now)
    }
    if (this.#socket.isPaused) this.#socket.resume()
  }

  #step(item: BatchReader | (() => void), now: number): void {
    const data = typeof item === 'function' ? undefined : item.next()
    if (!data) this.#inbox.shift()
    if (!data && item instanceof BatchReader && item.whole && item.count > 0) return
    if (!this.service.spend(data?.length ?? 0, now))
      this.#cutOff('it is flooding, past limits.service-messages-per-second')
    else if (typeof item === 'function') item()
    else if (data) this.#admit(item.channel, data)
    else this.#cutOff('it sent a malformed frame')
  }

  #admit(channel: string, data: Buffer): void {
    const { grant } = this.service
    const envelope = { channel, data, from: this, sender: this.name }
    const message = Message.decode(data)
    if (!message) this.#board.settle(envelope, this, 'malformed')
    else if (!grant.channels.includes(channel) || messageRefusal(grant, message))
      this.#board.settle(envelope, this, 'not-allowed')
    else this.#board.route(envelope)
  }

  #control(frame: Buffer): void {
    try {
      const control: Control = JSON.parse(frame.toString())
      if (control.op === 'unsubscribe') this.#subscribed.delete(control.channel)
      else if (control.op !== 'subscribe') return
      else if (this.service.grant.channels.includes(control.channel)) this.#subscribed.add(control.channel)
      else this.#cutOff('it asked for a channel that it may not use')
    } catch {
      this.#cutOff('it sent a malformed frame')
    }
  }
}
