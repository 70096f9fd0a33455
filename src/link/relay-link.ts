import { randomUUID } from 'node:crypto'
import { CraftbusError } from '../base/errors.ts'
import { parseUrls, withoutSecrets } from '../base/url.ts'
import { Redialler } from '../bus/redialler.ts'
import type { Member, Transport } from '../bus/transport.ts'
import { RelayConnection, type RelayLinkOptions } from './relay-connection.ts'

/**
 * A transport straight to a relay's `[link]` port. It needs no player. Commas separate several relays: it uses one at
 * a time, and moves to the next when that is down.
 */
export function relayLink(urls: string, options: RelayLinkOptions): Transport {
  const targets = parseUrls("The relay's address", String(urls).replace(/[\s,]+$/, ''), ['ws', 'wss'])
  if (targets.some(({ username, password, search }) => username || password || search)) {
    throw new CraftbusError(
      'INVALID_ARGUMENT',
      'The link URL takes no credentials or query. Pass the token as { token }',
    )
  }
  const dialAs = (name: string): Redialler => {
    const identity = { name, client: randomUUID() }
    return new Redialler(
      targets.map((url) => ({
        name: `the relay at ${withoutSecrets(url)}`,
        dial: (lost) => new RelayConnection(url, options, identity, lost),
      })),
    )
  }
  let links: Redialler[] = []
  return {
    open(member) {
      // To the relay, a link is one name, and one worker on each of its channels.
      const fits = ({ serverId, channel }: Member): boolean =>
        serverId === member.serverId && channel !== member.channel
      links = links.filter(({ members }) => members.length > 0)
      const link = links.find(({ members }) => members.every(fits)) ?? dialAs(member.serverId)
      if (!links.includes(link)) links.push(link)
      return link.open(member)
    },
  }
}
