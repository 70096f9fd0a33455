import type { Socket } from 'node:net'
import { ProtocolError } from '../../protocol/fields.ts'
import type { Progress } from '../../protocol/frame-walker.ts'
import { MAX_FRAME_BYTES } from '../../protocol/frames.ts'
import { CHUNK_OVERHEAD } from './memory.ts'

/** The longest frame, and a few reads behind it. */
const MAX_WAITING_BYTES = MAX_FRAME_BYTES + 256 * 1024

/** Never added to. A list that outlived its packet would make the collector copy one for every socket, over and over. */
const NO_CHUNKS: Buffer[] = []

interface InletEvents {
  read(data: Buffer): Progress
  /** The reading is over for now. */
  paused(): void
  failed(error: unknown): void
  /** The socket has ended, and every frame that could be read has been. */
  ended(): void
}

/** The reading half of one socket. It offers each chunk as it came, and copies only a frame that lies across chunks. */
export class Inlet {
  /** What the unread bytes wait for. Once that is `nothing`, all that arrives is thrown away. */
  awaiting: Progress['next'] | 'nothing' = 1
  readonly #events: InletEvents
  #chunks = NO_CHUNKS
  #bytes = 0
  #socket: Socket | undefined

  constructor(events: InletEvents) {
    this.#events = events
  }

  /** The memory that the unread bytes keep alive. */
  get held(): number {
    return this.#bytes && this.#bytes + (this.#chunks[0] as Buffer).byteOffset + this.#chunks.length * CHUNK_OVERHEAD
  }

  get unread(): Buffer {
    return Buffer.concat(this.#chunks)
  }

  attach(socket: Socket): void {
    this.#socket = socket
    socket.on('data', (chunk) => this.#receive(chunk))
    socket.on('end', () => this.#reportEnd()).on('close', () => this.#reportEnd())
    socket.on('error', () => {}) // 'close' follows, and a reset is how many players leave.
  }

  /** The other direction has moved. */
  retry(): void {
    if (this.awaiting === 'other-direction') this.#read(1)
  }

  /** The socket is still read, since closing it on unread bytes loses the last ones that were sent to it. */
  discard(): void {
    this.awaiting = 'nothing'
    this.#chunks = NO_CHUNKS
    this.#bytes = 0
  }

  #receive(chunk: Buffer): void {
    if (this.awaiting === 'nothing') return
    if (this.#bytes > 0) this.#chunks.push(chunk)
    else this.#chunks = [chunk]
    this.#bytes += chunk.length
    if (typeof this.awaiting === 'number') this.#read(this.awaiting)
    else if (this.#bytes <= MAX_WAITING_BYTES) this.#events.paused()
    else this.#events.failed(new ProtocolError('too much was sent before the other side was ready for it'))
  }

  #read(needed: number): void {
    this.awaiting = needed
    try {
      while (typeof this.awaiting === 'number' && this.#bytes >= this.awaiting) this.#offer(this.#first(this.awaiting))
    } catch (error) {
      this.#events.failed(error)
    }
    this.#events.paused()
  }

  #offer(data: Buffer): void {
    const { used, next } = this.#events.read(data)
    if (this.awaiting === 'nothing') return
    this.#bytes -= used
    if (this.#bytes === 0) this.#chunks = NO_CHUNKS
    else if (used === data.length) this.#chunks.shift()
    else this.#chunks[0] = data.subarray(used)
    this.awaiting = next
    if (next === 'next-turn') setImmediate(() => this.#takeTurn())
  }

  #takeTurn(): void {
    if (this.awaiting === 'next-turn') this.#read(1)
    if (this.#socket?.readableEnded || this.#socket?.destroyed) this.#reportEnd()
  }

  /** The first chunk, made at least `length` long out of those behind it. */
  #first(length: number): Buffer {
    const chunks = this.#chunks
    let count = 0
    let bytes = 0
    while (bytes < length) bytes += (chunks[count++] as Buffer).length
    if (count > 1) {
      const last = chunks[count - 1] as Buffer
      const rest = bytes > length ? [last.subarray(last.length - (bytes - length))] : []
      chunks.splice(0, count, Buffer.concat(chunks.slice(0, count), length), ...rest)
    }
    return chunks[0] as Buffer
  }

  #reportEnd(): void {
    if (this.awaiting !== 'next-turn') this.#events.ended()
  }
}
