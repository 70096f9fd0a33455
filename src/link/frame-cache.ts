import { type BatchItem, encodeBatch } from './batch.ts'

/** RFC 6455: a final binary frame, and the two marks of a length that needs more than seven bits. */
const FINAL_BINARY = 0x82
const LENGTH_16 = 126
const LENGTH_64 = 127

/**
 * A batch as a whole WebSocket frame, ready for one write. A relay's links mostly get the very same messages, one link
 * after the other, and a server's frames are not masked, so they can share the bytes.
 */
export class FrameCache {
  #channel = ''
  #messages: readonly BatchItem[] = []
  #frame: Buffer | undefined

  frame(channel: string, messages: readonly BatchItem[]): Buffer {
    if (!this.#frame || !this.#holds(channel, messages)) {
      const batch = encodeBatch(channel, messages)
      this.#frame = Buffer.concat([frameHeader(batch.length), batch])
      this.#channel = channel
      this.#messages = messages
    }
    return this.#frame
  }

  #holds(channel: string, messages: readonly BatchItem[]): boolean {
    const held = this.#messages
    return channel === this.#channel && messages.length === held.length && messages.every((data, i) => data === held[i])
  }
}

function frameHeader(length: number): Uint8Array {
  if (length < LENGTH_16) return Uint8Array.of(FINAL_BINARY, length)
  if (length <= 0xffff) return Uint8Array.of(FINAL_BINARY, LENGTH_16, length >> 8, length)
  return Uint8Array.of(FINAL_BINARY, LENGTH_64, 0, 0, 0, 0, length >> 24, length >> 16, length >> 8, length)
}
