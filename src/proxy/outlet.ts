import type { Socket } from 'node:net'
import type { Flusher } from './flusher.ts'
import { CHUNK_OVERHEAD } from './memory.ts'

/** Bytes that the kernel has not taken, past which a peer counts as stalled. */
export const STALLED_BYTES = 64 * 1024
const BATCH_BYTES = 16 * 1024

export interface OutletEvents {
  /** Opens the socket, if need be. */
  socket(): Socket
  /** The backlog has grown or shrunk by `bytes`. */
  backlogChanged(bytes: number): void
}

/** The writing half of one socket. It gathers frames into few writes, and counts what the peer has yet to take. */
export class Outlet {
  backlog = 0
  readonly #flusher: Flusher
  readonly #events: OutletEvents
  #socket: Socket | undefined
  #gathered: Buffer[] = []
  #gatheredBytes = 0
  #unfinishedWrites = 0

  constructor(flusher: Flusher, events: OutletEvents) {
    this.#flusher = flusher
    this.#events = events
  }

  get stalled(): boolean {
    return this.backlog >= STALLED_BYTES
  }

  /** Nothing leaves before a flush. */
  readonly add = (frames: Buffer): void => {
    this.#gathered.push(frames)
    this.#gatheredBytes += frames.length
  }

  /** For a burst that comes one frame at a time. */
  flushSoon(): void {
    if (this.#gatheredBytes >= BATCH_BYTES) this.flush()
    else if (this.#gathered.length === 1) this.#flusher.add(this)
  }

  flush(): void {
    const pieces = this.#gathered
    if (pieces.length === 0) return
    this.#gathered = []
    this.#gatheredBytes = 0
    this.#socket ??= this.#events.socket()
    const socket = this.#socket
    if (!socket.writable) return
    // What must wait is copied, as a view would keep its whole chunk alive.
    if (socket.writableLength > 0) this.#write(socket, Buffer.concat(pieces))
    else if (pieces.length === 1) this.#write(socket, pieces[0] as Buffer)
    else {
      socket.cork()
      for (const piece of pieces) this.#write(socket, piece)
      socket.uncork()
    }
    this.#recount()
  }

  #write(socket: Socket, bytes: Buffer): void {
    this.#unfinishedWrites++
    socket.write(bytes, this.#onWritten)
  }

  readonly #onWritten = (): void => {
    this.#unfinishedWrites--
    this.#recount()
  }

  #recount(): void {
    const bytes = this.#socket?.destroyed ? 0 : (this.#socket?.writableLength ?? 0)
    const growth = (bytes && bytes + this.#unfinishedWrites * CHUNK_OVERHEAD) - this.backlog
    this.backlog += growth
    if (growth !== 0) this.#events.backlogChanged(growth)
  }
}
