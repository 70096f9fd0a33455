import { hasCode, reasonOf } from '../base/errors.ts'
import { type Logger, log } from '../base/logger.ts'

// Counting ticks instead of time keeps a pause of this process from passing for a stall of the other.
export const PING_MS = 2000
const STALLED_TICKS = 3
/** The wait is a quarter of the outage so far, within these bounds, so a short outage is not made much longer. */
const REDIAL_MS = { min: 100, max: 3000 }
/** A connection that is cut sooner than this does not end an outage, or it would be redialled at once for ever. */
const LASTING_MS = 500

/** One connection to a peer. It never reconnects. A `REFUSED` error means that retrying will not help. */
export interface Dialled {
  readonly opened: Promise<void>
  /** Whether the peer has sent anything since the last call. A pong can wait behind data for a long time. */
  heard(): boolean
  destroy(): void
}

/** A relay or broker that can be dialled. */
export interface Peer<Connection> {
  /** It goes in the log, so it must hold no secret. */
  readonly name: string
  /** Never calls `lost` before it has returned. */
  dial(lost: (error: unknown) => void): Connection
}

export interface Caller<Connection> {
  readonly logger: Logger
  opened?(connection: Connection): void
  /** Resolves once the peer has answered. */
  ping(connection: Connection): Promise<unknown>
  /** Every peer has refused. True if that is final, and is being reported in some other way than the log. */
  refused(error: unknown): boolean
  lost(): void
}

/** Keeps one connection, to one of its peers, until it is stopped. */
export class Redialler<Connection extends Dialled> {
  readonly #peers: readonly Peer<Connection>[]
  readonly #caller: Caller<Connection>
  #current: { peer: Peer<Connection>; connection: Connection; openedAt: number | undefined } | undefined
  #timer: NodeJS.Timeout | undefined
  #nextPeer = 0
  #downSince: number | undefined
  /** The last failure of each peer since a connection last worked. */
  readonly #faults = new Map<Peer<Connection>, unknown>()

  constructor(peers: readonly Peer<Connection>[], caller: Caller<Connection>) {
    this.#peers = peers
    this.#caller = caller
    this.#connect()
  }

  /** The connection does what it was made for. */
  works(): void {
    if (this.#faults.size > 0) log(this.#caller.logger, 'info', `Connected to ${this.#current?.peer.name}`)
    this.#faults.clear()
  }

  lose(connection: Connection, error: unknown): void {
    if (connection !== this.#current?.connection) return
    const { peer, openedAt = Infinity } = this.#current
    const now = performance.now()
    this.stop()?.destroy()
    this.#nextPeer = (this.#nextPeer + 1) % this.#peers.length
    if (this.#downSince === undefined || now - openedAt >= LASTING_MS) this.#downSince = now
    const wait = Math.min(REDIAL_MS.max, Math.max(REDIAL_MS.min, (now - this.#downSince) / 4))
    this.#timer = setTimeout(() => this.#connect(), (wait * (0.5 + Math.random() / 2)) / this.#peers.length)
    // One relay of several may only be waiting for its reload.
    const allRefuse = this.#peers.every((each) => hasCode(each === peer ? error : this.#faults.get(each), 'REFUSED'))
    if (!(allRefuse && this.#caller.refused(error))) this.#report(peer, error)
    this.#caller.lost()
  }

  /** Ends any wait for the next dial, or for the current one. */
  dialNow(): void {
    this.stop()?.destroy()
    this.#connect()
  }

  /** Returns the connection, which is then the caller's to destroy. */
  stop(): Connection | undefined {
    const connection = this.#current?.connection
    clearTimeout(this.#timer)
    this.#current = undefined
    return connection
  }

  #connect(): void {
    const peer = this.#peers[this.#nextPeer] as Peer<Connection>
    const lose = (error: unknown): void => this.lose(connection, error)
    const connection = peer.dial(lose)
    const current = { peer, connection, openedAt: undefined as number | undefined }
    this.#current = current
    let silentTicks = 0
    this.#timer = setInterval(() => {
      const open = current.openedAt !== undefined
      silentTicks = open && connection.heard() ? 0 : silentTicks + 1
      if (silentTicks > STALLED_TICKS) lose(new Error('it stopped answering'))
      // Also while an earlier ping is unanswered: this is how the peer knows that a slow reader is alive.
      else if (open) this.#caller.ping(connection).catch(lose)
      // The connection itself holds the process open.
    }, PING_MS).unref()
    connection.opened
      .then(() => {
        if (current !== this.#current) return
        silentTicks = 0
        current.openedAt = performance.now()
        this.#caller.opened?.(connection)
      })
      .catch(lose)
  }

  /** One line for each new cause, not for each try. */
  #report(peer: Peer<Connection>, error: unknown): void {
    const repeated = this.#faults.has(peer) && reasonOf(this.#faults.get(peer)) === reasonOf(error)
    this.#faults.set(peer, error)
    if (repeated) return
    const next = this.#peers.length > 1 ? 'Trying the others too' : 'Waiting for it, and retrying'
    const level = hasCode(error, 'REFUSED') ? 'error' : 'warn'
    log(this.#caller.logger, level, `No connection to ${peer.name}: ${reasonOf(error)}. ${next}`)
  }
}
