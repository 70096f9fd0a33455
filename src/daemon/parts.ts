import type { Logger } from '../base/logger.ts'
import type { Bridge } from '../edges/broker/bridge.ts'
import type { LinkEdge } from '../edges/link/link-edge.ts'
import type { OutboxEdge } from '../edges/outbox/outbox-edge.ts'
import type { ProxyEdge } from '../edges/proxy/proxy-edge.ts'
import type { Feed } from '../observe/feed.ts'
import type { MemberHistory } from '../observe/member-history.ts'
import type { Monitor } from '../observe/monitor.ts'
import type { Tap } from '../observe/tap.ts'
import type { Relay } from '../relay/relay.ts'
import type { Config } from './config.ts'
import { isAdmin, type Secrets } from './secrets.ts'

/** A running relay, as its HTTP side reads it. A reload replaces some of these, so read them at each use. */
export interface RelayParts {
  readonly config: Config
  readonly secrets: Secrets
  readonly logger: Logger
  readonly core: Relay
  readonly proxy: ProxyEdge
  readonly links: LinkEdge
  readonly bridge: Bridge | undefined
  readonly outbox: OutboxEdge | undefined
  readonly monitor: Monitor
  readonly history: MemberHistory
  readonly feed: Feed
  readonly taps: Set<Tap>
}

export function hasToken({ secrets, links }: RelayParts, authorization: string | undefined): boolean {
  return isAdmin(secrets, authorization) || links.services.find(authorization) !== undefined
}
