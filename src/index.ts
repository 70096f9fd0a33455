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
export type { Attempt, IfUnsent, Member, Subscription, Transport, Write } from './bus/transport.ts'
export type { TopicHandler } from './bus/typed.ts'
export type { Rows } from './cache/reads.ts'
export {
  type BatchedCacheOptions,
  type CacheEvents,
  SyncedCache,
  type SyncedCacheOptions,
} from './cache/synced-cache.ts'
export type { Gap, GapReason } from './message/gap.ts'
export { Message } from './message/message.ts'
export type { Addressed } from './message/reserved.ts'
export type { Player } from './players/claims.ts'
export { PlayerDirectory } from './players/directory.ts'
export type { LeaseDatabase } from './players/leases/arguments.ts'
export type { EndReason, Lease, LeaseEvents, Source } from './players/leases/lease.ts'
export { Leases, type LeasesOptions } from './players/leases/leases.ts'
export type { MysqlConnection, MysqlPool } from './players/leases/mysql.ts'
export type { SqliteDatabase } from './players/leases/sqlite.ts'
export type { DirectoryEvents } from './players/movements.ts'
export { relayLink } from './transports/link/relay-link.ts'
export type { RelayLinkOptions } from './transports/link/relay-socket.ts'
