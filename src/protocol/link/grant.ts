import { clip } from '../../base/text.ts'
import { allowsChannel } from '../../message/channel.ts'
import type { Message } from '../../message/message.ts'
import { CANCEL, GAP, innerType, LOST, REPLY } from '../../message/reserved.ts'

/** What a member may do. */
export interface Grant {
  name: string
  /** `*` stands for any. */
  channels: string[]
  /** Absent: any. */
  types?: string[] | undefined
  publishOnly: boolean
  /** Whether others are expected under this name: workers, or the same server through its players. */
  shared?: boolean
}

const ALWAYS_ALLOWED = new Set([GAP, REPLY, CANCEL, LOST])

export function channelRefusal({ name, channels }: Grant, channel: string): string | undefined {
  if (allowsChannel(channels, channel)) return undefined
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
