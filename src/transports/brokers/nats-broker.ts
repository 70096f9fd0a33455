import type * as Nats from '@nats-io/transport-node'
import { CraftbusError } from '../../base/errors.ts'
import { requirePeer } from '../../base/peer-package.ts'
import { addressOf, parseUrls, withoutSecrets } from '../../base/url.ts'
import type { Pipe } from '../pipe.ts'
import { type BrokerOptions, brokerPipe } from './broker.ts'
import { natsClient } from './nats-client.ts'
import { NATS_PORT, NatsCluster } from './nats-cluster.ts'

export interface NatsOptions extends BrokerOptions {
  /** The contents of a `.creds` file. */
  credentials?: string | Uint8Array | undefined
}

export const NATS_SCHEMES = ['nats', 'tls']

export function natsBroker(urls: string, options: NatsOptions): Pipe {
  const targets = parseUrls("NATS's address", urls, NATS_SCHEMES)
  const nats = requirePeer<typeof Nats>('@nats-io/transport-node', 'NATS')
  const [first] = targets
  const [user, pass] = [first.username, first.password].map(decodeURIComponent)
  const authenticator = options.credentials && nats.credsAuthenticator(Buffer.from(options.credentials))
  const login = { ...(pass ? { user, pass } : user && { token: user }), ...(authenticator && { authenticator }) }
  const seeds = targets.map((target) => ({
    ...addressOf(target, NATS_PORT),
    tls: options.tls ?? (first.protocol === 'tls:' || target.protocol === 'tls:' ? {} : undefined),
  }))
  const cluster = new NatsCluster(nats, login, seeds)
  return brokerPipe(`NATS at ${targets.map(withoutSecrets).join(', ')}`, options, async (events, signal) => {
    if (authenticator) requireReadable(authenticator)
    return natsClient(await cluster.connect(signal), events)
  })
}

/** The cause is left out, as it may quote the seed. */
function requireReadable(authenticator: Nats.Authenticator): void {
  try {
    authenticator('nonce')
  } catch {
    throw new CraftbusError(
      'REFUSED',
      'The NATS credentials are not the contents of a .creds file, with a JWT and a seed',
    )
  }
}
