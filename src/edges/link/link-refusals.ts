// Why a link did not get onto the bus, as the event log keeps it for the doctor.
import { clip } from '../../base/text.ts'
import { ANY_CHANNEL, allowsChannel } from '../../message/channel.ts'
import type { EventLog, Events, Keep } from '../../relay/event-log.ts'
import type { Caller, Ending } from './member-connection.ts'
import type { Services } from './services.ts'

type LinkRefusal = Events['link-refused']

/** By name alone, since a server can come back from another address. A caller with no token cannot replace a server's entry. */
function subjectOf({ kind, name, address }: Omit<LinkRefusal, 'reason'>): string {
  if (kind === 'no-token') return `no-token ${address} ${name}`
  return name === undefined ? `address ${address}` : `name ${name}`
}

/** A refusal that has a name is kept until that name links. */
function keepOf({ kind, name }: LinkRefusal, services: Services): Keep {
  if (kind !== 'refused' || name === undefined) return 'minutes'
  return services.isNamed(name) ? 'named' : 'lasting'
}

export function logRefusal(events: EventLog, services: Services, given: LinkRefusal): void {
  const refusal = { ...given, name: given.name && clip(given.name, 64) }
  events.add('link-refused', subjectOf(refusal), refusal, keepOf(refusal, services))
}

export function resolveRefusals(events: EventLog, { member, address, client }: Caller): void {
  // A plain client may have given neither a client id nor a name.
  for (const name of client ? [member.name] : [member.name, undefined])
    events.resolve('link-refused', subjectOf({ kind: 'refused', name, address }))
}

/** For a link that ended before it subscribed. A client compares its channel with the grant by itself, and just hangs up. */
export function explainEarlyEnd(caller: Caller, ending: Ending): Pick<LinkRefusal, 'kind' | 'reason'> {
  const { member, client, channel } = caller
  const { channels } = member.grant
  if (ending.kind === 'fault') return { kind: 'refused', reason: ending.reason }
  if (channel !== undefined && !allowsChannel(channels, channel))
    return { kind: 'refused', reason: `Its channel, ${clip(channel, 64)}, is not one of ${channels.join(', ')}` }
  if (ending.kind === 'silent') return { kind: 'unsubscribed', reason: 'It stopped answering before it had subscribed' }
  if (channel !== undefined) return { kind: 'unsubscribed', reason: 'Its connection was cut before it had subscribed' }
  // A link with no client id may only want to publish.
  if (!client) return { kind: 'unsubscribed', reason: 'Its connection ended with no subscription' }
  const otherwise = channels.includes(ANY_CHANNEL)
    ? 'it is of craftbus 0.3, and needs its channel named, as in channels = ["myplugin:sync", "*"]'
    : `its channel is not one of ${channels.join(', ')}`
  return { kind: 'refused', reason: `Its connection was cut before it had subscribed, or ${otherwise}` }
}
