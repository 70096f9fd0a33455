/** The peer broke the protocol. It ends that connection and no other. */
export class ProtocolError extends Error {}

/** Reads a packet's fields in order. Running past the end throws `ProtocolError`. */
export class FieldReader {
  readonly data: Buffer
  readonly end: number
  at: number

  constructor(data: Buffer, start = 0, end = data.length) {
    this.data = data
    this.at = start
    this.end = end
  }

  /** As Java reads it: up to five bytes, minimal or not, and signed. */
  varInt(): number {
    let value = 0
    for (let shift = 0; shift < 35; shift += 7) {
      if (this.at >= this.end) throw new ProtocolError('a packet ends in the middle of a number')
      const byte = this.data[this.at++] as number
      value |= (byte & 0x7f) << shift
      if (byte < 0x80) return value
    }
    throw new ProtocolError('a VarInt is longer than five bytes')
  }

  bytes(length: number): Buffer {
    if (length < 0 || this.at + length > this.end) throw new ProtocolError('a field is longer than its packet')
    this.at += length
    return this.data.subarray(this.at - length, this.at)
  }

  string(): string {
    return this.bytes(this.varInt()).toString()
  }

  rest(): Buffer {
    return this.bytes(this.end - this.at)
  }
}

export function varInt(value: number): Buffer {
  const bytes: number[] = []
  let rest = value >>> 0
  for (; rest > 0x7f; rest >>>= 7) bytes.push((rest & 0x7f) | 0x80)
  return Buffer.from([...bytes, rest])
}

export function string(text: string): Buffer {
  const bytes = Buffer.from(text)
  return Buffer.concat([varInt(bytes.length), bytes])
}
