import { busChannel, canonicalChannel, MAX_SERVERBOUND_DATA, REGISTER, UNREGISTER } from './channels.ts'
import type { Verdict } from './frame-walker.ts'
import { pluginPacket } from './frames.ts'
import { HEAD_BYTES, type Packet } from './packet.ts'

/** Paper kicks a connection that registers anything once it has this many channels. */
const MAX_REGISTERED = 128
/** In one register or unregister. A few compressed bytes can list 16,000. */
const MAX_NAMES = 1024

export interface PluginEvents {
  readonly channels: ReadonlySet<string>
  /** Bus messages pass as well as being reported, because Velocity relays them. */
  readonly gateway: boolean
  /** `data` may be a view of a larger chunk. */
  message(channel: string, data: Buffer): void
  dropped(channel: string, reason: 'from-client' | 'too-large'): void
  /** The backend says that it listens, or no longer listens, on these channels. */
  listening(channels: string[], listens: boolean): void
}

/** Judges one connection's plugin messages. */
export class PluginFilter {
  readonly #events: PluginEvents
  readonly #protocol: number
  /** What the backend has been told that this connection accepts. */
  readonly #registered = new Set<string>()
  /** Ours among those. The client's own registration of a bus channel may have come at the wrong time. */
  readonly #announced = new Set<string>()

  constructor(events: PluginEvents, protocol: number) {
    this.#events = events
    this.#protocol = protocol
  }

  /** The bus channels still to register that fit under Paper's limit. They count as registered from now on. */
  takeUnregistered(): string[] {
    const names: string[] = []
    for (const channel of this.#events.channels) {
      if (this.#announced.has(channel) || this.#registered.size >= MAX_REGISTERED) continue
      this.#announced.add(channel)
      this.#registered.add(channel)
      names.push(channel)
    }
    return names
  }

  fromBackend(packet: Packet): Verdict {
    const name = channelOf(packet)
    const channel = busChannel(name, this.#events.channels, this.#protocol)
    if (channel) return this.#report(channel, packet)
    const canonical = canonicalChannel(name)
    if (canonical === REGISTER || canonical === UNREGISTER) {
      const names = dataOf(packet)?.toString().split('\0').filter(Boolean) ?? []
      const meant = names.map((each) => busChannel(each, this.#events.channels, this.#protocol) ?? each)
      this.#events.listening(meant, canonical === REGISTER)
    }
    return 'pass'
  }

  /** May hand `replace` a packet to send instead. */
  fromClient(packet: Packet, replace: (packet: Buffer) => void): Verdict {
    const name = channelOf(packet)
    const channel = busChannel(name, this.#events.channels, this.#protocol)
    if (channel) {
      if (this.#events.gateway) return this.#report(channel, packet)
      this.#events.dropped(channel, 'from-client')
      return 'drop'
    }
    const canonical = canonicalChannel(name)
    if (canonical !== REGISTER && canonical !== UNREGISTER) return 'pass'
    // latin1 keeps the other names' bytes as they are.
    const names = dataOf(packet)
      ?.toString('latin1')
      .split('\0', MAX_NAMES + 1)
    if (canonical === REGISTER) {
      for (const each of names ?? []) {
        if (each && this.#registered.size < MAX_REGISTERED) this.#registered.add(own(each))
      }
      return 'pass'
    }
    if (!names || names.length > MAX_NAMES) return 'drop'
    const kept = names.filter((each) => !each || !busChannel(own(each), this.#events.channels, this.#protocol))
    for (const each of kept) if (this.#registered.has(each)) this.#forget(each)
    if (kept.length === names.length) return 'pass'
    if (kept.some(Boolean)) replace(pluginPacket(packet.id, name, Buffer.from(kept.join('\0'), 'latin1')))
    return 'drop'
  }

  #forget(name: string): void {
    this.#registered.delete(name)
    this.#announced.delete(name)
  }

  #report(channel: string, packet: Packet): Verdict {
    const data = dataOf(packet)
    if (data) this.#events.message(channel, data)
    else this.#events.dropped(channel, 'too-large')
    return this.#events.gateway ? 'pass' : 'drop'
  }
}

/** A name from a list, as UTF-8, cut to a length that is safe to keep. */
function own(latin1: string): string {
  return Buffer.from(latin1.slice(0, HEAD_BYTES), 'latin1').toString()
}

/** "" for a name that is cut off, or too long to be a bus channel. */
function channelOf(packet: Packet): string {
  const head = packet.head()
  if (head.at === head.end) return ''
  const length = head.varInt()
  return length >= 0 && length <= Math.min(HEAD_BYTES, head.end - head.at) ? head.bytes(length).toString() : ''
}

/** Undefined over the serverbound limit, without inflating to find that out. */
function dataOf(packet: Packet): Buffer | undefined {
  if (packet.size > MAX_SERVERBOUND_DATA + HEAD_BYTES) return undefined
  const body = packet.body()
  body.bytes(body.varInt())
  return body.end - body.at > MAX_SERVERBOUND_DATA ? undefined : body.rest()
}
