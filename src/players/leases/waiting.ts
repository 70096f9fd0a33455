import { hasCode } from '../../base/errors.ts'
import { pause } from '../../base/timing.ts'
import type { LeaseRow } from './store.ts'

/** The row is read this often, since the owner may let go without the bus. */
const POLL_MS = 200
const ASK_AGAIN_MS = 50

/**
 * - `free`: the owner has let go, has died, or has no such lease. Or a later newcomer has asked, which taking will show
 * - `failing`: its final save has failed or cannot reach the database, and is still being tried
 * - `silent`: nothing is known
 */
export type Outcome = 'free' | 'failing' | 'silent'

export interface Wait {
  readonly ms: number
  readonly ticket: number
  readonly signal: AbortSignal
  ask(timeout: number): Promise<unknown>
  read(): Promise<LeaseRow | undefined>
}

/** Only a relay that is sure of it may pass for the owner's death. A server without the handler holds no lease. */
const meansGone = (error: unknown): boolean =>
  hasCode(error, 'NO_HANDLER') || (hasCode(error, 'NO_MEMBER') && !error.provisional)

/** Asks an owner to let go, and watches its row, until it has or the time is up. */
export async function waitForOwner({ ms, ticket, signal, ask, read }: Wait): Promise<Outcome> {
  const deadline = performance.now() + ms
  let outcome: Outcome = 'silent'
  const goesOn = (): boolean => outcome !== 'free' && !signal.aborted && performance.now() < deadline

  async function keepAsking(): Promise<void> {
    while (goesOn()) {
      const timeout = Math.max(1, deadline - performance.now())
      const answer = await ask(timeout).catch((error) => meansGone(error) && 'free')
      if (answer === 'free') outcome = answer
      else {
        if (answer === 'failing' && goesOn()) outcome = answer
        await pause(Math.min(answer ? POLL_MS : ASK_AGAIN_MS, deadline - performance.now()))
      }
    }
  }

  async function keepReading(): Promise<void> {
    for (await pause(POLL_MS); goesOn(); await pause(POLL_MS)) {
      const row = await read().catch(() => undefined)
      if (row && (row.owner === undefined || row.ticket !== ticket)) {
        outcome = 'free'
        return
      }
    }
  }

  await Promise.race([keepAsking(), keepReading()])
  return outcome
}
