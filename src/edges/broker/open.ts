import { invalidUrl } from '../../base/url.ts'
import { NATS_SCHEMES, type NatsOptions, natsBroker } from '../../transports/brokers/nats-broker.ts'
import { REDIS_SCHEMES, redisBroker } from '../../transports/brokers/redis-broker.ts'
import type { Pipe } from '../../transports/pipe.ts'

/** Redis or NATS, by the URL's scheme. Only NATS reads `credentials`. Nothing connects until a member opens it. */
export function openBroker(url: string, options: NatsOptions = {}): Pipe {
  const scheme = /^\s*([\w+]+):/.exec(url)?.[1]?.toLowerCase() ?? ''
  if (REDIS_SCHEMES.includes(scheme)) return redisBroker(url, options)
  if (NATS_SCHEMES.includes(scheme)) return natsBroker(url, options)
  throw invalidUrl("The broker's address", [...REDIS_SCHEMES, ...NATS_SCHEMES])
}
