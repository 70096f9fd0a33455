// A relay's gap on a pipe. A link is told in a frame instead.
import { Message } from '../../message/message.ts'
import { utfEnd } from '../../message/modified-utf8.ts'
import { GAP, RELAY_ORIGIN } from '../../message/reserved.ts'

/** In place of a trailer, whose second byte is 1. A member that does not know these bytes re-reads once more. */
const DOUBTED = Buffer.from([0xcb, 2])

/** `doubted` says that caches have re-read already, after a `craftbus:doubt`. */
export function relayGap(type?: string, doubted = false): Uint8Array {
  const data = new Message(GAP, RELAY_ORIGIN, type).encode()
  return doubted ? Buffer.concat([data, DOUBTED]) : data
}

export function isDoubted(gap: Uint8Array): boolean {
  return DOUBTED.equals(gap.subarray(utfEnd(gap, utfEnd(gap, utfEnd(gap, 0)))))
}
