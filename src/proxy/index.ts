/// <reference types="node" preserve="true" />
export { ProxyMessageRelay } from '../relay/proxy-message-relay.ts'
export type { Endpoint, Envelope, Outcome, ProxyServer } from '../relay/proxy-server.ts'
export { InlineProxy, type InlineProxyOptions } from './inline-proxy.ts'
