import type { Socket } from 'node:net'
import type { WebSocket } from 'ws'
import { growth } from '../base/timing.ts'
import { Batcher, type BatchItem, BatchReader } from './batch.ts'
import type { FrameCache } from './frame-cache.ts'

/** Held for a member that is not reading, before it is cut off. */
const MAX_BACKLOG_BYTES = 32 * 1024 * 1024
/** A second or more of the outbox at full pace, on top of what the system's buffers hold. */
const BEHIND_BYTES = 4 * 1024 * 1024
/** Spread, so that links that came together are not all pinged in one burst for ever after. */
const PING_MS = { min: 4500, spread: 500 }
const SILENT_PINGS = 3
const CLOSE_MS = 1000
const GOING_AWAY = 1001
const POLICY_VIOLATION = 1008

export interface SocketEvents {
  /** The batch's current one. It may take those behind it too. */
  message(batch: BatchReader, now: number): void
  control(frame: Buffer): void
  /** A frame with no message in it is about to be acted on. False if it must not be. */
  overhead(now: number): boolean
  pong(): void
  /** How long it may go on reading, given how long the others just had. */
  sliceMs(awayMs: number): number
  /** Called once. `fault` is set if the relay cut it off. */
  closed(fault: string | undefined): void
}

/** The relay's end of one WebSocket: it reads frames in order and in fair slices, batches writes, and sees a stall. */
export class MemberSocket {
  readonly #socket: WebSocket
  readonly #tcp: Socket
  readonly #events: SocketEvents
  readonly #batcher: Batcher
  /** Frames read and not yet acted on, in order. The socket is paused while any wait. */
  readonly #inbox: (BatchReader | (() => void))[] = []
  readonly #pinger: NodeJS.Timeout
  #open = true

  constructor(socket: WebSocket, tcp: Socket, frames: FrameCache, events: SocketEvents) {
    this.#socket = socket
    this.#tcp = tcp
    this.#events = events
    this.#batcher = new Batcher((channel, messages) => {
      // Without compression ws queues nothing of its own, so this stays in order with what it writes.
      if (this.#mayWrite() && socket.readyState === socket.OPEN) tcp.write(frames.frame(channel, messages))
    })
    // Any bytes count, since a pong may be waiting behind data.
    const heard = growth(() => tcp.bytesRead)
    let silent = 0
    this.#pinger = setInterval(
      () => {
        silent = heard() ? 0 : silent + 1
        if (silent < SILENT_PINGS) socket.ping()
        else this.cutOff('it stopped answering')
      },
      PING_MS.min + Math.random() * PING_MS.spread,
    ).unref()
    socket.on('pong', () => this.#enqueue(events.pong))
    // Answered in turn, so that a pong tells the member that all before it has been routed, and sent to it.
    socket.on('ping', (data) => this.#enqueue(() => this.#mayWriteNext() && socket.pong(data)))
    socket.on('message', (frame: Buffer, binary) =>
      this.#enqueue(binary ? new BatchReader(frame) : () => events.control(frame)),
    )
    socket.on('error', (error) => this.#end(error.message))
    // In turn too: a member may close straight behind its last messages.
    socket.on('close', () => this.#enqueue(() => this.#end(undefined)))
  }

  get isBehind(): boolean {
    return this.#tcp.writableLength > BEHIND_BYTES
  }

  onceCaughtUp(then: () => void): void {
    this.#tcp.once('drain', then)
  }

  /** False if the link has ended. */
  send(channel: string, data: BatchItem): boolean {
    this.#batcher.add(channel, data)
    return this.#open
  }

  /** A text frame, behind the messages so far. */
  tell(frame: Buffer | string): void {
    if (this.#mayWriteNext()) this.#socket.send(frame, { binary: false })
  }

  ping(): void {
    if (this.#open) this.#socket.ping()
  }

  /** Sends what is batched first. */
  close(reason: string): void {
    this.#batcher.flush()
    if (this.#open) this.#socket.close(GOING_AWAY, reason)
    this.#end(undefined)
  }

  cutOff(reason: string): void {
    if (this.#open) this.#socket.close(POLICY_VIOLATION, reason)
    this.#end(reason)
  }

  #end(fault: string | undefined): void {
    if (!this.#open) return
    this.#open = false
    this.#inbox.length = 0
    clearInterval(this.#pinger)
    this.#socket.resume()
    setTimeout(() => this.#socket.terminate(), CLOSE_MS).unref()
    this.#events.closed(fault)
  }

  #mayWriteNext(): boolean {
    this.#batcher.flush()
    return this.#mayWrite()
  }

  #mayWrite(): boolean {
    if (this.#socket.bufferedAmount > MAX_BACKLOG_BYTES) this.cutOff('it reads too slowly, with 32 MiB waiting for it')
    return this.#open
  }

  #enqueue(item: BatchReader | (() => void)): void {
    if (this.#open && this.#inbox.push(item) === 1) this.#work(performance.now())
  }

  #work(pausedAt: number): void {
    const now = performance.now()
    const until = now + this.#events.sliceMs(now - pausedAt)
    for (let steps = 1; this.#inbox.length > 0; steps++) {
      if (steps % 4 === 0 && performance.now() > until) {
        this.#socket.pause()
        setImmediate((at) => this.#work(at), performance.now())
        return
      }
      this.#step(this.#inbox[0] as BatchReader | (() => void), now)
    }
    if (this.#socket.isPaused) this.#socket.resume()
  }

  #step(item: BatchReader | (() => void), now: number): void {
    if (typeof item === 'function') {
      if (this.#events.overhead(now)) item()
      this.#inbox.shift()
      return
    }
    if (item.next()) this.#events.message(item, now)
    else if (item.whole && item.count > 0) this.#inbox.shift()
    else this.cutOff('it sent a malformed frame')
  }
}
