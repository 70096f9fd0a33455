/// <reference types="node" preserve="true" />
export type { PacketIds } from '../../protocol/versions.ts'
export type { Outcome } from '../../relay/delivery.ts'
export type { Envelope, Source } from '../../relay/envelope.ts'
export type { ProxyKind } from './context.ts'
export { InlineProxy, type InlineProxyOptions } from './inline-proxy.ts'
export type { Limits } from './limits.ts'
export type { ServerOptions } from './proxy-edge.ts'
export { type Endpoint, ProxyMessageRelay, type ProxyServer, type Route } from './proxy-message-relay.ts'
