// How a newcomer hurries an owner over the bus. docs/wire-format.md describes the request and its replies.
import { hasCode } from '../../base/errors.ts'
import { pause, within } from '../../base/timing.ts'
import type { MessageBus } from '../../bus/message-bus.ts'
import { LEASE_TYPE } from '../../message/lease-trouble.ts'
import type { Word } from './silence.ts'

/** An owner that has not let go after this long says so. */
const REPLY_MS = 1000
const TIMEOUT_MS = 2000
const ASK_EVERY_MS = 500

/** In a question, this ticket only asks whether the server has the lease. */
export const NO_TICKET = 0

export const typeOf = (name: string): string => LEASE_TYPE + name

/** The leases of the server that is asked. */
interface Asked {
  has(key: string): boolean
  /** Resolves once this server has let go of a lease that is older than the ticket. Undefined if it has no such lease. */
  handOver(key: string, ticket: number): Promise<unknown> | undefined
}

/** Returns the function that stops the answering. */
export function answerNewcomers(bus: MessageBus, name: string, holdings: Asked): () => void {
  return bus.respond(typeOf(name), ({ payload }) => {
    const [ticket, key] = [Number.parseInt(payload, 10), payload.slice(payload.indexOf(' ') + 1)]
    if (ticket === NO_TICKET) return holdings.has(key) ? 'held' : 'none'
    const letGo = holdings.handOver(key, ticket)
    if (!letGo) return 'none'
    return within(REPLY_MS, 'The hand-over', letGo).then(
      () => 'free',
      () => 'failing',
    )
  })
}

/** Asks the owner until `signal` aborts, and passes on what the bus says each time. */
export async function keepAsking(
  bus: MessageBus,
  { name, key, ticket, owner }: { name: string; key: string; ticket: number; owner: string },
  signal: AbortSignal,
  hear: (word: Word) => void,
): Promise<void> {
  async function ask(): Promise<Word> {
    if (owner !== bus.serverId && !bus.connected) return 'unknown'
    try {
      const reply = await bus.request(owner, typeOf(name), `${ticket} ${key}`, { timeout: TIMEOUT_MS, signal })
      const hasLease = ticket === NO_TICKET ? reply !== 'none' : reply === 'failing'
      return hasLease ? 'working' : 'let-go'
    } catch (error) {
      return hasCode(error, 'NO_HANDLER') || (hasCode(error, 'NO_MEMBER') && !error.provisional) ? 'absent' : 'unknown'
    }
  }
  while (!signal.aborted) {
    const again = pause(ASK_EVERY_MS)
    hear(await ask())
    if (!signal.aborted) await again
  }
}
