import { Buffer } from 'node:buffer'
import { Queue } from '../base/queue.ts'
import type { News } from '../protocol/link/control.ts'
import {
  BATCH_BYTES,
  OFFSET_BYTES,
  websocketHeaderBytes,
  writeChannel,
  writeMessages,
  writeOffset,
  writeWebsocketHeader,
} from '../protocol/link/frames.ts'

/** What an entry costs besides its frame. */
const ENTRY_BYTES = 200
/** A chunk is an eighth of what the stream holds, within these bounds, so a quiet one holds little. */
const CHUNK_BYTES = { min: 4096, max: 256 * 1024 }

/** A request, for as long as it may be delivered. */
export interface Request {
  readonly id: string
  readonly asker: string
  readonly to: string
  readonly type: string
  until: number
  /** By name, the key of the one session that is to have it. A run's id stands for one that is not here. */
  readonly workers: Map<string, string>
}

/** Who is to read an entry. */
export interface Audience {
  /** The key of the session that sent it, which is not given it back. */
  readonly from?: string | undefined
  readonly viaBroker?: boolean
  /** The only name that reads it. */
  readonly to?: string | undefined
  readonly isReply?: boolean
  readonly request?: Request | undefined
  readonly news?: News
  /** On a gap: a member that re-read after this time has no need of it. */
  readonly lostAt?: number | undefined
}

export interface Entry {
  readonly offset: number
  readonly at: number
  readonly audience: Audience
  /** Of messages. */
  readonly count: number
  /** One whole WebSocket frame lies in `chunk` between these. Entries in a row are side by side. */
  readonly chunk: Buffer
  readonly start: number
  readonly end: number
  /** The cost of all entries up to this one. */
  readonly total: number
}

export interface SavedStream {
  startedAt: number
  head: number
  droppedUpTo: number
  entries: (Pick<Entry, 'offset' | 'at' | 'audience' | 'count'> & { frame: Uint8Array })[]
}

/** One channel's last minute. Each message is framed once, and each link is an offset in it. It has no clock. */
export class Stream {
  /** The offset of the newest entry. */
  head = 0
  /** Of the entries for everyone, the newest that is no longer held. */
  droppedUpTo = 0
  readonly startedAt: number
  readonly #channel: string
  readonly #all = new Queue<Entry>()
  readonly #forEveryone = new Queue<Entry>()
  /** Apart, so that an addressed message costs the others nothing. */
  readonly #byName = new Map<string, Queue<Entry>>()
  #open: { audience: Audience; messages: Uint8Array[]; bytes: number; at: number } | undefined
  #chunk = Buffer.alloc(0)
  #used = 0
  #total = 0
  #droppedTotal = 0

  constructor(channel: string, now: number, saved?: SavedStream) {
    this.#channel = channel
    this.startedAt = saved?.startedAt ?? now
    if (!saved) return
    for (const { offset, at, audience, count, frame } of saved.entries) {
      this.head = offset - 1
      const start = this.#reserve(frame.length)
      this.#chunk.set(frame, start)
      this.#file(start, audience, count, at)
    }
    this.head = saved.head
    this.droppedUpTo = saved.droppedUpTo
  }

  get bytes(): number {
    return this.#total - this.#droppedTotal
  }

  get oldestAt(): number {
    return this.#all.at(0)?.at ?? Infinity
  }

