// The link's handshake and text frames. docs/link.md describes them for other implementations.
import { escape as escapeQuery, unescape as unescapeQuery } from 'node:querystring'
import { clip } from '../base/text.ts'
import type { RosterUpdate } from '../bus/transport.ts'
import type { Message } from '../message/message.ts'
import { GAP, GOODBYE, HEARTBEAT, innerType, REPLY } from '../message/reserved.ts'

export const SUBPROTOCOL = 'craftbus.v1'
export const MAX_FRAME_BYTES = 128 * 1024

/** Each holds percent-encoded UTF-8. */
export const HEADERS = {
  name: 'craftbus-name',
  /** The same on each of one client's reconnects, so that the relay can end the link that it replaces. */
  client: 'craftbus-client',
  reason: 'craftbus-reason',
} as const

/** Through bytes, which replaces half of a surrogate pair. */
export function encodeHeader(text: string): string {
  return escapeQuery(Buffer.from(text).toString())
}

export function decodeHeader(value: string | string[] | undefined): string | undefined {
  return typeof value === 'string' ? unescapeQuery(value) : undefined
}

/** What a member may do. */
export interface Grant {
  name: string
  channels: string[]
  /** Absent: any. */
  types?: string[] | undefined
  publishOnly: boolean
  /** Whether others are expected under this name: workers, or the same server through its players. */
  shared?: boolean
}

/** Each side ignores an `op` or a field that it does not know. */
export type ToMember =
  | ({ op: 'grant' } & Grant)
  | ({ op: 'roster'; channel: string } & RosterUpdate)
  | { op: 'refused'; channel: string; reason: 'malformed' | 'not-allowed'; type?: string | undefined; message: string }
  | { op: 'warning'; channel: string; message: string }

export type ToRelay =
  | { op: 'subscribe'; channel: string; heartbeats?: 'roster' | 'none'; responds?: string[] | undefined }
  | { op: 'responds'; channel: string; responds: string[] | undefined }
  | { op: 'leaving' | 'unsubscribe'; channel: string }

const ALWAYS_ALLOWED = new Set([HEARTBEAT, GOODBYE, GAP, REPLY])

export function channelRefusal({ name, channels }: Grant, channel: string): string | undefined {
  if (channels.includes(channel)) return undefined
  return `The service ${name} may not use the channel ${channel}, only ${channels.join(', ')}`
}

export function originRefusal({ name }: Pick<Grant, 'name'>, origin: string): string | undefined {
  if (origin === name) return undefined
  return `The token belongs to the service ${name}, so the server id cannot be ${clip(origin, 100)}`
}

/** Both ends judge a message by this, so that `publish` can return false for what the relay would turn away. */
export function messageRefusal(grant: Grant, message: Message): string | undefined {
  const { name, types } = grant
  const type = types ? innerType(message) : ''
  if (!types || (type === message.type && ALWAYS_ALLOWED.has(type)) || types.includes(type)) {
    return originRefusal(grant, message.origin)
  }
  return `The service ${name} may not publish that type, only ${types.join(', ') || 'none'}`
}
