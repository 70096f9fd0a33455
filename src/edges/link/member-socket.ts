import type { Socket } from 'node:net'
import type { WebSocket } from 'ws'
import { messageUnits } from '../../base/pace.ts'
import { Queue } from '../../base/queue.ts'
import { growth } from '../../base/timing.ts'
import { BatchReader } from '../../protocol/link/frames.ts'
import { type Caller, type Ending, type Line, type LinkContext, MemberConnection } from './member-connection.ts'

/** Messages wait in the stream. This limits the other frames that wait for a member which does not read. */
const MAX_BACKLOG_BYTES = 4 * 1024 * 1024
/** In seconds. A member that can resume pings every two seconds, and a plain member only answers pings. */
const SILENCE = { pinging: 9, answering: 18, ping: 4 }
/** How long a busy link is read before others get a turn. */
const SLICE_MS = { min: 0.1, max: 2 }
const CLOSE_MS = 1000
const GOING_AWAY = 1001
const POLICY_VIOLATION = 1008

/** The relay's end of one WebSocket. It reads in order, in fair slices and within its member's rate limit, and sees a stall. */
export class MemberSocket implements Line {
  readonly connection: MemberConnection
  readonly #socket: WebSocket
  readonly #tcp: Socket
  readonly #hasPlayers: () => boolean
  /** Frames read and not yet acted on. The socket is paused while any wait, which slows the member down. */
  #inbox = new Queue<BatchReader | (() => void)>()
  /** Whether the member has sent anything since the last look. Any bytes count, since a pong may be waiting behind data. */
  readonly #heard = growth(() => this.#tcp.bytesRead)
  #silentSeconds = 0
  #maxSilence = SILENCE.answering
  #onPong: (() => void) | undefined
  #open = true

  constructor(socket: WebSocket, tcp: Socket, caller: Caller, context: LinkContext, hasPlayers: () => boolean) {
    const connection = new MemberConnection(this, caller, context)
    this.connection = connection
    this.#socket = socket
    this.#tcp = tcp
    this.#hasPlayers = hasPlayers
    tcp.on('drain', () => this.#open && connection.onDrain())
    socket.on('pong', () => this.#enqueue(() => this.#onPong?.()))
    // A ping waits its turn, so that its pong tells the member that all earlier messages have been routed.
    socket.on('ping', (view) => {
      // A view would keep its whole chunk alive while the pong waits.
      const data = new Uint8Array(view)
      this.#enqueue(() => connection.onPing(() => this.#mayWrite() && socket.pong(data)))
    })
    socket.on('message', (frame: Buffer, binary) =>
      this.#enqueue(binary ? new BatchReader(frame) : () => connection.onControl(frame)),
    )
    // These wait their turn too, since a member may close straight behind its last messages.
    socket.on('error', ({ message }) => this.#enqueue(() => this.#end({ kind: 'fault', reason: message })))
    socket.on('close', () => this.#enqueue(() => this.#end({ kind: 'closed', reason: 'its connection closed' })))
  }

  get full(): boolean {
    return this.#tcp.writableNeedDrain
  }

  /** Without compression ws queues nothing of its own, so these writes stay in order with the frames that ws sends. */
  write(slices: Buffer[]): void {
    if (!this.#mayWrite()) return
    if (slices.length > 1) this.#tcp.cork()
    for (const slice of slices) this.#tcp.write(slice)
    if (slices.length > 1) this.#tcp.uncork()
  }

  send(frame: Buffer | string): void {
    if (this.#mayWrite()) this.#socket.send(frame)
  }

  expectPings(): void {
    this.#maxSilence = SILENCE.pinging
  }

  /** A link whose machine has died looks alive for a while. This calls `then` only if the member answers a ping. */
  ifAlive(then: () => void): void {
    this.#onPong = () => {
      this.#onPong = undefined
      then()
    }
    if (this.#mayWrite()) this.#socket.ping()
  }

  /** Call it each second. Counting calls keeps a pause of this process from passing for the member's silence. */
  tick(): void {
    const isSlowed = this.#inbox.size > 0
    this.#silentSeconds = this.#heard() || isSlowed ? 0 : this.#silentSeconds + 1
    if (this.#silentSeconds >= this.#maxSilence) this.end('it stopped answering', 'silent')
    // The pings of a member that is slowed down wait behind its messages, so it needs another sign of life.
    else if (isSlowed || this.#silentSeconds % SILENCE.ping === SILENCE.ping - 1) this.#socket.ping()
  }

  end(reason: string, kind: Ending['kind']): void {
    if (this.#open) this.#socket.close(kind === 'routine' ? GOING_AWAY : POLICY_VIOLATION, reason)
    this.#end({ kind, reason })
  }

  #end(ending: Ending): void {
    if (!this.#open) return
    this.#open = false
    this.#inbox = new Queue()
    this.#socket.resume()
    setTimeout(() => this.#socket.terminate(), CLOSE_MS).unref()
    this.connection.onClosed(ending)
  }

  #mayWrite(): boolean {
    const isOpen = this.#open && this.#socket.readyState === this.#socket.OPEN
    if (!isOpen || this.#tcp.writableLength <= MAX_BACKLOG_BYTES) return isOpen
    // The link ends on the next tick, and not inside the code that is writing to it.
    this.#socket.close(POLICY_VIOLATION, 'it does not read')
    process.nextTick(() => this.#end({ kind: 'fault', reason: 'it does not read' }))
    return false
  }

  #enqueue(item: BatchReader | (() => void)): void {
    if (!this.#open) return
    this.#inbox.push(item)
    if (this.#inbox.size === 1) this.#work(performance.now())
  }

  #work(pausedAt: number): void {
    const { pace } = this.connection.caller.member
    const now = performance.now()
    // Long slices make for large writes, but players wait for them. With players, a slice is as long as their last turn.
    const until = now + Math.min(SLICE_MS.max, this.#hasPlayers() ? Math.max(SLICE_MS.min, now - pausedAt) : Infinity)
    for (let steps = 1, item = this.#inbox.at(0); item; steps++, item = this.#inbox.at(0)) {
      const wait = pace.waitMs(now)
      if (wait > 0 || (steps % 16 === 0 && performance.now() > until)) {
        this.#socket.pause()
        if (wait > 0) setTimeout(() => this.#work(performance.now()), wait).unref()
        else setImmediate((at) => this.#work(at), performance.now())
        return
      }
      pace.spend(messageUnits(this.#step(item)), now)
    }
    if (this.#socket.isPaused) this.#socket.resume()
  }

  /** Returns the size of the message that this step took, or 0. */
  #step(item: BatchReader | (() => void)): number {
    if (typeof item === 'function') item()
    else if (!item.next()) this.end('it sent a malformed frame', 'fault')
    else {
      this.connection.onMessage(item)
      if (item.whole) this.#inbox.shift()
      return item.end - item.start
    }
    this.#inbox.shift()
    return 0
  }
}
