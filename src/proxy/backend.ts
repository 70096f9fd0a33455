import { connect, type OnReadOpts, type Socket } from 'node:net'
import { type Address, formatAddress } from '../base/address.ts'
import { reasonOf } from '../base/errors.ts'
import type { QuietLog } from '../base/logger.ts'
import { clip } from '../base/text.ts'
import { HEARTBEAT } from '../message/reserved.ts'
import { MAX_SERVERBOUND_DATA } from '../protocol/channels.ts'
import { type FilterEvents, OnlineMode, UnknownVersion } from '../protocol/connection-filter.ts'
import { ProtocolError } from '../protocol/fields.ts'
import type { PacketIds } from '../protocol/versions.ts'
import { CarrierPool } from '../relay/carrier-pool.ts'
import { type Endpoint, type Envelope, labelled, type Outcome } from '../relay/envelope.ts'
import type { Router } from '../relay/router.ts'
import type { Limits } from './limits.ts'
import type { Session } from './session.ts'

const CONNECT_MS = 5000
const MAX_LISTENED_CHANNELS = 256
const MAX_UNKNOWN_VERSIONS = 16
const UNREAD = new Uint8Array()

/** What all of a proxy's backends and sessions have in common. */
export interface Shared {
  readonly router: Router
  readonly log: QuietLog
  limits: Limits
  protocols: ReadonlyMap<number, PacketIds>
  /** Bytes held for slow players. */
  readAhead: number
  sessionClosed(): void
}

/** One real server: an endpoint of the bus, and what the relay has seen of it. */
export class Backend implements Endpoint {
  readonly kind = 'backend'
  name: string
  readonly address: Address
  readonly gateway: boolean
  readonly shared: Shared
  readonly sessions = new Set<Session>()
  readonly pool: CarrierPool
  /** The channels that it says it listens on, or has sent on, since it was last empty. */
  readonly listening = new Set<string>()
  readonly unknownVersions = new Set<number>()
  onlineMode = false
  /** The channels on which it has a tracked member, since it was last empty. */
  readonly #tracked = new Set<string>()

  constructor(name: string, address: Address, gateway: boolean, shared: Shared) {
    this.name = name
    this.address = address
    this.gateway = gateway
    this.shared = shared
    this.pool = new CarrierPool({
      messagesPerSecond: () => shared.limits.messagesPerSecond,
      // StoneLib's relay passes all that a gateway sends through one player of each other backend, unpaced.
      sharedBudget: gateway,
      settled: (envelope, outcome) => shared.router.settle(envelope, this, outcome),
    })
  }

  deliver(envelope: Envelope): Outcome {
    // StoneLib ignores heartbeats, and a large fleet's would use up a carrier's budget.
    if (envelope.label?.message.type === HEARTBEAT && !this.#tracked.has(envelope.channel)) return 'not-subscribed'
    return envelope.data.length > MAX_SERVERBOUND_DATA ? 'too-large' : this.pool.deliver(envelope)
  }

  filterEvents(session: Session, loggedIn: () => void): FilterEvents {
    const { router } = this.shared
    return {
      channels: router.channels,
      gateway: this.gateway,
      idsFor: (protocol) => this.shared.protocols.get(protocol),
      joining: () => {
        // It may have restarted with other plugins.
        if (this.pool.players === 0) for (const channels of [this.listening, this.#tracked]) channels.clear()
        this.pool.add(session)
      },
      loggedIn: () => {
        this.onlineMode = false
        loggedIn()
      },
      windowChanged: () => this.pool.wake(),
      message: (channel, data) => {
        this.listening.add(channel)
        const envelope = labelled(channel, Buffer.from(data), this)
        if (envelope.label?.trailer) this.#tracked.add(channel)
        router.route(envelope)
      },
      dropped: (channel, reason) => {
        const envelope: Envelope = {
          channel,
          data: UNREAD,
          from: reason === 'from-client' ? 'client' : this,
          sender: this.name,
        }
        router.settle(envelope, this, reason)
      },
      listening: (channels, listens) => {
        for (const channel of channels) {
          if (!listens) this.listening.delete(channel)
          else if (this.listening.size < MAX_LISTENED_CHANNELS) this.listening.add(clip(channel, 64))
        }
      },
    }
  }

  /** The host name is resolved each time. If that or the connection fails, `refuse` gets a reason for the player. */
  dial(onread: OnReadOpts, refuse: (reason: string) => void): Socket {
    const socket = connect({ ...this.address, ...SOCKET_OPTIONS, timeout: CONNECT_MS, onread })
    const down = (error: unknown): void => {
      const where = `${formatAddress(this.address)} (${reasonOf(error)})`
      this.warn(
        'down',
        `The backend ${this.name} is down at ${where}. Start it, or correct servers.${this.name}.backend`,
      )
      refuse(`The server ${this.name} is down. Try again in a moment.`)
    }
    socket.once('timeout', () => socket.destroy(new Error('no answer'))).once('error', down)
    socket.once('connect', () => socket.setTimeout(0).off('error', down))
    return socket
  }

  /** Logs what the operator should do about a connection's fault, and returns what to tell the player. */
  explain(error: unknown, protocol: number): string {
    const { name } = this
    if (error instanceof UnknownVersion) {
      if (this.unknownVersions.size < MAX_UNKNOWN_VERSIONS) this.unknownVersions.add(protocol)
      const fix = `Update craftbus, or give its packet ids under [protocols.${protocol}] in the config`
      this.warn('version', `Refused a login to ${name} with the unknown protocol version ${protocol}. ${fix}`)
      return `This network does not support your Minecraft version (protocol ${protocol}).`
    }
    if (error instanceof OnlineMode) {
      this.onlineMode = true
      const fix = 'Set online-mode=false in its server.properties; the proxy checks accounts'
      this.warn('online', `The backend ${name} started encryption, so the relay cannot filter it. ${fix}`)
      return `The server ${name} is in online mode behind a proxy. Please tell its staff.`
    }
    if (error instanceof ProtocolError) this.warn('protocol', `Closed a connection to ${name}: ${error.message}`)
    else this.shared.log.warn('unexpected', `Closed a connection to ${name} after an unexpected error`, error)
    return 'The connection broke the Minecraft protocol.'
  }

  warn(kind: string, line: string): void {
    this.shared.log.warn(`${kind} ${this.name}`, line)
  }

  closed(session: Session): void {
    this.pool.remove(session)
    if (this.sessions.delete(session)) this.shared.sessionClosed()
  }
}

/** Keep-alive frees the connections of a machine that vanished. Half-open lets each direction finish by itself. */
export const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000, allowHalfOpen: true }
