// The global is a getter, which costs a call at each use.
import { Buffer } from 'node:buffer'
import { asBuffer } from '../base/bytes.ts'
import { CraftbusError } from '../base/errors.ts'
import { readUtf, utfEnd, utfSize, writeUtf } from './modified-utf8.ts'

export const MAX_MESSAGE_BYTES = 30_000

// biome-ignore lint/suspicious/noControlCharactersInRegex: Java counts U+001C to U+001F as white space
const NOT_JAVA_SPACE = /[^\t-\r\x1c-\x20\u1680\u2000-\u2006\u2008-\u200a\u2028\u2029\u205f\u3000]/

/** Java's `String.isBlank`. Unlike `trim`, it leaves out the no-break spaces and U+FEFF. */
export function isBlank(text: string): boolean {
  const first = text.charCodeAt(0)
  return !(first > 0x20 && first < 0x1680) && !NOT_JAVA_SPACE.test(text)
}

/** One message, in StoneLib's format. It says that something changed; the database says what. */
export class Message {
  readonly type: string
  /** The sender's server id. */
  readonly origin: string
  readonly payload: string

  constructor(type: string, origin: string, payload?: string | null) {
    this.type = requireString('type', type)
    this.origin = requireString('origin', origin)
    this.payload = requireString('payload', payload ?? '')
    if (isBlank(type)) throw new CraftbusError('INVALID_MESSAGE', 'Message type must not be blank')
  }

  /** StoneLib's exact bytes. Throws `MESSAGE_TOO_LARGE` over 30,000. */
  encode(): Uint8Array {
    const size = encodedSize(this)
    if (size > MAX_MESSAGE_BYTES) throw new CraftbusError('MESSAGE_TOO_LARGE', tooLarge(size))
    return writeMessage(this, size)
  }

  /** Null for anything malformed, empty or oversized. Bytes after the payload are ignored. Never throws. */
  static decode(bytes: Uint8Array | null | undefined): Message | null {
    const data = ArrayBuffer.isView(bytes) && asBuffer(bytes)
    if (!data || data.length > MAX_MESSAGE_BYTES) return null
    const typeEnd = utfEnd(data, 0)
    const originEnd = utfEnd(data, typeEnd)
    const payloadEnd = utfEnd(data, originEnd)
    if (payloadEnd > data.length) return null
    const type = readUtf(data, 0, typeEnd)
    const origin = readUtf(data, typeEnd, originEnd)
    const payload = readUtf(data, originEnd, payloadEnd)
    if (typeof type !== 'string' || typeof origin !== 'string' || typeof payload !== 'string') return null
    return isBlank(type) ? null : new Message(type, origin, payload)
  }
}

export function encodedSize({ type, origin, payload }: Message): number {
  return utfSize(type) + utfSize(origin) + utfSize(payload)
}

/** Writes the message at the start of `size` new bytes. The caller fills any that are left. */
export function writeMessage(message: Message, size: number): Buffer {
  const data = Buffer.allocUnsafe(size)
  writeMessageAt(data, 0, message)
  return data
}

/** Returns the offset after it. */
export function writeMessageAt(data: Uint8Array, at: number, { type, origin, payload }: Message): number {
  return writeUtf(data, writeUtf(data, writeUtf(data, at, type), origin), payload)
}

export function tooLarge(size: number): string {
  return `The message is too large: ${size} bytes, over the limit of ${MAX_MESSAGE_BYTES}. Save the data and publish its key`
}

function requireString(field: string, value: unknown): string {
  if (typeof value === 'string') return value
  const problem =
    value === undefined || value === null ? 'is required' : `must be a string, not of type ${typeof value}`
  throw new CraftbusError('INVALID_MESSAGE', `Message ${field} ${problem}`)
}