  /** Messages in a row with the same `audience` object become one entry. Their bytes must not change until `seal`. */
  add(data: Uint8Array, audience: Audience, clock: () => number): void {
    if (this.#open?.audience !== audience) this.seal()
    this.#open ??= { audience, messages: [], bytes: 0, at: clock() }
    this.#open.messages.push(data)
    this.#open.bytes += 2 + data.length
    if (this.#open.bytes >= BATCH_BYTES) this.seal()
  }

  tell(news: News, now: number, lostAt?: number): void {
    this.seal()
    const text = JSON.stringify({ ...news, channel: this.#channel, offset: this.head + 1 })
    const length = Buffer.byteLength(text)
    const start = this.#reserve(websocketHeaderBytes(length) + length)
    this.#chunk.write(text, writeWebsocketHeader(this.#chunk, start, 'text', length))
    this.#file(start, { news, lostAt }, 0, now)
  }

  /** Makes an entry of the messages that are being gathered. */
  seal(): void {
    if (!this.#open) return
    const { audience, messages, bytes, at } = this.#open
    this.#open = undefined
    const length = OFFSET_BYTES + 1 + this.#channel.length + bytes
    const start = this.#reserve(websocketHeaderBytes(length) + length)
    const chunk = this.#chunk
    const batch = writeOffset(chunk, writeWebsocketHeader(chunk, start, 'binary', length), this.head + 1)
    writeMessages(chunk, writeChannel(chunk, batch, this.#channel), messages)
    this.#file(start, audience, messages.length, at)
  }

  /** Gives `take` each entry after `offset` that is for everyone or for this name. False if it declined one. */
  read(offset: number, name: string, take: (entry: Entry) => boolean): boolean {
    const isNew = (entry: Entry): boolean => entry.offset > offset
    const [shared, own] = [this.#forEveryone, this.#byName.get(name)]
    let inShared = shared.search(isNew)
    let inOwn = own?.search(isNew) ?? 0
    for (;;) {
      const nextShared = shared.at(inShared)
      const nextOwn = own?.at(inOwn)
      const entry = nextOwn && (!nextShared || nextOwn.offset < nextShared.offset) ? nextOwn : nextShared
      if (!entry) return true
      if (!take(entry)) return false
      if (entry === nextShared) inShared++
      else inOwn++
    }
  }

  /** The offset from which to read what came after `time`, or the last `bytes` of that. */
  offsetAfter(time: number, bytes: number): number {
    const first = this.#all.at(this.#all.search(({ at, total }) => at > time && this.#total - total < bytes))
    return first ? first.offset - 1 : this.head
  }

  dropOldest(): Entry | undefined {
    const entry = this.#all.shift()
    if (!entry) return undefined
    const { to } = entry.audience
    const queue = to === undefined ? this.#forEveryone : (this.#byName.get(to) as Queue<Entry>)
    queue.shift()
    if (to === undefined) this.droppedUpTo = entry.offset
    else if (queue.size === 0) this.#byName.delete(to)
    this.#droppedTotal = entry.total
    if (this.#all.size === 0) [this.#chunk, this.#used] = [Buffer.alloc(0), 0]
    return entry
  }

  save(): SavedStream {
    this.seal()
    const entries = this.#all.toArray().map(({ offset, at, audience, count, chunk, start, end }) => {
      return { offset, at, audience, count, frame: chunk.subarray(start, end) }
    })
    return { startedAt: this.startedAt, head: this.head, droppedUpTo: this.droppedUpTo, entries }
  }

  /** Returns where in the chunk the frame goes. */
  #reserve(length: number): number {
    if (this.#used + length > this.#chunk.length) {
      this.#total += this.#chunk.length - this.#used
      const size = Math.max(length, CHUNK_BYTES.min, Math.min(CHUNK_BYTES.max, this.bytes >> 3))
      this.#chunk = Buffer.allocUnsafeSlow(size)
      this.#used = 0
    }
    this.#used += length
    return this.#used - length
  }

  #file(start: number, audience: Audience, count: number, at: number): void {
    const end = this.#used
    this.#total += end - start + ENTRY_BYTES
    const entry = { offset: ++this.head, at, audience, count, chunk: this.#chunk, start, end, total: this.#total }
    this.#all.push(entry)
    const { to } = audience
    if (to === undefined) return void this.#forEveryone.push(entry)
    if (!this.#byName.has(to)) this.#byName.set(to, new Queue())
    this.#byName.get(to)?.push(entry)
  }
}
