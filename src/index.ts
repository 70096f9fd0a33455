/// <reference types="node" preserve="true" />
export { CraftbusError, type ErrorCode } from './base/errors.ts'
export type { Logger } from './base/logger.ts'
export type { TlsOptions } from './base/tls.ts'
export type { RequestHandler } from './bus/answering.ts'
export type { Replies, RequestOptions } from './bus/asking.ts'
export type { MessageHandler } from './bus/handlers.ts'
export type { BusEvents } from './bus/membership.ts'
export { type BusOptions, MessageBus } from './bus/message-bus.ts'
export { type Topic, type TopicOptions, topic } from './bus/topic.ts'
export type { Gap, GapReason, Member, RosterEntry, RosterUpdate, Subscription, Transport } from './bus/transport.ts'
export type { TopicHandler } from './bus/typed.ts'
export type { Rows } from './cache/database.ts'
export {
  type BatchedCacheOptions,
  type CacheEvents,
  SyncedCache,
  type SyncedCacheOptions,
} from './cache/synced-cache.ts'
export type { RelayLinkOptions } from './link/relay-connection.ts'
export { relayLink } from './link/relay-link.ts'
export { Message } from './message/message.ts'
