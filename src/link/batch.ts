// The link's binary frames.

/** A batch is sent once it holds this much. */
const BATCH_BYTES = 64 * 1024

/** Gathers one tick's messages into binary frames: the channel behind its length, then each message behind its own. */
export class Batcher {
  readonly #send: (frame: Buffer) => void
  #channel = ''
  #messages: Uint8Array[] = []
  #bytes = 0

  constructor(send: (frame: Buffer) => void) {
    this.#send = send
  }

  add(channel: string, data: Uint8Array): void {
    if (channel !== this.#channel) this.flush()
    this.#channel = channel
    if (this.#messages.push(data) === 1) process.nextTick(this.flush)
    this.#bytes += 2 + data.length
    if (this.#bytes >= BATCH_BYTES) this.flush()
  }

  readonly flush = (): void => {
    if (this.#messages.length === 0) return
    const frame = encodeBatch(this.#channel, this.#messages, this.#bytes)
    this.#messages = []
    this.#bytes = 0
    this.#send(frame)
  }
}

let last: { channel: string; messages: Uint8Array[]; frame: Buffer } | undefined

function encodeBatch(channel: string, messages: Uint8Array[], bytes: number): Buffer {
  // A relay's subscribers mostly get the very same messages, one after the other.
  const previous = last
  if (previous?.channel === channel && previous.messages.length === messages.length) {
    if (messages.every((data, i) => data === previous.messages[i])) return previous.frame
  }
  const frame = Buffer.allocUnsafe(1 + channel.length + bytes)
  frame[0] = channel.length
  let at = 1 + frame.write(channel, 1, 'latin1')
  for (const data of messages) {
    frame[at] = data.length >> 8
    frame[at + 1] = data.length
    frame.set(data, at + 2)
    at += 2 + data.length
  }
  last = { channel, messages, frame }
  return frame
}

/** The class behind `subarray`, whose checks and lookups cost more than the rest of reading a message. */
const View = Reflect.get(Buffer, Symbol.species) as new (
  memory: ArrayBufferLike,
  offset: number,
  length: number,
) => Buffer

/** Reads a binary frame's messages one by one. */
export class BatchReader {
  readonly channel: string
  /** Messages read so far. */
  count = 0
  readonly #frame: Buffer
  readonly #memory: ArrayBufferLike
  readonly #offset: number
  #at: number

  constructor(frame: Buffer) {
    this.#frame = frame
    this.#memory = frame.buffer
    this.#offset = frame.byteOffset
    this.#at = 1 + (frame[0] ?? 0)
    this.channel = frame.toString('latin1', 1, this.#at)
  }

  /** Once `next` has returned undefined: whether the frame ended where a message did. */
  get whole(): boolean {
    return this.#at === this.#frame.length
  }

  next(): Buffer | undefined {
    const frame = this.#frame
    const start = this.#at + 2
    if (start > frame.length) return undefined
    const end = start + (((frame[start - 2] as number) << 8) | (frame[start - 1] as number))
    if (end > frame.length) return undefined
    this.#at = end
    this.count++
    return new View(this.#memory, this.#offset + start, end - start)
  }
}
