// The link's binary frames. docs/link.md describes them for other implementations.
import { Buffer } from 'node:buffer'

export const MAX_FRAME_BYTES = 128 * 1024
/** A batch is sent once it holds this much, so that one more message still fits a frame. */
export const BATCH_BYTES = 32 * 1024
/** A zero where the channel's length would be, then the batch's offset in its stream. */
export const OFFSET_BYTES = 7

/** In a smaller frame, making a DataView costs more than it saves. */
const MIN_WORDS_BYTES = 512

/** Starts a batch at `at`, and returns where its first message's length goes. */
export function writeChannel(frame: Buffer, at: number, channel: string): number {
  frame[at] = channel.length
  return at + 1 + frame.write(channel, at + 1, 'latin1')
}

export function writeOffset(frame: Buffer, at: number, offset: number): number {
  frame[at] = 0
  return frame.writeUIntBE(offset, at + 1, OFFSET_BYTES - 1)
}

/** Writes each message behind its length, and returns the end. */
export function writeMessages(frame: Buffer, start: number, messages: readonly Uint8Array[]): number {
  let at = start
  for (const data of messages) {
    frame[at] = data.length >> 8
    frame[at + 1] = data.length
    frame.set(data, at + 2)
    at += 2 + data.length
  }
  return at
}

export function encodeBatch(channel: string, messages: readonly Uint8Array[]): Buffer {
  const frame = Buffer.allocUnsafe(messages.reduce((bytes, data) => bytes + 2 + data.length, 1 + channel.length))
  writeMessages(frame, writeChannel(frame, 0, channel), messages)
  return frame
}

/** Steps through a binary frame's messages. */
export class BatchReader {
  readonly frame: Buffer
  readonly channel: string
  /** Only a link that can resume is sent this. */
  readonly offset: number | undefined
  /** A view of the same bytes, for reading four at a time. */
  readonly words: DataView | undefined
  /** Messages read so far. */
  count = 0
  /** Where the current message lies in the frame. */
  start = 0
  end: number
  #memory: ArrayBufferLike | undefined

  constructor(frame: Buffer) {
    const at = frame[0] === 0 && frame.length > OFFSET_BYTES ? OFFSET_BYTES : 0
    this.frame = frame
    this.offset = at > 0 ? frame.readUIntBE(1, OFFSET_BYTES - 1) : undefined
    this.end = at + 1 + (frame[at] ?? 0)
    this.channel = frame.toString('latin1', at + 1, this.end)
    this.words = frame.length < MIN_WORDS_BYTES ? undefined : new DataView(frame.buffer, frame.byteOffset, frame.length)
  }

  /** Whether the frame ends where the current message does. */
  get whole(): boolean {
    return this.end === this.frame.length
  }

  /** A plain view, which is cheaper to make than a `subarray`. */
  get message(): Uint8Array {
    this.#memory ??= this.frame.buffer
    return new Uint8Array(this.#memory, this.frame.byteOffset + this.start, this.end - this.start)
  }

  /** It stays where it is if there is no whole message behind this one. */
  next(): boolean {
    const { frame } = this
    const start = this.end + 2
    if (start > frame.length) return false
    const end = start + (((frame[start - 2] as number) << 8) | (frame[start - 1] as number))
    if (end > frame.length) return false
    this.start = start
    this.end = end
    this.count++
    return true
  }
}

/** RFC 6455: the first byte of a whole frame, and the mark of a length that takes two more bytes. */
export const WEBSOCKET = { text: 0x81, binary: 0x82, length16: 126 } as const

/** Of a server's frame under 64 KiB, as all of a stream's are. */
export const websocketHeaderBytes = (length: number): number => (length < WEBSOCKET.length16 ? 2 : 4)

export function writeWebsocketHeader(target: Buffer, at: number, kind: 'text' | 'binary', length: number): number {
  target[at] = WEBSOCKET[kind]
  target[at + 1] = Math.min(length, WEBSOCKET.length16)
  return length < WEBSOCKET.length16 ? at + 2 : target.writeUInt16BE(length, at + 2)
}
