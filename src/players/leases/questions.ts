// How a newcomer hurries an owner over the bus. docs/wire-format.md describes the request and its replies.
import { hasCode } from '../../base/errors.ts'
import { pause, within } from '../../base/timing.ts'
import type { MessageBus } from '../../bus/message-bus.ts'
import type { Word } from './wait.ts'

/** An owner that has not let go after this long says so. */
const REPLY_MS = 1000
const TIMEOUT_MS = 2000
const ASK_EVERY_MS = 500

const typeOf = (name: string): string => `craftbus.lease.${name}`

/**
 * `handOver` resolves once this server has let go of a lease that is older than the ticket, and returns undefined if it has
 * no such lease. Returns the function that stops the answering.
 */
export function answerNewcomers(
  bus: MessageBus,
  name: string,
  handOver: (key: string, ticket: number) => Promise<unknown> | undefined,
): () => void {
  return bus.respond(typeOf(name), ({ payload }) => {
    const letGo = handOver(payload.slice(payload.indexOf(' ') + 1), Number.parseInt(payload, 10))
    if (!letGo) return 'none'
    return within(REPLY_MS, 'The hand-over', letGo).then(
      () => 'free',
      () => 'failing',
    )
  })
}

/** Asks the owner to let go until `signal` aborts, and passes on what the bus says each time. */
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
      return reply === 'failing' ? 'working' : 'let-go'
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
