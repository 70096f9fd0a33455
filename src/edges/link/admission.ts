import type { Message } from '../../message/message.ts'
import { innerType } from '../../message/reserved.ts'
import { channelRefusal, type Grant, messageRefusal } from '../../protocol/link/grant.ts'
import type { Budget } from '../../relay/budget.ts'
import { type Envelope, type Label, labelOf, type Source } from '../../relay/envelope.ts'
import type { Router } from '../../relay/router.ts'
import type { Session } from '../../relay/session.ts'

/** Whoever holds a token. */
export interface Publisher extends Source {
  readonly grant: Grant
  /** The admin has none. */
  readonly budget?: Budget
  /** When it last had a message refused, by reason. */
  readonly refusedAt?: Record<Refusal['reason'], number>
}

export interface Refusal {
  reason: 'malformed' | 'not-allowed'
  message: string
  type?: string | undefined
}

interface Arrival {
  channel: string
  data: Uint8Array
  /** Null if the data is none. */
  message: Message | null
  session?: Session | undefined
}

/** The one way in for a message, by link or by HTTP. Returns what to route, or why not, having counted the drop. */
export function admit(
  router: Router,
  from: Publisher,
  { channel, data, message, session }: Arrival,
): (Envelope & { label: Label }) | Refusal {
  const problem = message
    ? (channelRefusal(from.grant, channel) ?? messageRefusal(from.grant, message))
    : 'The bytes are not a message'
  if (message && !problem) return { channel, data, from, sender: from.name, label: labelOf(message), session }
  const reason = message ? 'not-allowed' : 'malformed'
  if (from.refusedAt) from.refusedAt[reason] = performance.now()
  router.settle({ channel, data, from, sender: from.name, label: message ? labelOf(message) : undefined }, from, reason)
  return { reason, message: problem as string, type: message ? innerType(message) : undefined }
}
