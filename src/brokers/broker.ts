// What Redis and NATS have in common. docs/brokers.md describes the subjects and bytes for other implementations.
import { randomBytes } from 'node:crypto'
import { asBuffer } from '../base/bytes.ts'
import { CraftbusError } from '../base/errors.ts'
import { log } from '../base/logger.ts'
import type { TlsOptions } from '../base/tls.ts'
import type { Connection } from '../bus/connection.ts'
import { Redialler } from '../bus/redialler.ts'
import type { Member, Transport } from '../bus/transport.ts'
import { readUtf, utfEnd, utfSize, writeUtf } from '../message/modified-utf8.ts'

export interface BrokerOptions {
  /** Starts every subject, so that several networks can share a broker. Default: `craftbus`. */
  prefix?: string | undefined
  tls?: TlsOptions | undefined
}

/** A `Connection` that knows subjects and bytes, and nothing of members. */
export interface BrokerClient extends Pick<Connection, 'opened' | 'ping' | 'heard' | 'destroy'> {
  /** May be called again for a subject that it has. */
  subscribe(subject: string): Promise<void>
  unsubscribe(subject: string): void
  publish(subject: string, data: Buffer): boolean
}

export interface BrokerEvents {
  message(subject: string, data: Uint8Array): void
  lost(error: unknown): void
}

const VERSION = 1

/** `name` goes in the log, so it must hold no secret. */
export function brokerTransport(
  name: string,
  { prefix = 'craftbus' }: BrokerOptions,
  dial: (events: BrokerEvents) => BrokerClient,
): Transport {
  if (!/^[\w-]+$/.test(prefix))
    throw new CraftbusError('INVALID_ARGUMENT', 'The prefix allows letters, digits, "_" and "-"')
  // A broker echoes to the sender, even over its next connection. A relay would deliver that a second time.
  const identities = new WeakMap<Member, Identity>()
  const identify = (member: Member): Identity => {
    const identity = identities.get(member) ?? {
      // A dot separates the parts of a NATS subject, and no channel has a "~".
      subject: `${prefix}.${member.channel.replaceAll('.', '~')}`,
      source: randomBytes(6).toString('base64url'),
    }
    identities.set(member, identity)
    return identity
  }
  return new Redialler([{ name, dial: (lost) => brokerConnection(dial, identify, lost) }])
}

interface Identity {
  subject: string
  source: string
}

function brokerConnection(
  dial: (events: BrokerEvents) => BrokerClient,
  identify: (member: Member) => Identity,
  lost: (error: unknown) => void,
): Connection {
  const members = new Map<Member, Identity>()
  const message = (subject: string, bytes: Uint8Array): void => {
    const frame = asBuffer(bytes)
    const end = utfEnd(frame, 1)
    const sender = frame[0] === VERSION && end <= frame.length ? readUtf(frame, 1, end) : undefined
    for (const [member, identity] of members) {
      if (identity.subject !== subject) continue
      if (typeof sender !== 'string') log(member.logger, 'warn', `Discarded a malformed message on ${member.channel}`)
      else if (!sender.startsWith(identity.source)) member.receive(frame.subarray(end), sender)
    }
  }
  const client = dial({ message, lost })
  return {
    opened: client.opened,
    subscribe: (member) => {
      members.set(member, identify(member))
      return client.subscribe(identify(member).subject)
    },
    unsubscribe: (member) => {
      const { subject } = identify(member)
      members.delete(member)
      if (![...members.values()].some((other) => other.subject === subject)) client.unsubscribe(subject)
    },
    send: (member, data, sender) => {
      const { subject, source } = identify(member)
      const from = sender === undefined ? source : `${source}/${sender}`
      const frame = Buffer.allocUnsafe(1 + utfSize(from) + data.length)
      frame[0] = VERSION
      frame.set(data, writeUtf(frame, 1, from))
      return client.publish(subject, frame)
    },
    ping: () => client.ping(),
    heard: () => client.heard(),
    destroy: () => {
      members.clear()
      client.destroy()
    },
  }
}
