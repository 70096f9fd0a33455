import { ProtocolError } from '../protocol/fields.ts'
import { MAX_FRAME_BYTES } from '../protocol/frames.ts'

/** All that an idle connection holds. */
const SMALL = 2048
const LARGE = 256 * 1024
/** The longest frame, with its length, and room to read a little more. */
const LARGEST = MAX_FRAME_BYTES + 3 + LARGE
const MIN_SPACE = 512
const MAX_SPARES = 16

const spares: Buffer[] = []

function sizeClass(size: number): number {
  return size <= SMALL ? SMALL : size <= LARGE ? LARGE : LARGEST
}

/**
 * The memory that one socket reads into. Frames are forwarded straight from it, and what is left of an unfinished
 * one moves to the front for the next read to complete. It borrows a large buffer only while data arrives in bulk.
 */
export class ReadBuffer {
  data: Buffer = Buffer.allocUnsafeSlow(SMALL)
  /** The bytes not dealt with yet are `data[start..end)`. */
  start = 0
  end = 0
  /** A socket is still writing from `data`, so it must not be used again. */
  lent = false
  #small: Buffer | undefined = this.data

  /** Where the next read goes. */
  get space(): Buffer {
    return this.end === 0 ? this.data : this.data.subarray(this.end)
  }

  get unread(): number {
    return this.end - this.start
  }

  /** For a socket that reads into other memory. */
  append(chunk: Buffer): void {
    if (this.end + chunk.length > this.data.length) this.#resize(this.unread + chunk.length)
    this.end += chunk.copy(this.data, this.end)
  }

  /** Moves the unread bytes to the front. This changes `space`, so a socket must not be holding that. */
  compact(expectBulk: boolean): void {
    this.#resize(Math.max(this.unread + MIN_SPACE, expectBulk && this.end >= SMALL ? LARGE : 0))
  }

  #resize(size: number): void {
    const { data, start, end, lent } = this
    if (lent && data === this.#small) this.#small = undefined
    const next = !lent && size <= data.length && sizeClass(size) === sizeClass(data.length) ? data : this.#take(size)
    if (end > start && (next !== data || start > 0)) data.copy(next, 0, start, end)
    if (next !== data && !lent && data.length === LARGE && spares.length < MAX_SPARES) spares.push(data)
    this.data = next
    this.start = 0
    this.end = end - start
    this.lent = false
  }

  #take(size: number): Buffer {
    if (size > LARGEST) throw new ProtocolError('too much was sent before the other side was ready for it')
    if (size > LARGE) return Buffer.allocUnsafeSlow(Math.min(LARGEST, size * 2))
    if (size > SMALL) return spares.pop() ?? Buffer.allocUnsafeSlow(LARGE)
    this.#small ??= Buffer.allocUnsafeSlow(SMALL)
    return this.#small
  }
}
