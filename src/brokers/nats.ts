/// <reference types="node" preserve="true" />
import type { Transport } from '../bus/transport.ts'
import { type NatsOptions, natsBroker } from './nats-broker.ts'

/**
 * A transport straight on NATS: `nats://user:password@host:4222`, `nats://token@host`, or `tls://` for TLS.
 * Commas separate a cluster's servers. Needs `@nats-io/transport-node`.
 */
export function natsTransport(url: string, options: NatsOptions = {}): Transport {
  return natsBroker(url, options)
}
