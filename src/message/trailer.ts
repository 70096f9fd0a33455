import { asBuffer } from '../base/bytes.ts'
import { type Message, writeMessage } from './message.ts'
import { utfEnd } from './modified-utf8.ts'

/** What a tracked sender puts after the payload, where StoneLib does not look. */
export interface Trailer {
  /** 16 hex digits, new at each `register()`. It tells a restart from the same run. */
  run: string
  /** From 1 for each run. A heartbeat or goodbye repeats the last one given out. */
  sequence: number
}

export const TRAILER_BYTES = 16
/** Of those, the ones before the number. */
const RUN_BYTES = 10

const MAGIC = 0xcb
const VERSION = 1

/** Encodes a message of `at` bytes, and its trailer. */
export function withTrailer(message: Message, at: number, { run, sequence }: Trailer): Buffer {
  const data = writeMessage(message, at + TRAILER_BYTES)
  data[at] = MAGIC
  data[at + 1] = VERSION
  data.write(run, at + 2, 'hex')
  data.writeUIntBE(sequence, at + RUN_BYTES, 6)
  return data
}

/** The trailer of a well-formed message. Other trailing bytes, and other versions, count as none. */
export function readTrailer(bytes: Uint8Array): Trailer | undefined {
  const at = utfEnd(bytes, utfEnd(bytes, utfEnd(bytes, 0)))
  if (at + TRAILER_BYTES > bytes.length || bytes[at] !== MAGIC || bytes[at + 1] !== VERSION) return undefined
  const data = asBuffer(bytes)
  return { run: data.toString('hex', at + 2, at + RUN_BYTES), sequence: data.readUIntBE(at + RUN_BYTES, 6) }
}
