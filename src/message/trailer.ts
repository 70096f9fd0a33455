import { asBuffer } from '../base/bytes.ts'
import { type Message, writeMessage } from './message.ts'
import { utfEnd } from './modified-utf8.ts'

/** What a tracked bus puts after the payload, where StoneLib does not look. */
export interface Trailer {
  /** 16 hex digits, new at each `register()`. It tells a restart from the same run. */
  instance: string
  /** From 1 for each instance. A heartbeat or goodbye repeats the last one given out. */
  sequence: number
}

/** Kept free in a tracked message, so that a later trailer can grow without refusing more messages. */
export const TRAILER_RESERVE = 64
const TRAILER_BYTES = 16
/** Of those, the ones before the number. */
export const RUN_BYTES = 10

const MAGIC = 0xcb
const VERSION = 1

/** Encodes a message of `at` bytes, and its trailer. */
export function withTrailer(message: Message, at: number, { instance, sequence }: Trailer): Buffer {
  const data = writeMessage(message, at + TRAILER_BYTES)
  data[at] = MAGIC
  data[at + 1] = VERSION
  data.write(instance, at + 2, 'hex')
  data.writeUIntBE(sequence, at + RUN_BYTES, 6)
  return data
}

/** The trailer of a well-formed message. Other trailing bytes, and other versions, count as none. */
export function readTrailer(bytes: Uint8Array, start = 0, end = bytes.length): Trailer | undefined {
  const at = utfEnd(bytes, utfEnd(bytes, utfEnd(bytes, start)))
  if (at + TRAILER_BYTES > end || bytes[at] !== MAGIC || bytes[at + 1] !== VERSION) return undefined
  const data = asBuffer(bytes)
  return { instance: data.toString('hex', at + 2, at + RUN_BYTES), sequence: data.readUIntBE(at + RUN_BYTES, 6) }
}
