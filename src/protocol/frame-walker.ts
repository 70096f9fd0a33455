import { ProtocolError } from './fields.ts'
import { MAX_FRAME_BYTES } from './frames.ts'
import { Packet } from './packet.ts'

/** `wait` leaves the frame unread, to be judged again by a later walk. */
export type Verdict = 'pass' | 'drop' | 'wait'

/** How far a read got. The bytes after those `used` must be offered again. */
export interface Progress {
  used: number
  /** Go on once this many bytes are unread, once the other direction has moved, or once other connections have had a turn. */
  next: number | 'other-direction' | 'next-turn'
}

/** Takes whole frames, which it may keep. */
export type Write = (frames: Buffer) => void

/** One walk's share of the thread. Verdicts are timed; a look at a packet's id is too cheap for that. */
const TURN_MS = 1
const PEEK_MS = 0.002

/**
 * Walks the whole frames of one direction. It writes each unbroken run of them in one piece, and allocates nothing
 * for a small packet that is not watched. Since only whole frames leave, another can be inserted at any time.
 */
export class FrameWalker {
  compression = false
  maxFrameBytes = MAX_FRAME_BYTES
  /** By a packet's first byte: 1 if its frame needs a verdict. */
  readonly #watched = new Uint8Array(256).fill(1)
  readonly #judge: (packet: Packet) => Verdict
  readonly #write: Write
  /** Frames inserted during a verdict, which go ahead of the frame being judged. */
  #inserted: Buffer[] | undefined

  constructor(judge: (packet: Packet) => Verdict, write: Write) {
    this.#judge = judge
    this.#write = write
  }

  /** A first byte of 0x80 or more is always watched: it starts a longer VarInt, which may still be a small id. */
  watch(ids: number[] | 'all'): void {
    this.#watched.fill(Number(ids === 'all'), 0, 0x80)
    if (ids !== 'all') for (const id of ids) this.#watched[id] = 1
  }

  insert(frame: Buffer): void {
    if (this.#inserted) this.#inserted.push(frame)
    else this.#write(frame)
  }

  walk(data: Buffer): Progress {
    const end = data.length
    let run = 0
    let at = 0
    let work = 0
    try {
      for (;;) {
        at = skipUnwatched(data, at, this.#watched, this.compression)
        let body = at
        let length = 0
        for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
          if (shift === 21) throw new ProtocolError("a frame's length takes more than three bytes")
          if (body === end) return { used: at, next: end - at + 1 }
          byte = data[body++] as number
          length |= (byte & 0x7f) << shift
        }
        if (length > this.maxFrameBytes) throw new ProtocolError(`a frame of ${length} bytes is too long for its state`)
        const next = body + length
        if (next > end) return { used: at, next: next - at }
        if (work > TURN_MS) return { used: at, next: 'next-turn' }
        const packet = length > 0 && new Packet(data, body, next, this.compression)
        if (packet) work += PEEK_MS
        if (packet && this.#watched[packet.id] !== 0) {
          const started = performance.now()
          const inserted: Buffer[] = []
          this.#inserted = inserted
          const verdict = this.#judge(packet)
          work += performance.now() - started
          if (verdict === 'wait') return { used: at, next: 'other-direction' }
          if (verdict === 'drop' || inserted.length > 0) {
            if (at > run) this.#write(data.subarray(run, at))
            for (const frame of inserted) this.#write(frame)
            run = verdict === 'drop' ? next : at
          }
        }
        at = next
      }
    } finally {
      // Also before a fault is reported: the frames ahead of it may hold a kick reason.
      this.#inserted = undefined
      if (at > run) this.#write(at - run === end ? data : data.subarray(run, at))
    }
  }
}

/** Most packets are under 128 bytes, uncompressed and of no interest. Returns the first frame that is not. */
function skipUnwatched(data: Buffer, start: number, watched: Uint8Array, compression: boolean): number {
  const idOffset = compression ? 2 : 1
  const end = data.length
  let at = start
  while (at < end) {
    const length = data[at] as number
    if (length >= 0x80 || length < idOffset || at + length >= end) break
    if ((compression && data[at + 1] !== 0) || watched[data[at + idOffset] as number] !== 0) break
    at += length + 1
  }
  return at
}
