import { type Address, formatAddress } from '../../base/address.ts'
import { isOutOfFiles, reasonOf } from '../../base/errors.ts'
import { clip } from '../../base/text.ts'
import { HEARTBEAT } from '../../message/reserved.ts'
import { MAX_SERVERBOUND_DATA } from '../../protocol/channels.ts'
import { ProtocolError } from '../../protocol/fields.ts'
import { OnlineMode, UnsupportedVersion } from '../../protocol/login.ts'
import type { Outcome } from '../../relay/delivery.ts'
import { type Envelope, labelled } from '../../relay/envelope.ts'
import type { Receiver } from '../pipes/receivers.ts'
import { type Carrier, CarrierPool } from './carrier-pool.ts'
import type { ProxyContext } from './context.ts'

export const TOO_MANY_CONNECTIONS = 'The network has too many connections. Try again in a moment.'
const MAX_LISTENED_CHANNELS = 256
const MAX_UNKNOWN_VERSIONS = 16
const UNREAD = new Uint8Array()

/** One real server: an endpoint of the bus, and what the relay has seen of it. */
export class Backend implements Receiver {
  readonly kind = 'backend'
  name: string
  /** As the config spells it. */
  address: Address
  /** The IP address and port that its latest connection reached. */
  reached: string | undefined
  readonly gateway: boolean
  readonly pool: CarrierPool
  /** The channels that it says it listens on, or has sent on, since it was last empty. */
  readonly listening = new Set<string>()
  readonly unknownVersions = new Set<number>()
  onlineMode = false
  /** The logins that it has ended since it last accepted one, and the text of its latest kick. */
  refusals: { count: number; reason: string; at: number } | undefined
  /** The logins in a row that it accepted, and that the proxy then hung up on without a word. */
  abandonedLogins = 0
  /** Whether it has listed any channel since it was last empty. Some servers never do. */
  announces = false
  /** When it last sent a player anything. */
  heardAt = -Infinity
  readonly #context: ProxyContext
  /** The channels on which it has a tracked member, since it was last empty. */
  readonly #tracked = new Set<string>()

  constructor(name: string, address: Address, gateway: boolean, context: ProxyContext) {
    this.name = name
    this.address = address
    this.gateway = gateway
    this.#context = context
    this.pool = new CarrierPool({
      messagesPerSecond: () => context.limits.messagesPerSecond,
      // StoneLib's relay passes all that a gateway sends through one player of each other backend, unpaced.
      sharedBudget: gateway,
      copier: context.copier,
      settled: (envelope, outcome) => context.router.receivers.settle(envelope, this, outcome),
    })
  }

  deliver(envelope: Envelope): Outcome {
    // StoneLib ignores heartbeats, and a large fleet's would use up a carrier's budget.
    if (envelope.label?.message.type === HEARTBEAT && !this.#tracked.has(envelope.channel)) return 'not-subscribed'
    return envelope.data.length > MAX_SERVERBOUND_DATA ? 'too-large' : this.pool.deliver(envelope)
  }

  tracks(channel: string): boolean {
    return this.pool.players > 0 && this.#tracked.has(channel)
  }

  addCarrier(carrier: Carrier): void {
    // It may have restarted with other plugins.
    if (this.pool.players === 0) {
      for (const channels of [this.listening, this.#tracked]) channels.clear()
      this.announces = false
    }
    this.pool.add(carrier)
  }

  acceptedLogin(): void {
    this.onlineMode = false
    this.refusals = undefined
  }

  refusedLogin(reason: string): void {
    this.refusals = { count: (this.refusals?.count ?? 0) + 1, reason: clip(reason, 200), at: performance.now() }
  }

  published(channel: string, data: Buffer): void {
    this.listening.add(channel)
    const envelope = labelled(channel, data, this)
    if (envelope.label?.trailer) this.#tracked.add(channel)
    this.#context.router.route(envelope)
  }

  dropped(channel: string, reason: 'from-client' | 'too-large', player: string | undefined): void {
    const blamed = reason === 'from-client' ? ({ from: 'client', player } as const) : { from: this }
    this.#context.router.receivers.settle({ channel, data: UNREAD, ...blamed, sender: this.name }, this, reason)
  }

  announced(channels: string[], listens: boolean): void {
    this.announces = true
    for (const channel of channels) {
      if (!listens) this.listening.delete(channel)
      else if (this.listening.size < MAX_LISTENED_CHANNELS) this.listening.add(clip(channel, 64))
    }
  }

  /** Logs why it could not be dialled, and returns what to tell the player. */
  explainDial(error: unknown): string {
    if (isOutOfFiles(error)) {
      this.#context.reportOutOfFiles()
      return TOO_MANY_CONNECTIONS
    }
    const where = `${formatAddress(this.address)} (${reasonOf(error)})`
    this.warn('down', `The backend ${this.name} is down at ${where}. Start it, or correct servers.${this.name}.backend`)
    return `The server ${this.name} is down. Try again in a moment.`
  }

  /** Logs what the operator should do about a connection's fault, and returns what to tell the player. */
  explainFault(error: unknown): string {
    const { name } = this
    if (error instanceof UnsupportedVersion) {
      const { protocol, tooOld } = error
      if (tooOld) {
        this.warn(
          'old',
          `Refused a login to ${name} with protocol version ${protocol}. 1.8 is the oldest that it can carry`,
        )
        return 'This network does not support your Minecraft version. The oldest is 1.8.'
      }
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
    else this.#context.log.warn('unexpected', `Closed a connection to ${name} after an unexpected error`, error)
    return 'The connection broke the Minecraft protocol.'
  }

  warn(kind: string, line: string): void {
    this.#context.log.warn(`${kind} ${this.name}`, line)
  }
}
