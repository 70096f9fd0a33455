import { MAX_MESSAGE_BYTES, Message } from './message.ts'
import { readUtf, utfEnd } from './modified-utf8.ts'

/** A longer type and origin are read anew each time. */
const MAX_HEADER_BYTES = 128

/**
 * `Message.decode` for one stream of messages. Making strings is most of a decode's cost, and the messages of a burst
 * share their type and origin, so it keeps the last of those.
 */
export class Decoder {
  /** A copy, since a view would keep its frame alive. */
  readonly #header = new DataView(new ArrayBuffer(MAX_HEADER_BYTES))
  #headerBytes = 0
  #type = ''
  #origin = ''

  /** `words` is a view of the same bytes as `data`, for reading four at a time. */
  decode(data: Buffer, start = 0, end = data.length, words?: DataView): Message | null {
    if (end - start > MAX_MESSAGE_BYTES) return null
    const originEnd = utfEnd(data, utfEnd(data, start))
    const payloadEnd = utfEnd(data, originEnd)
    if (payloadEnd > end) return null
    if (!this.#hasHeader(data, start, originEnd, words)) return this.#decodeWhole(data, start, originEnd, payloadEnd)
    const payload = readUtf(data, originEnd, payloadEnd, words)
    return typeof payload === 'string' ? new Message(this.#type, this.#origin, payload) : null
  }

  #hasHeader(data: Buffer, start: number, end: number, words: DataView | undefined): boolean {
    const header = this.#header
    const length = end - start
    if (length !== this.#headerBytes) return false
    let i = 0
    if (words) for (; i + 4 <= length; i += 4) if (header.getInt32(i) !== words.getInt32(start + i)) return false
    for (; i < length; i++) if (header.getUint8(i) !== data[start + i]) return false
    return true
  }

  #decodeWhole(data: Buffer, start: number, originEnd: number, end: number): Message | null {
    const message = Message.decode(data.subarray(start, end))
    if (!message || originEnd - start > MAX_HEADER_BYTES) return message
    for (let at = start; at < originEnd; at++) this.#header.setUint8(at - start, data[at] as number)
    this.#headerBytes = originEnd - start
    this.#type = message.type
    this.#origin = message.origin
    return message
  }
}
