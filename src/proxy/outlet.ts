import type { Socket } from 'node:net'
import type { Sink } from '../protocol/frame-walker.ts'
import type { ReadBuffer } from './read-buffer.ts'

/** Bytes that the kernel has not taken, past which a peer counts as stalled. */
export const STALLED_BYTES = 64 * 1024
/** Roughly what Node keeps for each waiting write, so that many tiny ones cannot slip under a limit. */
const WRITE_OVERHEAD = 256
const BATCH_BYTES = 16 * 1024

export interface OutletEvents {
  /** Opens the socket, if need be. */
  socket(): Socket
  /** The backlog has grown or shrunk by `bytes`. */
  backlogChanged(bytes: number): void
}

/** The writing half of one socket. It counts what the peer has yet to take. */
export class Outlet implements Sink {
  backlog = 0
  /** Nothing more is written. */
  shut = false
  readonly #source: ReadBuffer
  readonly #events: OutletEvents
  #batch: Buffer[] = []
  #batchBytes = 0

  /** `source` is the memory that forwarded bytes are in. */
  constructor(source: ReadBuffer, events: OutletEvents) {
    this.#source = source
    this.#events = events
  }

  forward(data: Buffer, start: number, end: number): void {
    if (this.shut) return
    this.flush()
    const socket = this.#events.socket()
    const view = data.subarray(start, end)
    if (socket.connecting || socket.writableLength > 0) {
      this.#writeCounted(socket, Buffer.from(view))
      return
    }
    // The usual case: the kernel takes it all before `write` returns, and nothing is copied.
    socket.write(view)
    if (socket.writableLength > 0) this.#source.lent = true
  }

  /** A burst's frames go out in few writes. */
  insert(frame: Buffer): void {
    if (this.shut) return
    if (this.#batch.push(frame) === 1) process.nextTick(() => this.flush())
    this.#batchBytes += frame.length
    if (this.#batchBytes >= BATCH_BYTES) this.flush()
  }

  flush(): void {
    if (this.#batch.length === 0) return
    const bytes = this.#batch.length === 1 ? (this.#batch[0] as Buffer) : Buffer.concat(this.#batch)
    this.#batch = []
    this.#batchBytes = 0
    if (this.shut) return
    const socket = this.#events.socket()
    if (socket.writableLength > 0) this.#writeCounted(socket, bytes)
    else socket.write(bytes)
  }

  #writeCounted(socket: Socket, bytes: Buffer): void {
    const cost = bytes.length + WRITE_OVERHEAD
    this.#count(cost)
    socket.write(bytes, () => this.#count(-cost))
  }

  #count(bytes: number): void {
    this.backlog += bytes
    this.#events.backlogChanged(bytes)
  }
}
