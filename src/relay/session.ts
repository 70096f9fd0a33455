import type { Trailer } from '../message/trailer.ts'
import type { Audience } from './stream.ts'

/** For this long after a relay or a route is back, members may still be redialling. */
export const SETTLE_MS = 4000

/**
 * - `linked`
 * - `away`: its link has ended with no goodbye, and it may be back at once
 * - `left`: the others have been told that it is gone
 * - `doubted`: caches have re-read what it may have changed. It can still resume
 */
export type Presence = 'linked' | 'away' | 'left' | 'doubted'

/** What the relay knows of one bus, over all its links. It is plain data, so that a clean stop can hand it on. */
export interface Session {
  readonly key: string
  readonly name: string
  /** The `[services]` section of its token. */
  readonly section: string
  /** For its own messages. */
  readonly audience: Audience
  presence: Presence
  /** When `presence` next changes, unless it links. */
  dueAt: number
  /** When its last link ended, and whether it may have gone on working unheard since. */
  ended: { at: number; silent: boolean } | undefined
  /** When it last linked after an outage. */
  returnedAt: number

  track: boolean
  publishOnly: boolean
  shared: boolean
  /** The types of request that it handles. A client may not say. */
  responds: readonly string[] | undefined
  /** It is stopping, and would rather not have requests. */
  leaving: boolean

  /** The one that it last showed, and the one that it was then given. It has one of the two. */
  epochs: string[]
  /** Its messages, since it last started counting. */
  received: number
  /** When it last had reason to re-read everything. */
  rereadAt: number
  /** Of the direct messages for its name, the newest that is no longer held. */
  droppedUpTo: number
  /** Up to this offset, what came from the broker may have reached it through another relay. */
  skipsBrokerUpTo: number

  /** The types that it has published by hand, and those of its `update`s. */
  readonly published: Set<string>
  readonly updated: Set<string>
  /** By id, the saves that it has begun and not ended. */
  readonly writes: Map<string, { type: string; key: string }>

  /** What the relay numbers its messages under, for those outside, and when it next sends a heartbeat. */
  run: Trailer
  beatAt: number
}

export const isPresent = ({ presence }: Session): boolean => presence === 'linked' || presence === 'away'
