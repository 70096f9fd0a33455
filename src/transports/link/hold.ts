import { Buffer } from 'node:buffer'
import { Queue } from '../../base/queue.ts'
import { encodedSize, Message, writeMessageAt } from '../../message/message.ts'
import { CANCEL, LOST, REPLY, WRITING } from '../../message/reserved.ts'
import { RESUME_MS } from '../../protocol/link/control.ts'
import { BATCH_BYTES, BatchReader, writeChannel } from '../../protocol/link/frames.ts'

export const MAX_HELD_BYTES = 16 * 1024 * 1024
/** The most that is written and not confirmed. Messages that wait here can still be withdrawn, and survive a relay's death. */
const WINDOW_BYTES = 1024 * 1024
/** Between two notices of loss on one link, so that a full hold does not cause a gap for each refused message. */
const NOTICE_PAUSE_MS = 1000

interface Batch {
  /** A frame, or a function that makes a message at the time of writing. It makes none for a withdrawn request. */
  content: Buffer | ((now: number) => Message | undefined)
  bytes: number
  count: number
  /** How many of the batch's messages are a gap if they are lost. */
  owed: number
  /** When the batch's last message was published. For a notice of loss, when the last lost message was published. */
  at: number
  isNotice?: true
}

/** The sending half of a link: each message, from `publish` until the relay confirms it. It has no socket or clock. */
export class Hold {
  readonly #channel: string
  readonly #serverId: string
  #open: { messages: Message[]; bytes: number; owed: number } = { messages: [], bytes: 0, owed: 0 }
  #waiting = new Queue<Batch>()
  #written = new Queue<Batch>()
  #bytes = 0
  #writtenBytes = 0
  #confirmed = 0
  /** When the newest lost message was published, until the relay is told of it. */
  #lostAt: number | undefined
  #noticeDueAt = -Infinity

  constructor(channel: string, serverId: string) {
    this.#channel = channel
    this.#serverId = serverId
  }

  get isEmpty(): boolean {
    return this.#bytes === 0 && this.#lostAt === undefined
  }

  /** How many of the held messages would be a gap if they were lost. */
  get owed(): number {
    const batches = [...this.#written.toArray(), ...this.#waiting.toArray()]
    return batches.reduce((sum, { owed }) => sum + owed, this.#open.owed)
  }

  hasRoom(size: number): boolean {
    return this.#bytes + size <= MAX_HELD_BYTES
  }

  /** For a message that was not taken, and whose receivers are owed a gap. */
  lose(now: number): void {
    this.#lostAt = now
  }

  /** True once the batch that the message joined is full, and should be sealed. */
  add(message: Message, size: number): boolean {
    const open = this.#open
    const { type } = message
    open.messages.push(message)
    open.bytes += 2 + size
    this.#bytes += 2 + size
    if (type !== REPLY && type !== CANCEL && type !== WRITING) open.owed++
    return open.bytes >= BATCH_BYTES
  }

  addTimed(content: (now: number) => Message | undefined, size: number, now: number): void {
    this.seal(now)
    this.#bytes += size
    this.#waiting.push({ content, bytes: size, count: 1, owed: 0, at: now })
  }

  /** Ends the batch that is being gathered. */
  seal(now: number): void {
    const { messages, bytes, owed } = this.#open
    if (messages.length === 0) return
    this.#open = { messages: [], bytes: 0, owed: 0 }
    this.#waiting.push({ content: this.#frame(messages, bytes), bytes, count: messages.length, owed, at: now })
  }

  /** The next frame to write, unless too much is waiting to be confirmed. */
  next(now: number): Buffer | undefined {
    while (this.#writtenBytes < WINDOW_BYTES) {
      const batch = this.#takeNotice(now) ?? this.#waiting.shift()
      if (!batch) break
      const content = typeof batch.content === 'function' ? batch.content(now) : batch.content
      if (content) {
        this.#written.push(batch)
        this.#writtenBytes += batch.bytes
        return content instanceof Message ? this.#frame([content], 2 + encodedSize(content)) : content
      }
      this.#bytes -= batch.bytes
    }
    return undefined
  }

  /** The relay has had `total` messages in all. True if that is more than it had confirmed. */
  confirm(total: number): boolean {
    const isNews = total > this.#confirmed
    for (let batch = this.#written.at(0); batch && total > this.#confirmed; batch = this.#written.at(0)) {
      const count = Math.min(batch.count, total - this.#confirmed)
      const before = batch.bytes
      if (count === batch.count) this.#written.shift()
      else this.#cut(batch, count)
      const freed = this.#written.at(0) === batch ? before - batch.bytes : before
      this.#confirmed += count
      this.#bytes -= freed
      this.#writtenBytes -= freed
    }
    return isNews
  }

  /** On a new link to a relay that knows this member: the messages that the relay has not had are written again. */
  resume(confirmed: number): void {
    this.#noticeDueAt = -Infinity
    this.confirm(confirmed)
    for (const batch of this.#waiting.toArray()) this.#written.push(batch)
    this.#waiting = this.#written
    this.#written = new Queue()
    this.#writtenBytes = 0
  }

  /**
   * On a link to a relay that does not know this member. Messages that were written to an earlier relay may have been
   * delivered, so they are dropped instead of written twice. Returns their number.
   */
  restart(): number {
    this.#noticeDueAt = -Infinity
    this.#confirmed = 0
    this.#writtenBytes = 0
    return this.#drop(this.#written, () => true)
  }

  /** Drops what has waited too long to be written, and returns how many messages that was. */
  expire(now: number): number {
    return this.#drop(this.#waiting, ({ at }) => now - at > RESUME_MS)
  }

  #drop(batches: Queue<Batch>, isDue: (batch: Batch) => boolean): number {
    let lost = 0
    for (let batch = batches.at(0); batch && isDue(batch); batch = batches.at(0)) {
      batches.shift()
      this.#bytes -= batch.bytes
      lost += batch.owed
      if (batch.owed > 0 || batch.isNotice) this.#lostAt = Math.max(this.#lostAt ?? -Infinity, batch.at)
    }
    return lost
  }

  #takeNotice(now: number): Batch | undefined {
    const at = this.#lostAt
    if (at === undefined || now < this.#noticeDueAt) return undefined
    this.#lostAt = undefined
    this.#noticeDueAt = now + NOTICE_PAUSE_MS
    this.#bytes++
    const content = (time: number): Message => new Message(LOST, this.#serverId, String(Math.floor(time - at)))
    return { content, bytes: 1, count: 1, owed: 0, at, isNotice: true }
  }

  /** Takes the first messages off a batch. */
  #cut(batch: Batch, count: number): void {
    const reader = new BatchReader(batch.content as Buffer)
    const head = reader.frame.subarray(0, reader.end)
    while (reader.count < count) reader.next()
    batch.content = Buffer.concat([head, reader.frame.subarray(reader.end)])
    batch.bytes = batch.content.length - head.length
    batch.count -= count
    batch.owed = Math.min(batch.owed, batch.count)
  }

  #frame(messages: Message[], bytes: number): Buffer {
    const frame = Buffer.allocUnsafe(1 + this.#channel.length + bytes)
    let at = writeChannel(frame, 0, this.#channel)
    for (const message of messages) {
      const end = writeMessageAt(frame, at + 2, message)
      frame.writeUInt16BE(end - at - 2, at)
      at = end
    }
    return frame
  }
}
