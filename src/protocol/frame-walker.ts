import { ProtocolError } from './fields.ts'
import { Packet } from './packet.ts'

/** `wait` leaves the frame unread, to be judged again by a later walk. */
export type Verdict = 'pass' | 'drop' | 'wait'

/** By a packet's first byte: 1 if its frame needs a verdict. */
export type Watched = Uint8Array

/** A first byte of 0x80 or more starts a longer VarInt, which may still be a small id. */
export function watch(ids: number[]): Watched {
  return Uint8Array.from({ length: 256 }, (_, byte) => (byte >= 0x80 || ids.includes(byte) ? 1 : 0))
}

export const WATCH_ALL: Watched = new Uint8Array(256).fill(1)

export interface Sink {
  /** These bytes are only lent: the walker's caller will reuse the memory. */
  forward(data: Buffer, start: number, end: number): void
  /** A frame of the relay's own. */
  insert(frame: Buffer): void
}

/** One walk's share of the thread. Verdicts are timed; a look at a packet's id is too cheap for that. */
const TURN_MS = 1
const PEEK_MS = 0.002

/**
 * Walks the whole frames of one direction. It forwards each unbroken run of them in one piece, and allocates nothing
 * for a small packet that is not watched. Since only whole frames leave, another can be inserted at any time.
 */
export class FrameWalker {
  watched: Watched = WATCH_ALL
  compression = false
  maxFrameBytes: number
  /** The last walk used up its share, and there may be whole frames left. */
  tired = false
  readonly #judge: (packet: Packet) => Verdict
  readonly #sink: Sink
  /** Frames inserted during a verdict, which go after the frame being judged. */
  #inserted: Buffer[] | undefined

  constructor(judge: (packet: Packet) => Verdict, sink: Sink, maxFrameBytes: number) {
    this.#judge = judge
    this.#sink = sink
    this.maxFrameBytes = maxFrameBytes
  }

  insert(frame: Buffer): void {
    if (this.#inserted) this.#inserted.push(frame)
    else this.#sink.insert(frame)
  }

  /** Returns the offset of the first byte that it has not dealt with. */
  walk(data: Buffer, start: number, end: number): number {
    let run = start
    let at = start
    let work = 0
    this.tired = false
    try {
      while (at < end) {
        at = skipUnwatched(data, at, end, this.watched, this.compression)
        let body = at
        let length = 0
        let byte = 0x80
        for (let shift = 0; byte >= 0x80 && body < end; shift += 7) {
          byte = data[body++] as number
          length |= (byte & 0x7f) << shift
          if (shift === 14 && byte >= 0x80) throw new ProtocolError("a frame's length takes more than three bytes")
        }
        if (byte >= 0x80) break
        if (length > this.maxFrameBytes) throw new ProtocolError(`a frame of ${length} bytes is too long for its state`)
        const next = body + length
        if (next > end) break
        if (length === 0) {
          at = next
          continue
        }
        this.tired = work > TURN_MS
        if (this.tired) break

        const packet = new Packet(data, body, next, this.compression)
        work += PEEK_MS
        if (this.watched[packet.id] === 0) {
          at = next
          continue
        }
        const started = performance.now()
        const inserted: Buffer[] = []
        this.#inserted = inserted
        const verdict = this.#judge(packet)
        work += performance.now() - started
        this.#inserted = undefined
        if (verdict === 'wait') break
        if (verdict === 'drop' || inserted.length > 0) {
          const stop = verdict === 'drop' ? at : next
          if (stop > run) this.#sink.forward(data, run, stop)
          for (const frame of inserted) this.#sink.insert(frame)
          run = next
        }
        at = next
      }
    } finally {
      // Also before a fault is reported: the frames ahead of it may hold a kick reason.
      this.#inserted = undefined
      if (at > run) this.#sink.forward(data, run, at)
    }
    return at
  }
}

/** Most packets are under 128 bytes, uncompressed and of no interest. Returns the first frame that is not. */
function skipUnwatched(data: Buffer, start: number, end: number, watched: Watched, compression: boolean): number {
  const idOffset = compression ? 2 : 1
  let at = start
  while (at < end) {
    const length = data[at] as number
    if (length >= 0x80 || length < idOffset || at + length >= end) break
    if ((compression && data[at + 1] !== 0) || watched[data[at + idOffset] as number] !== 0) break
    at += length + 1
  }
  return at
}
