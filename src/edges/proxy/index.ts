/// <reference types="node" preserve="true" />
export type { PacketIds } from '../../protocol/versions.ts'
export type { Endpoint, Envelope, Outcome, Source } from '../../relay/envelope.ts'
export { ProxyMessageRelay, type ProxyServer, type Route } from '../../relay/proxy-message-relay.ts'
export type { ProxyKind } from './context.ts'
export { InlineProxy, type InlineProxyOptions } from './inline-proxy.ts'
export type { Limits } from './limits.ts'
export type { ServerOptions } from './proxy-edge.ts'
