import { randomUUID } from 'node:crypto'
import { CraftbusError } from '../../base/errors.ts'
import { parseFingerprints } from '../../base/fingerprint.ts'
import { parseUrls, withoutSecrets } from '../../base/url.ts'
import type { Transport } from '../../bus/transport.ts'
import type { SocketEvents } from './link-socket.ts'
import { LinkSubscription } from './link-subscription.ts'
import { type RelayLinkOptions, RelaySocket } from './relay-socket.ts'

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
  if (options?.tls?.fingerprint) {
    parseFingerprints(options.tls.fingerprint)
    if (targets.some(({ protocol }) => protocol === 'ws:'))
      throw new CraftbusError('INVALID_ARGUMENT', 'A fingerprint needs wss://, since ws:// has no certificate to check')
  }
  return {
    open(member) {
      const identity = { name: member.serverId, channel: member.channel, client: randomUUID() }
      const relays = targets.map((url) => ({
        name: `the relay at ${withoutSecrets(url)}`,
        dial: (events: SocketEvents) => new RelaySocket(url, options, identity, events),
      }))
      return new LinkSubscription(relays, member)
    },
  }
}
