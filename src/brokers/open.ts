import { invalidUrl } from '../base/url.ts'
import type { Transport } from '../bus/transport.ts'
import { NATS_SCHEMES, type NatsOptions, natsBroker } from './nats-broker.ts'
import { REDIS_SCHEMES, redisBroker } from './redis-broker.ts'

/** Redis or NATS, by the URL's scheme. Only NATS reads `credentials`. Nothing connects until a member opens it. */
export function openBroker(url: string, options: NatsOptions = {}): Transport {
  const scheme = /^\s*([\w+]+):/.exec(url)?.[1]?.toLowerCase() ?? ''
  if (REDIS_SCHEMES.includes(scheme)) return redisBroker(url, options)
  if (NATS_SCHEMES.includes(scheme)) return natsBroker(url, options)
  throw invalidUrl("The broker's address", [...REDIS_SCHEMES, ...NATS_SCHEMES])
}
