import type { Socket } from 'node:net'
import type { Progress } from '../../protocol/frame-walker.ts'
import type { ProxyContext } from './context.ts'
import { Inlet } from './inlet.ts'
import type { Holder } from './memory.ts'
import { Outlet, STALLED_BYTES } from './outlet.ts'

export type Side = 'client' | 'backend'

interface SpliceEvents extends Holder {
  /** Called when there is first something to send to the backend. */
  dial(): Socket
  readClient(data: Buffer): Progress
  readBackend(data: Buffer): Progress
  failed(error: unknown): void
  ended(side: Side): void
  /** A socket that had stalled takes bytes again. */
  unstalled(): void
  /** Both sockets have. */
  closed(): void
}

/** A passage's two sockets. It moves bytes between them under backpressure, and knows nothing of the game. */
export class Splice {
  readonly fromClient: Inlet
  readonly toClient: Outlet
  readonly toBackend: Outlet
  readonly #fromBackend: Inlet
  readonly #client: Socket
  #backend: Socket | undefined
  readonly #context: ProxyContext
  readonly #events: SpliceEvents

  constructor(client: Socket, context: ProxyContext, events: SpliceEvents) {
    this.#client = client
    this.#context = context
    this.#events = events
    this.fromClient = new Inlet({
      read: events.readClient,
      paused: () => this.flush(),
      failed: events.failed,
      ended: () => events.ended('client'),
    })
    this.#fromBackend = new Inlet({
      read: events.readBackend,
      paused: () => {
        this.fromClient.retry()
        this.flush()
      },
      failed: events.failed,
      ended: () => events.ended('backend'),
    })
    this.toClient = this.#newOutlet(() => client)
    this.toBackend = this.#newOutlet(() => this.#dial())
    this.#attach(this.fromClient, client)
  }

  flush(): void {
    this.toBackend.flush()
    this.toClient.flush()
    this.#context.memory.hold(this.#events, this.fromClient.held + this.#fromBackend.held)
    this.#throttle()
  }

  /** After a client's end the backend may still speak, since its last bus messages count. */
  passOnEnd(from: Side): void {
    this.flush()
    this.#backend?.end()
    if (from === 'backend' || !this.#backend) this.#client.end()
  }

  /** Resets the client's connection if nothing was ever sent on it. */
  resetIfUnanswered(): void {
    this.flush()
    if (this.#client.writable && this.#client.bytesWritten === 0) this.#client.resetAndDestroy()
  }

  discardInput(): void {
    this.fromClient.discard()
    this.#fromBackend.discard()
    this.#context.memory.hold(this.#events, 0)
  }

  destroy(): void {
    this.#client.destroy()
    this.#backend?.destroy()
  }

  #dial(): Socket {
    this.#backend = this.#events.dial()
    this.#attach(this.#fromBackend, this.#backend)
    return this.#backend
  }

  #attach(inlet: Inlet, socket: Socket): void {
    inlet.attach(socket)
    socket.on('close', () => {
      this.#throttle()
      if (this.#client.destroyed && this.#backend?.destroyed !== false) this.#events.closed()
    })
  }

  #newOutlet(socket: () => Socket): Outlet {
    const outlet = new Outlet(this.#context.flusher, {
      socket,
      backlogChanged: (bytes) => {
        this.#context.memory.backlog += bytes
        this.#throttle()
        if (!outlet.stalled && outlet.backlog - bytes >= STALLED_BYTES) this.#events.unstalled()
      },
    })
    return outlet
  }

  /** StoneLib always sends through its first player, so the backend is read on for a while behind a slow one. */
  #throttle(): void {
    const { limits, memory } = this.#context
    const readAhead = this.toClient.stalled && !memory.full ? limits.readAheadBytes : 0
    const clientIsBehind = this.#client.writable && this.toClient.backlog >= Math.max(STALLED_BYTES, readAhead)
    const backendIsBehind = this.#backend?.writable === true && this.toBackend.stalled
    pauseIf(this.#client, backendIsBehind || this.fromClient.awaiting === 'next-turn')
    if (this.#backend) pauseIf(this.#backend, clientIsBehind || this.#fromBackend.awaiting === 'next-turn')
  }
}

function pauseIf(socket: Socket, full: boolean): void {
  if (full) socket.pause()
  else if (socket.isPaused()) socket.resume()
}
