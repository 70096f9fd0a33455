import { inflateSync } from 'node:zlib'
import { FieldReader, ProtocolError } from './fields.ts'
import { inflatePrefix } from './inflate-prefix.ts'

/** Enough for an id and any spelling of a 64-character channel. */
export const HEAD_BYTES = 208

const scratch = Buffer.alloc(HEAD_BYTES)

/** One frame's packet, inflated no further than is asked. Valid only until the next frame is looked at. */
export class Packet {
  readonly id: number
  /** Inflated, as the frame declares it. */
  readonly size: number
  readonly #frame: FieldReader
  readonly #deflated: boolean

  constructor(data: Buffer, start: number, end: number, compression: boolean) {
    const frame = new FieldReader(data, start, end)
    const declared = compression ? frame.varInt() : 0
    if (declared < 0) throw new ProtocolError('a packet declares a negative size')
    this.#frame = frame
    this.#deflated = declared > 0
    this.size = declared || end - frame.at
    const idFitsOneByte =
      declared > 0 && inflatePrefix(data, frame.at, end, scratch, 1) === 1 && (scratch[0] as number) < 0x80
    this.id = idFitsOneByte ? (scratch[0] as number) : this.#prefix(5).varInt()
  }

  /** The fields after the id, for at least the packet's first `HEAD_BYTES`. */
  head(): FieldReader {
    return afterId(this.#prefix(HEAD_BYTES))
  }

  /** All the fields after the id. Check `size` first. */
  body(): FieldReader {
    if (!this.#deflated) return this.head()
    const { data, at, end } = this.#frame
    try {
      return afterId(new FieldReader(inflateSync(data.subarray(at, end), { maxOutputLength: this.size })))
    } catch (cause) {
      throw new ProtocolError('a compressed packet is damaged, or larger than it declares', { cause })
    }
  }

  #prefix(wanted: number): FieldReader {
    const { data, at, end } = this.#frame
    if (!this.#deflated) return new FieldReader(data, at, end)
    return new FieldReader(scratch, 0, inflatePrefix(data, at, end, scratch, wanted))
  }
}

function afterId(fields: FieldReader): FieldReader {
  fields.varInt()
  return fields
}
