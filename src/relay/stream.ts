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
import { type Holder, stringBytes } from './quota.ts'

/** What an entry costs besides its frame. An entry for one name may have a queue to itself. */
const ENTRY_BYTES = { forEveryone: 250, forName: 600 }
/** A chunk is an eighth of what the stream holds, within these bounds, so a quiet stream holds little. */
const CHUNK_BYTES = { min: 4096, max: 256 * 1024 }
/** Of names in one frame. That keeps the frame under 64 KiB, however the names are escaped. */
export const NAME_BYTES = 8000

/** A request, for as long as it may be delivered or answered. */
export interface Request {
  readonly id: string
  readonly asker: string
  readonly to: string
  readonly type: string
  /** Whose quota the request counts against, and for how much. */
  readonly holder: Holder
  readonly bytes: number
  until: number
  /** By name, the key of the one session that is to have the request. "" stands for none that is here. */
  readonly workers: Map<string, string>
}

/** Who is to read an entry. */
export interface Audience {
  /** The key of the sender's session, which is not given the entry back. */
  readonly from?: string | undefined
  readonly viaBroker?: boolean
  /** The only name that reads the entry. */
  readonly to?: string | undefined
  readonly isReply?: boolean
  readonly request?: Request | undefined
  readonly news?: News['op']
  /** A member that re-read after `lostAt` has no need of this gap. */
  readonly gap?: { readonly type: string | undefined; readonly lostAt: number }
}

export interface Entry {
  readonly offset: number
  readonly at: number
  readonly audience: Audience
  /** The number of messages in the entry. */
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

/** One channel's last minute. Each message is framed once, and each link is an offset in it. */
export class Stream {
  /** The offset of the newest entry. */
  head = 0
  /** Of the entries for everyone, the offset of the newest that is no longer held. */
  droppedUpTo = 0
  readonly startedAt: number
  readonly #channel: string
  readonly #clock: () => number
  readonly #all = new Queue<Entry>()
  readonly #forEveryone = new Queue<Entry>()
  /** Addressed entries are kept apart, so that they cost the other members nothing. */
  readonly #byName = new Map<string, Queue<Entry>>()
  /** The next entry, while it is gathered. At most one of these two is set. */
  #messages: { audience: Audience; list: Uint8Array[]; bytes: number; at: number } | undefined
  #members: { left: Set<string>; joined: Set<string>; bytes: number } | undefined
  #chunk = Buffer.alloc(0)
  #used = 0
  #total = 0
  #droppedTotal = 0

  constructor(channel: string, clock: () => number, saved?: SavedStream) {
    this.#channel = channel
    this.#clock = clock
    this.startedAt = saved?.startedAt ?? clock()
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
  add(data: Uint8Array, audience: Audience): void {
    if (this.#messages?.audience !== audience) this.sealAll()
    this.#messages ??= { audience, list: [], bytes: 0, at: this.#clock() }
    this.#messages.list.push(data)
    this.#messages.bytes += 2 + data.length
    if (this.#messages.bytes >= BATCH_BYTES) this.seal()
  }

  /** Joins and leaves in a row become one entry, at the next `sealAll`. */
  addMember(name: string, change: 'joined' | 'left'): void {
    this.seal()
    // A link that subscribes after a member's return must not be told of the leave before it.
    if (this.#members?.left.has(name) || (this.#members?.bytes ?? 0) > NAME_BYTES) this.sealAll()
    this.#members ??= { left: new Set(), joined: new Set(), bytes: 0 }
    this.#members.joined.delete(name)
    this.#members[change].add(name)
    this.#members.bytes += Buffer.byteLength(name) + 3
  }

  tell(news: News, lostAt = Infinity): void {
    this.sealAll()
    const text = JSON.stringify({ ...news, channel: this.#channel, offset: this.head + 1 })
    const length = Buffer.byteLength(text)
    const start = this.#reserve(websocketHeaderBytes(length) + length)
    this.#chunk.write(text, writeWebsocketHeader(this.#chunk, start, 'text', length))
    const audience = { news: news.op, ...(news.op === 'gap' && { gap: { type: news.type, lostAt } }) }
    this.#file(start, audience, 0, this.#clock())
  }

  /** Makes an entry of the messages that are being gathered. */
  seal(): void {
    if (!this.#messages) return
    const { audience, list, bytes, at } = this.#messages
    this.#messages = undefined
    const length = OFFSET_BYTES + 1 + this.#channel.length + bytes
    const start = this.#reserve(websocketHeaderBytes(length) + length)
    const chunk = this.#chunk
    const batch = writeOffset(chunk, writeWebsocketHeader(chunk, start, 'binary', length), this.head + 1)
    writeMessages(chunk, writeChannel(chunk, batch, this.#channel), list)
    this.#file(start, audience, list.length, at)
  }

  /** Does the same for joins and leaves too. */
  sealAll(): void {
    const members = this.#members
    this.#members = undefined
    if (members) this.tell({ op: 'members', left: [...members.left], joined: [...members.joined] })
    else this.seal()
  }

  /** Gives `take` each entry after `offset` that is for everyone or for this name. False if `take` declined one. */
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
    this.sealAll()
    const entries = this.#all.toArray().map(({ offset, at, audience, count, chunk, start, end }) => {
      return { offset, at, audience, count, frame: chunk.subarray(start, end) }
    })
    return { startedAt: this.startedAt, head: this.head, droppedUpTo: this.droppedUpTo, entries }
  }

  /** Returns where in the chunk a frame of this length goes. */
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
    const { to, request } = audience
    const end = this.#used
    const overhead = to === undefined ? ENTRY_BYTES.forEveryone : ENTRY_BYTES.forName + stringBytes(to)
    this.#total += end - start + overhead + (request?.bytes ?? 0)
    const entry = { offset: ++this.head, at, audience, count, chunk: this.#chunk, start, end, total: this.#total }
    this.#all.push(entry)
    if (to === undefined) return void this.#forEveryone.push(entry)
    if (!this.#byName.has(to)) this.#byName.set(to, new Queue())
    this.#byName.get(to)?.push(entry)
  }
}
