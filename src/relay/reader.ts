import { Message } from '../message/message.ts'
import { EVERYONE, GAP, RELAY_ORIGIN } from '../message/reserved.ts'
import type { ToMember } from '../protocol/link/control.ts'
import { encodeBatch, OFFSET_BYTES, WEBSOCKET } from '../protocol/link/frames.ts'
import { holdsAll } from './resume.ts'
import type { LinkSession } from './session.ts'
import type { Entry, Request, Stream } from './stream.ts'

/** The most that is written at once. A slow link holds no more than this outside the stream. */
const WRITE_BYTES = 256 * 1024

/** A link, as a reader sees it. */
export interface Wire {
  /** The link calls `pump` when this turns false again. */
  readonly full: boolean
  /** Writes whole WebSocket frames. */
  write(slices: Buffer[]): void
  /** Sends one batch, which is yet to be framed. */
  send(batch: Buffer): void
  tell(control: ToMember): void
  delivered(messages: number): void
  /** Ends the link. `fault` says that the member is to blame. */
  end(reason: string, kind: 'fault' | 'routine'): void
}

/** Writes a stream to one link, from that link's own offset. */
export class Reader {
  readonly session: LinkSession
  readonly wire: Wire
  readonly #channel: string
  readonly #stream: Stream
  /** A plain link is sent messages alone, with no offsets. */
  readonly #kind: 'resuming' | 'plain'
  #offset: number
  /** What the member was last told, by a frame of any kind. */
  #told: { offset: number; confirmed: number }
  readonly #waiting: { offset: number; then(): void }[] = []

  constructor(channel: string, stream: Stream, session: LinkSession, wire: Wire, offset: number) {
    this.session = session
    this.wire = wire
    this.#channel = channel
    this.#stream = stream
    this.#kind = session.place.epochs.length > 0 ? 'resuming' : 'plain'
    this.#offset = offset
    this.#told = { offset, confirmed: session.place.received }
  }

  get owesConfirmation(): boolean {
    return this.session.place.received !== this.#told.confirmed
  }

  /** Writes what is new, as far as the link takes it. */
  pump(now: number): void {
    const stream = this.#stream
    if (!holdsAll(stream, this.session.place, this.#offset, this.session.traits.publishOnly)) {
      this.wire.end('it reads too slowly, and fell behind all that the relay holds', 'fault')
      return
    }
    // A write that the kernel takes whole is followed by no drain.
    while (this.#offset < stream.head && !this.wire.full) this.#write(now)
    while (this.#waiting[0] && this.#waiting[0].offset <= this.#offset) this.#waiting.shift()?.then()
  }

  /** Calls back once all that the stream holds now has been written. */
  whenRead(now: number, then: () => void): void {
    this.#stream.seal()
    this.#waiting.push({ offset: this.#stream.head, then })
    this.pump(now)
  }

  /** The link has unsubscribed, so nothing is left to wait for. */
  release(): void {
    for (const { then } of this.#waiting.splice(0)) then()
  }

  /** Tells the member how many of its messages have come, and the offset past entries that were for others. */
  confirm(): void {
    const [offset, confirmed] = [this.#offset, this.session.place.received]
    if (this.#kind === 'plain' || (offset === this.#told.offset && confirmed === this.#told.confirmed)) return
    this.#told = { offset, confirmed }
    this.wire.tell({ op: 'confirmed', channel: this.#channel, confirmed, offset })
  }

  #write(now: number): void {
    const slices: Buffer[] = []
    let first: Entry | undefined
    let end = 0
    let bytes = 0
    let messages = 0
    const finished = this.#stream.read(this.#offset, this.session.name, (entry) => {
      if (bytes >= WRITE_BYTES) return false
      this.#offset = entry.offset
      if (!this.#wants(entry, now)) return true
      this.#told.offset = entry.offset
      bytes += entry.end - entry.start
      messages += entry.count
      if (this.#kind === 'plain') this.#sendPlain(entry)
      else {
        if (first && (first.chunk !== entry.chunk || end !== entry.start)) {
          slices.push(first.chunk.subarray(first.start, end))
          first = undefined
        }
        first ??= entry
        end = entry.end
      }
      return true
    })
    if (finished) this.#offset = this.#stream.head
    if (first) this.wire.write([...slices, first.chunk.subarray(first.start, end)])
    if (messages > 0) this.wire.delivered(messages)
  }

  #wants({ audience, offset }: Entry, now: number): boolean {
    const { key, traits, place } = this.session
    const { from, viaBroker, news, request, gap } = audience
    if (from === key || (viaBroker && offset <= place.skipsBrokerUpTo)) return false
    if (traits.publishOnly) return audience.isReply === true
    if (request) return offset > place.skipsRequestsUpTo && now < request.until && this.#claims(request)
    if (gap) return gap.lostAt >= place.rereadAt
    return !news || (this.#kind === 'resuming' && (news !== 'members' || traits.track))
  }

  /** A request that was routed before any worker of this name was back goes to the first worker that reads it. */
  #claims({ workers, to }: Request): boolean {
    const { name, key, traits } = this.session
    if (!workers.has(name) && (traits.shared || to !== EVERYONE)) workers.set(name, key)
    return (workers.get(name) ?? key) === key
  }

  #sendPlain({ audience: { gap }, chunk, start, end }: Entry): void {
    if (gap) {
      this.wire.send(encodeBatch(this.#channel, [new Message(GAP, RELAY_ORIGIN, gap.type).encode()]))
      return
    }
    const header = chunk[start + 1] === WEBSOCKET.length16 ? 4 : 2
    this.wire.send(chunk.subarray(start + header + OFFSET_BYTES, end))
  }
}
