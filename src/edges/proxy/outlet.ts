import type { Socket } from 'node:net'
import type { Flusher } from './flusher.ts'
import { CHUNK_OVERHEAD } from './memory.ts'

/** Bytes that the kernel has not taken, past which a peer counts as stalled. */
export const STALLED_BYTES = 64 * 1024
const BATCH_BYTES = 16 * 1024
const NOTHING = Buffer.alloc(0)

interface OutletEvents {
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
  /** Made as needed, like an inlet's list: one that outlives its packet costs the collector more than the packet does. */
  #gathered: Buffer[] | undefined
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
    if (this.#gathered) this.#gathered.push(frames)
    else this.#gathered = [frames]
    this.#gatheredBytes += frames.length
  }

  /** For a burst that comes one frame at a time. */
  flushSoon(): void {
    if (this.#gatheredBytes >= BATCH_BYTES) this.flush()
    else if (this.#gathered?.length === 1) this.#flusher.add(this)
  }

  flush(): void {
    const pieces = this.#gathered
    if (!pieces) return
    this.#gathered = undefined
    this.#gatheredBytes = 0
    this.#socket ??= this.#events.socket()
    const socket = this.#socket
    if (!socket.writable) return
    // What must wait is copied, as a view would keep its whole chunk alive.
    if (socket.writableLength > 0) this.#writeBehind(socket, Buffer.concat(pieces))
    else {
      writeAtOnce(socket, pieces)
      // The kernel nearly always takes it all, and then there is no callback to pay for.
      if (socket.writableLength > 0) this.#writeBehind(socket, NOTHING)
    }
    this.#recount()
  }

  #writeBehind(socket: Socket, bytes: Buffer): void {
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

function writeAtOnce(socket: Socket, pieces: Buffer[]): void {
  if (pieces.length === 1) return void socket.write(pieces[0] as Buffer)
  socket.cork()
  for (const piece of pieces) socket.write(piece)
  socket.uncork()
}
