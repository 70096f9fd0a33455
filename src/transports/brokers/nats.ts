/// <reference types="node" preserve="true" />

import type { Transport } from '../../bus/transport.ts'
import { overPipe } from '../over-pipe.ts'
import { type NatsOptions, natsBroker } from './nats-broker.ts'

export type { TlsOptions } from '../../base/tls.ts'
export type { BrokerOptions } from './broker.ts'
export type { NatsOptions, Transport }

/**
 * A transport straight on NATS: `nats://user:password@host:4222`, `nats://token@host`, or `tls://` for TLS.
 * Commas separate a cluster's servers, and it learns of the rest. Needs `@nats-io/transport-node`.
 */
export function natsTransport(url: string, options: NatsOptions = {}): Transport {
  return overPipe(natsBroker(url, options))
}
