// The link's binary frames.
import type { Receive } from '../message/decoder.ts'
import type { Burst } from '../relay/envelope.ts'

/** A batch is sent once it holds this much. */
const BATCH_BYTES = 64 * 1024
/** In a smaller frame, making a DataView costs more than it saves. */
const MIN_WORDS_BYTES = 512

export type BatchItem = Uint8Array | Burst

type Send = (channel: string, messages: readonly BatchItem[]) => void

const sizeOf = (item: BatchItem): number => (item instanceof Uint8Array ? 2 + item.length : item.framed.length)

/** Gathers one tick's messages into batches. */
export class Batcher {
  readonly #send: Send
  #channel = ''
  #messages: BatchItem[] = []
  #bytes = 0

  constructor(send: Send) {
    this.#send = send
  }

  add(channel: string, data: BatchItem): void {
    if (channel !== this.#channel) this.flush()
    this.#channel = channel
    if (this.#messages.push(data) === 1) process.nextTick(this.flush)
    this.#bytes += sizeOf(data)
    if (this.#bytes >= BATCH_BYTES) this.flush()
  }

  readonly flush = (): void => {
    if (this.#messages.length === 0) return
    const messages = this.#messages
    this.#messages = []
    this.#bytes = 0
    this.#send(this.#channel, messages)
  }
}

/** The channel behind its length, then each message behind its own. */
export function encodeBatch(channel: string, messages: readonly BatchItem[]): Buffer {
  const frame = Buffer.allocUnsafe(messages.reduce((bytes, data) => bytes + sizeOf(data), 1 + channel.length))
  frame[0] = channel.length
  let at = 1 + frame.write(channel, 1, 'latin1')
  for (const data of messages) {
    if (data instanceof Uint8Array) {
      frame[at] = data.length >> 8
      frame[at + 1] = data.length
      frame.set(data, at + 2)
    } else frame.set(data.framed, at)
    at += sizeOf(data)
  }
  return frame
}

/** Steps through a binary frame's messages. */
export class BatchReader {
  readonly frame: Buffer
  readonly channel: string
  /** Messages read so far. */
  count = 0
  /** Where the current message lies in the frame. */
  start = 0
  end: number

  constructor(frame: Buffer) {
    this.frame = frame
    this.end = 1 + (frame[0] ?? 0)
    this.channel = frame.toString('latin1', 1, this.end)
  }

  /** Once `next` has returned false: whether the frame ended where a message did. */
  get whole(): boolean {
    return this.end === this.frame.length
  }

  get message(): Buffer {
    return this.frame.subarray(this.start, this.end)
  }

  /** It stays where it is if there is no whole message behind this one, or one that is not `wanted`. */
  next(wanted?: (start: number, end: number) => boolean): boolean {
    const { frame } = this
    const start = this.end + 2
    if (start > frame.length) return false
    const end = start + (((frame[start - 2] as number) << 8) | (frame[start - 1] as number))
    if (end > frame.length || wanted?.(start, end) === false) return false
    this.start = start
    this.end = end
    this.count++
    return true
  }
}

/** Hands a member each message of a batch. */
export function readBatch(batch: BatchReader, member: { receive: Receive }): void {
  const { frame } = batch
  const { inFrame } = member.receive
  if (inFrame) {
    const words =
      frame.length < MIN_WORDS_BYTES ? undefined : new DataView(frame.buffer, frame.byteOffset, frame.length)
    while (batch.next()) inFrame(frame, batch.start, batch.end, words)
  } else {
    while (batch.next()) member.receive(batch.message)
  }
}
