import { CraftbusError } from '../base/errors.ts'
import { isBlank, Message } from './message.ts'

// No StoneLib plugin subscribes to these types, so it receives them and does nothing. docs/wire-format.md lists them.
export const GAP = 'craftbus:gap'
/** Like a gap, but for caches alone: a writer is out of reach, and may yet bring its messages. */
export const DOUBT = 'craftbus:doubt'
export const DIRECT = 'craftbus:direct'
export const REQUEST = 'craftbus:request'
export const REPLY = 'craftbus:reply'

// These travel only on brokers and players' connections, where each receiver tracks each sender.
export const HEARTBEAT = 'craftbus:heartbeat'
export const GOODBYE = 'craftbus:goodbye'
/** Asks tracked members for a heartbeat now. */
export const ROLL_CALL = 'craftbus:roll-call'
/** Has the number of an addressed message that went elsewhere. */
export const SKIPPED = 'craftbus:skipped'
/** What a relay cannot hear. A link is told in a frame. */
export const DEAF = 'craftbus:deaf'

// These go only from a link to its relay.
/** The sender dropped messages. The payload is the age of the newest, in milliseconds. */
export const LOST = 'craftbus:lost'
/** The payload is the id of a request that its caller has given up. */
export const CANCEL = 'craftbus:cancel'
/** A save of this key is about to begin. */
export const WRITING = 'craftbus:writing'
/** It has ended, and the relay announces the key. */
export const WRITTEN = 'craftbus:written'

/** The origin of the outbox's messages. No fleet's pattern grants it. */
export const OUTBOX_ORIGIN = 'database'
/** The origin of a relay's own messages. No server id is blank, so no member ignores it. */
export const RELAY_ORIGIN = ''
/** The `to` of a request for all members. */
export const EVERYONE = ''

/** A reply's `error`. The last three come from a relay. */
export const NO_HANDLER = 'no-handler'
export const FAILED = 'failed'
export const NO_MEMBER = 'no-member'
/** Nobody has that id now, but the relay cannot rule out that it is running and about to return. */
export const OUT_OF_REACH = 'out-of-reach'
export const MEMBER_LEFT = 'member-left'

const TRACKING = new Set([HEARTBEAT, GOODBYE, ROLL_CALL, SKIPPED, DEAF])
const ADDRESSED = new Set([DIRECT, REQUEST, REPLY])
const HEARTBEAT_BYTES = Buffer.from(`\0${String.fromCharCode(HEARTBEAT.length)}${HEARTBEAT}`)

/** Of an encoded message, without decoding it. */
export function isHeartbeat(data: Uint8Array): boolean {
  return data[1] === HEARTBEAT.length && HEARTBEAT_BYTES.every((byte, at) => data[at] === byte)
}

export function isReserved(type: string): boolean {
  return type.startsWith('craftbus:')
}

export function requireUserType(type: string): string {
  if (typeof type !== 'string' || isBlank(type)) {
    throw new CraftbusError('INVALID_MESSAGE', 'Message type is required and must not be blank')
  }
  if (isReserved(type)) throw new CraftbusError('INVALID_MESSAGE', 'Types that start with "craftbus:" are reserved')
  return type
}

/** Whether it means something only to a tracker. */
export function isTracking(type: string): boolean {
  return isReserved(type) && TRACKING.has(type)
}

export function isAddressed(type: string): boolean {
  return isReserved(type) && ADDRESSED.has(type)
}

/** A line of JSON, then the user's payload untouched. */
export interface Addressed {
  to: string
  /** The user's type. */
  type: string
  /** Ties a reply to its request, and the end of a write to its start. */
  id?: string
  /** On a reply that carries no result. */
  error?: string
  /** On a request: the milliseconds for which its caller will still wait. */
  ttl?: string
  /** On a request: the runs that are to handle it, among the workers of a name, as `name=run` lines. */
  workers?: string
  payload: string
}

export function packAddressed({ payload, ...header }: Addressed): string {
  return `${JSON.stringify(header)}\n${payload}`
}

export function requestOf(origin: string, request: Addressed, ttlMs: number): Message {
  return new Message(REQUEST, origin, packAddressed({ ...request, ttl: String(Math.max(0, Math.floor(ttlMs))) }))
}

export function unpackAddressed(packed: string): Addressed | undefined {
  const split = packed.indexOf('\n')
  if (split < 0) return undefined
  try {
    const { to, type, id, error, ttl, workers } = JSON.parse(packed.slice(0, split))
    const optional = [id, error, ttl, workers].filter((field) => field !== undefined)
    if ([to, type, ...optional].some((field) => typeof field !== 'string')) return undefined
    return { to, type, id, error, ttl, workers, payload: packed.slice(split + 1) }
  } catch {
    return undefined
  }
}

export function packWorkers(runs: ReadonlyMap<string, string>): string {
  return [...runs].map(([name, run]) => `${name}=${run}`).join('\n')
}

/** The run that a request names for this server id, if it names one. */
export function workerOf({ workers }: Addressed, name: string): string | undefined {
  return workers
    ?.split('\n')
    .find((line) => line.slice(0, line.lastIndexOf('=')) === name)
    ?.slice(name.length + 1)
}

/** The type that the user gave, also where a reserved type wraps it. */
export function innerType({ type, payload }: Pick<Message, 'type' | 'payload'>): string {
  if (type === GAP) return payload || type
  const wraps = type === DIRECT || type === REQUEST || type === WRITING || type === WRITTEN
  return wraps ? (unpackAddressed(payload)?.type ?? type) : type
}
