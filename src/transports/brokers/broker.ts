// What Redis and NATS have in common. docs/wire-format.md describes the subjects and bytes for other implementations.
import { CraftbusError } from '../../base/errors.ts'
import type { TlsOptions } from '../../base/tls.ts'
import type { Pipe, PipeMember } from '../pipe.ts'
import type { DialBroker } from './broker-client.ts'
import { BrokerConnection } from './broker-connection.ts'
import { BrokerMember } from './broker-member.ts'
import { SharedConnection } from './shared-connection.ts'

export interface BrokerOptions {
  /** Starts every subject, so that several networks can share a broker. Default: `craftbus`. */
  prefix?: string | undefined
  tls?: TlsOptions | undefined
}

/** `name` goes in the log, so it must hold no secret. */
export function brokerPipe(name: string, { prefix = 'craftbus' }: BrokerOptions, dial: DialBroker): Pipe {
  if (!/^[\w-]+$/.test(prefix))
    throw new CraftbusError('INVALID_ARGUMENT', 'The prefix allows letters, digits, "_" and "-"')
  const known = new WeakMap<PipeMember, BrokerMember>()
  const recall = (member: PipeMember): BrokerMember => {
    const result = known.get(member) ?? new BrokerMember(member, name, prefix)
    known.set(member, result)
    return result
  }
  const warned = new Set<string>()
  return new SharedConnection({ name, dial: (lost) => new BrokerConnection(dial, { name, recall, warned }, lost) })
}
