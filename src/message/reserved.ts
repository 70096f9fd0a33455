import type { Message } from './message.ts'

// No StoneLib plugin subscribes to these types, so Java members receive them and do nothing.
export const HEARTBEAT = 'craftbus:heartbeat'
export const GOODBYE = 'craftbus:goodbye'
export const GAP = 'craftbus:gap'
export const DIRECT = 'craftbus:direct'
export const REQUEST = 'craftbus:request'
export const REPLY = 'craftbus:reply'
/** Takes the place, and the number, of a request that another worker got. */
export const SKIPPED = 'craftbus:skipped'
/** Asks tracked members for a heartbeat now. */
export const ROLL_CALL = 'craftbus:roll-call'

/** The origin of the outbox's messages. No fleet's pattern grants it. */
export const OUTBOX_ORIGIN = 'database'
/** The `to` of a request for all members. No server id is blank. */
export const EVERYONE = ''
/** A reply's `error`. */
export const NO_HANDLER = 'no-handler'
export const FAILED = 'failed'
/** The payload of a heartbeat from a member that expects others under its id. */
export const SHARED_ID = 'shared'

const HEARTBEAT_BYTES = Buffer.from(`\0${String.fromCharCode(HEARTBEAT.length)}${HEARTBEAT}`)

/** Of an encoded message, without decoding it. */
export function isHeartbeat(data: Uint8Array): boolean {
  return data[1] === HEARTBEAT.length && HEARTBEAT_BYTES.every((byte, at) => data[at] === byte)
}

export function isReserved(type: string): boolean {
  return type.startsWith('craftbus:')
}

/** The payload of a direct message, request or reply: a line of JSON, then the user's payload untouched. */
export interface Addressed {
  to: string
  /** The user's type. */
  type: string
  /** Ties a reply to its request. */
  id?: string
  /** On a reply that carries no result. */
  error?: string
  payload: string
}

export function packAddressed({ payload, ...header }: Addressed): string {
  return `${JSON.stringify(header)}\n${payload}`
}

export function unpackAddressed(packed: string): Addressed | undefined {
  const split = packed.indexOf('\n')
  if (split < 0) return undefined
  try {
    const { to, type, id = '', error = '' } = JSON.parse(packed.slice(0, split))
    if ([to, type, id, error].some((field) => typeof field !== 'string')) return undefined
    return { to, type, id, error, payload: packed.slice(split + 1) }
  } catch {
    return undefined
  }
}

/** The type that the user gave, for a direct message, a request or a gap of one type too. */
export function innerType({ type, payload }: Message): string {
  if (type === GAP) return payload || type
  return type === DIRECT || type === REQUEST ? (unpackAddressed(payload)?.type ?? type) : type
}
