/// <reference types="node" preserve="true" />
import type { Transport } from '../bus/transport.ts'
import type { BrokerOptions } from './broker.ts'
import { redisBroker } from './redis-broker.ts'

/** A transport straight on Redis or Valkey: `redis://user:password@host:6379`, or `rediss://` for TLS. Needs `ioredis`. */
export function redisTransport(url: string, options: BrokerOptions = {}): Transport {
  return redisBroker(url, options)
}
