import { asBuffer } from '../base/bytes.ts'
import { deferred } from '../base/timing.ts'
import { type Caller, MemberConnection } from '../edges/link/member-connection.ts'
import { Message } from '../message/message.ts'
import { BatchReader, encodeBatch, WEBSOCKET } from '../protocol/link/frames.ts'
import type { LinkSocket, SocketEvents } from '../transports/link/link-socket.ts'
import type { Medium } from './medium.ts'

/** A receiver learns of a loss this much later, as it does through players. */
const NOTICE_MS = 3000

/** Calls `take` with the payload of each of a stream's WebSocket frames. */
export function unframe(bytes: Buffer, take: (payload: Buffer, binary: boolean) => void): void {
  for (let at = 0; at < bytes.length; ) {
    const short = bytes[at + 1] as number
    const [header, length] = short === WEBSOCKET.length16 ? [4, bytes.readUInt16BE(at + 2)] : [2, short]
    take(bytes.subarray(at + header, at + header + length), bytes[at] === WEBSOCKET.binary)
    at += header + length
  }
}

/** In place of one WebSocket, between the real client and the relay's real end of a link. */
export class MemoryLink implements LinkSocket {
  readonly #medium: Medium
  readonly #node: string
  readonly #events: SocketEvents
  readonly #connection: MemberConnection
  readonly #opened = deferred()
  #state: 'dialled' | 'open' | 'ended' = 'dialled'
  #notice: NodeJS.Timeout | undefined

  constructor(medium: Medium, caller: Caller, events: SocketEvents) {
    const line = {
      full: false,
      write: (slices: Buffer[]) =>
        unframe(Buffer.concat(slices), (frame, binary) => (binary ? this.#deliver(frame) : this.#tell(frame))),
      send: (control: Buffer | string) => this.#tell(Buffer.from(control)),
      expectPings(): void {},
      end: () => this.cut(),
    }
    this.#medium = medium
    this.#node = caller.member.group
    this.#events = events
    this.#connection = new MemberConnection(line, caller, { relay: medium.relay, subscribed() {}, closed() {} })
  }

  get opened(): Promise<void> {
    return this.#opened.promise
  }

  get writable(): boolean {
    return this.#state === 'open'
  }

  accept(): void {
    this.#state = 'open'
    this.#opened.resolve()
    this.#connection.grant()
  }

  cut(): void {
    if (this.#state === 'open') this.#events.lost(new Error('the service was disconnected'))
  }

  heard(): boolean {
    return true
  }

  send(frame: Buffer | string): void {
    this.#soon(() => {
      if (typeof frame === 'string') this.#connection.onControl(withoutPlace(frame))
      else for (const batch = new BatchReader(frame); batch.next(); ) this.#connection.onMessage(batch)
    })
  }

  ping(): Promise<void> {
    return new Promise((resolve) => this.#soon(() => this.#connection.onPing(() => this.#soon(resolve))))
  }

  destroy(): void {
    this.#state = 'ended'
    clearTimeout(this.#notice)
    this.#connection.onClosed({ kind: 'closed', reason: 'its connection closed' })
  }

  #soon(callback: () => void): void {
    this.#medium.soon(() => this.#state === 'open' && callback())
  }

  #tell(control: Buffer): void {
    this.#soon(() => this.#events.frame(control, false))
  }

  /** Each message meets the network's faults by itself. A link never has one twice. */
  #deliver(frame: Buffer): void {
    for (const batch = new BatchReader(frame); batch.next(); ) {
      const { channel, message } = batch
      const origin = Message.decode(asBuffer(message))?.origin ?? ''
      const arrives = this.#medium.carry(origin, this.#node, 1, () =>
        this.#events.frame(encodeBatch(channel, [message]), true),
      )
      if (arrives || !this.#medium.showsLosses(origin)) continue
      this.#notice ??= setTimeout(() => {
        this.#notice = undefined
        this.#tell(Buffer.from(JSON.stringify({ op: 'gap', channel, reason: 'missed', origin })))
      }, NOTICE_MS).unref()
    }
  }
}

/** A service that reconnects gets a gap, which is the harder case for a handler, in place of what it missed. */
function withoutPlace(control: string): Buffer {
  const { resume, ...rest } = JSON.parse(control)
  return Buffer.from(JSON.stringify({ ...rest, resume: resume && { epoch: resume.epoch } }))
}
