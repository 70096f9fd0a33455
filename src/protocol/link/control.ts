// The link's handshake and text frames. docs/link.md describes them for other implementations.
import { escape as escapeQuery, unescape as unescapeQuery } from 'node:querystring'
import type { Gap } from '../../message/gap.ts'
import type { Deafness } from '../tracking/deafness.ts'
import type { Grant } from './grant.ts'

export const SUBPROTOCOL = 'craftbus.v1'
/** For this long a sender holds a message, and a relay keeps it and the place of a link that has ended. */
export const RESUME_MS = 60_000

/** A client leaves out a list of request types whose JSON is longer. */
export const MAX_RESPONDS_LENGTH = 32_768

/** Each holds percent-encoded UTF-8. */
export const HEADERS = {
  name: 'craftbus-name',
  /** The same on each of one client's reconnects. */
  client: 'craftbus-client',
  /** The channel that the client is about to subscribe to. It serves only to explain a link that ends before that. */
  channel: 'craftbus-channel',
  reason: 'craftbus-reason',
} as const

/** Through bytes, which replaces half of a surrogate pair. */
export function encodeHeader(text: string): string {
  return escapeQuery(Buffer.from(text).toString())
}

export function decodeHeader(value: string | string[] | undefined): string | undefined {
  return typeof value === 'string' ? unescapeQuery(value) : undefined
}

/** What a member asks to resume from. At its first link it has no position. */
export interface Resume {
  epoch?: string | undefined
  offset?: number | undefined
  /** Milliseconds since it last heard a relay, or since it first failed to reach one. */
  away?: number | undefined
}

export interface Subscribe {
  op: 'subscribe'
  channel: string
  /** Without it, the link is sent only messages, and starts anew each time. */
  resume?: Resume | undefined
  /** Whether it is among the others' members, and is told of them. */
  track?: boolean | undefined
  responds?: string[] | undefined
  /** The types that the member has used, for a relay that does not know it. */
  used?: { published: string[]; updated: string[] } | undefined
}

export type ToRelay =
  | Subscribe
  | { op: 'responds'; channel: string; responds: string[] | undefined }
  | { op: 'leaving' | 'unsubscribe'; channel: string }

/** What a stream holds besides messages. */
export type News =
  /** `doubted` says that caches have re-read already, after a `craftbus:doubt`. */
  | ({ op: 'gap'; doubted?: true } & Gap)
  /** `left` comes first. After `settled`, a member that has not been named since the subscription is gone. */
  | { op: 'members'; left: string[]; joined: string[]; settled?: true | undefined }
  | { op: 'deaf'; deaf: Deafness[] }

export interface Subscribed {
  op: 'subscribed'
  epoch: string
  offset: number
  /** Whether it will be given all that it missed. */
  resumed: boolean
  /** How many of its messages the relay has had. Absent if the relay does not know it, and counts from 0. */
  confirmed?: number | undefined
  /** False while members of an earlier relay may still be on their way back. */
  settled: boolean
  deaf: Deafness[]
}

/** Each side ignores an `op` or a field that it does not know. */
export type ToMember =
  | ({ op: 'grant'; resumes: true } & Grant)
  | ({ channel: string } & (
      | Subscribed
      | (News & { offset: number })
      /** Part of the whole list, ahead of a `subscribed` that does not resume. */
      | { op: 'present'; names: string[] }
      | { op: 'confirmed'; confirmed: number; offset: number }
      | { op: 'refused'; reason: string; type?: string | undefined; message: string }
      | { op: 'warning'; message: string }
    ))
