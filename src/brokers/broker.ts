// What Redis and NATS have in common. docs/brokers.md describes the subjects and bytes for other implementations.
import { randomBytes } from 'node:crypto'
import { createRequire } from 'node:module'
import { asBuffer } from '../base/bytes.ts'
import { CraftbusError } from '../base/errors.ts'
import { log } from '../base/logger.ts'
import type { TlsOptions } from '../base/tls.ts'
import { type Line, type LineEvents, RediallingTransport } from '../bus/redialling.ts'
import type { Member, Subscription, Transport } from '../bus/transport.ts'
import { readUtf, utfEnd, utfSize, writeUtf } from '../message/modified-utf8.ts'

export interface BrokerOptions {
  /** Starts every subject, so that several networks can share a broker. Default: `craftbus`. */
  prefix?: string | undefined
  tls?: TlsOptions | undefined
}

export interface BrokerMember extends Member {
  /** A relay goes on serving its own backends through a refusal, and keeps trying. */
  patient?: boolean
  receive(data: Uint8Array, sender?: string): void
}

export interface BrokerSubscription extends Subscription {
  /** A relay names the backend or service that it speaks for. */
  send(data: Uint8Array, sender?: string): boolean
}

const VERSION = 1

/** A transport on a broker. Its lines see subjects in place of channels. */
export class BrokerTransport implements Transport {
  readonly #lines: RediallingTransport
  readonly #prefix: string

  constructor(peer: string, { prefix = 'craftbus' }: BrokerOptions, dial: (events: LineEvents) => Line) {
    if (!/^[\w-]+$/.test(prefix))
      throw new CraftbusError('INVALID_ARGUMENT', 'The prefix allows letters, digits, "_" and "-"')
    this.#prefix = prefix
    this.#lines = new RediallingTransport(peer, dial)
  }

  open(member: BrokerMember): BrokerSubscription {
    // A broker echoes to the sender. A relay would deliver that to its backends a second time.
    const id = randomBytes(6).toString('base64url')
    const inner = this.#lines.open(
      {
        ...member,
        // A dot separates the parts of a NATS subject, and no channel has a "~".
        channel: `${this.#prefix}.${member.channel.replaceAll('.', '~')}`,
        receive: (bytes) => {
          const frame = asBuffer(bytes)
          const end = utfEnd(frame, 1)
          const source = frame[0] === VERSION && end <= frame.length ? readUtf(frame, 1, end) : undefined
          if (typeof source !== 'string')
            log(member.logger, 'warn', `Discarded a malformed message on ${member.channel}`)
          else if (!source.startsWith(id)) member.receive(frame.subarray(end), source)
        },
      },
      member.patient,
    )
    return {
      confirmed: inner.confirmed,
      get connected(): boolean {
        return inner.connected
      },
      send: (data, sender) => {
        const source = sender === undefined ? id : `${id}/${sender}`
        const frame = Buffer.allocUnsafe(1 + utfSize(source) + data.length)
        frame[0] = VERSION
        frame.set(data, writeUtf(frame, 1, source))
        return inner.send(frame)
      },
      close: inner.close,
    }
  }
}

/** Loads an optional peer only when it is used, so that importing craftbus never needs it. */
export function requirePeer<Module>(name: string, usedBy: string): Module {
  const require = createRequire(import.meta.url)
  try {
    require.resolve(name)
  } catch (cause) {
    throw new CraftbusError('MISSING_PEER', `${usedBy} needs the package ${name}. Run: npm install ${name}`, { cause })
  }
  return require(name)
}
