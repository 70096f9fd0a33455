// The sending half of tracking. A `Trailer` is the whole state of a run: its id, and the last number given out.
import { randomBytes } from 'node:crypto'
import { encodedSize, MAX_MESSAGE_BYTES, Message, writeMessage } from '../../message/message.ts'
import { GOODBYE, HEARTBEAT, REPLY } from '../../message/reserved.ts'
import { TRAILER_BYTES, type Trailer, withTrailer } from '../../message/trailer.ts'

/** At most 22 a second from 100 members, and soon enough for a loss to show within ten seconds. */
export const HEARTBEAT_MS = { min: 4600, spread: 400 }
/** However often the roll is called. */
export const ROLL_CALL_PAUSE_MS = 1000
const SHARED = 'shared'
/** A longer list is left out, and its member taken for one that may handle any type. */
const MAX_RESPONDS_LENGTH = 400

/** What a heartbeat says of its run. */
export interface RunTraits {
  /** Others are expected under its id. */
  shared: boolean
  /** A relay speaks for it, and announces its losses and its death. */
  relayed?: boolean
  /** The types of request that it handles, if it says. */
  responds?: readonly string[] | undefined
}

/** Runs that one relay speaks for start with that relay's `prefix`. */
export function newRun(prefix = ''): Trailer {
  return { run: prefix + randomBytes(8 - prefix.length / 2).toString('hex'), sequence: 0 }
}

/**
 * Encodes a message under the run's next number. A reply has none, since it goes to one member and its caller notices
 * its loss. Nor has a message that leaves no room for one.
 */
export function numbered(run: Trailer, message: Message, size = encodedSize(message)): Buffer {
  if (message.type === REPLY || size + TRAILER_BYTES > MAX_MESSAGE_BYTES) return writeMessage(message, size)
  run.sequence++
  return withTrailer(message, size, run)
}

export function heartbeat(run: Trailer, origin: string, { shared, relayed, responds }: RunTraits): Buffer {
  const listed = JSON.stringify(responds ?? null).length <= MAX_RESPONDS_LENGTH ? responds : undefined
  const payload = relayed ? JSON.stringify({ shared, relayed, responds: listed }) : shared ? SHARED : ''
  return repeat(run, new Message(HEARTBEAT, origin, payload))
}

export function goodbye(run: Trailer, origin: string): Buffer {
  return repeat(run, new Message(GOODBYE, origin))
}

export function readTraits(payload: string): RunTraits {
  if (!payload.startsWith('{')) return { shared: payload === SHARED }
  try {
    const { shared, relayed, responds } = JSON.parse(payload)
    return {
      shared: shared === true,
      relayed: relayed === true,
      responds: Array.isArray(responds) && payload.length <= 2 * MAX_RESPONDS_LENGTH ? responds : undefined,
    }
  } catch {
    return { shared: false }
  }
}

/** Under the last number given out. */
export function repeat(run: Trailer, message: Message): Buffer {
  return withTrailer(message, encodedSize(message), run)
}
