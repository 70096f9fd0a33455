/// <reference types="node" preserve="true" />

import type { Transport } from '../../bus/transport.ts'
import { overPipe } from '../over-pipe.ts'
import type { BrokerOptions } from './broker.ts'
import { redisBroker } from './redis-broker.ts'

export type { TlsOptions } from '../../base/tls.ts'
export type { BrokerOptions, Transport }

/**
 * A transport straight on Redis or Valkey: `redis://user:password@host:6379`, or
 * `redis+sentinel://user:password@a:26379,b:26379/mymaster`. With `rediss`, either uses TLS. Needs `ioredis`.
 */
export function redisTransport(url: string, options: BrokerOptions = {}): Transport {
  return overPipe(redisBroker(url, options))
}
