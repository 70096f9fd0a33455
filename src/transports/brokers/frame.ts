import { asBuffer } from '../../base/bytes.ts'
import { readUtf, utfEnd, utfSize, writeUtf } from '../../message/modified-utf8.ts'

const VERSION = 1

/** One broker message: who put it there, and one bus message. */
export interface Frame {
  source: string
  data: Uint8Array
}

export function writeFrame(source: string, data: Uint8Array): Buffer {
  const frame = Buffer.allocUnsafe(1 + utfSize(source) + data.length)
  frame[0] = VERSION
  frame.set(data, writeUtf(frame, 1, source))
  return frame
}

export function readFrame(bytes: Uint8Array): Frame | undefined {
  const frame = asBuffer(bytes)
  const end = utfEnd(frame, 1)
  const source = frame[0] === VERSION && end <= frame.length ? readUtf(frame, 1, end) : undefined
  return typeof source === 'string' ? { source, data: frame.subarray(end) } : undefined
}
