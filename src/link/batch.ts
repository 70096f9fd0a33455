// The link's binary frames.
import type { Receive } from '../message/decoder.ts'

/** A batch is sent once it holds this much. */
const BATCH_BYTES = 64 * 1024
/** In a smaller frame, making a DataView costs more than it saves. */
const MIN_WORDS_BYTES = 512

type Send = (channel: string, messages: readonly Uint8Array[]) => void

/** Gathers one tick's messages into batches. */
export class Batcher {
  readonly #send: Send
  #channel = ''
  #messages: Uint8Array[] = []
  #bytes = 0

  constructor(send: Send) {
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
    const messages = this.#messages
    this.#messages = []
    this.#bytes = 0
    this.#send(this.#channel, messages)
  }
}

/** The channel behind its length, then each message behind its own. */
export function encodeBatch(channel: string, messages: readonly Uint8Array[]): Buffer {
  const frame = Buffer.allocUnsafe(messages.reduce((bytes, data) => bytes + 2 + data.length, 1 + channel.length))
  frame[0] = channel.length
  let at = 1 + frame.write(channel, 1, 'latin1')
  for (const data of messages) {
    frame[at] = data.length >> 8
    frame[at + 1] = data.length
    frame.set(data, at + 2)
    at += 2 + data.length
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
