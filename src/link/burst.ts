// A busy sender's messages mostly differ only in payload and number. Those are admitted and routed as one.
import { MAX_MESSAGE_BYTES } from '../message/message.ts'
import { isAscii, utfEnd } from '../message/modified-utf8.ts'
import { RUN_BYTES } from '../message/trailer.ts'
import type { Burst } from '../relay/envelope.ts'
import type { BatchReader } from './batch.ts'

/** With one more message, and behind a nearly full batch, a burst still fits a frame. */
const BURST_BYTES = 32 * 1024

/**
 * Moves `batch` on from a well-formed message, over those that have its type, origin and run, and an ASCII payload.
 * `mayJoin` is asked about each. Undefined if none joined.
 */
export function readBurst(batch: BatchReader, mayJoin: (bytes: number) => boolean): Burst | undefined {
  const { frame, start: first, count } = batch
  const headerBytes = utfEnd(frame, utfEnd(frame, first)) - first
  const firstTail = utfEnd(frame, first + headerBytes)
  const tailBytes = batch.end - firstTail
  const joins = (start: number, end: number): boolean => {
    const tail = end - tailBytes
    return (
      start - first < BURST_BYTES &&
      end - start <= MAX_MESSAGE_BYTES &&
      utfEnd(frame, start + headerBytes) === tail &&
      repeats(frame, first, start, headerBytes) &&
      repeats(frame, firstTail, tail, Math.min(tailBytes, RUN_BYTES)) &&
      isAscii(frame, start + headerBytes + 2, tail) &&
      mayJoin(end - start)
    )
  }
  while (batch.next(joins));
  if (batch.count === count) return undefined
  return { count: batch.count - count + 1, framed: frame.subarray(first - 2, batch.end) }
}

function repeats(frame: Buffer, from: number, at: number, length: number): boolean {
  for (let i = 0; i < length; i++) if (frame[from + i] !== frame[at + i]) return false
  return true
}
