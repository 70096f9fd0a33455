import type { Finding } from '../../base/finding.ts'
import { OUTBOX_ORIGIN } from '../../message/reserved.ts'
import type { Facts } from '../facts.ts'

/** Four seconds' work for a healthy reader. */
const LARGE_BACKLOG = 100_000

export function* checkOutbox({ outbox, outboxFindings = [], broker, backends }: Facts): Generator<Finding> {
  if (!outbox) return
  const { role, backlog, lastError, lastRejection, stalledMs } = outbox
  if (role === 'down' && lastError)
    yield { id: 'outbox-down', level: 'fault', cause: lastError.cause, fix: lastError.fix }
  if (stalledMs !== undefined) {
    yield {
      id: 'outbox-stalled',
      level: 'fault',
      cause: "The outbox's database is connected, but has not answered for some seconds. Its rows wait until it does.",
      fix: 'See whether the database has frozen, or something holds a lock on the outbox table.',
    }
  }
  yield* outboxFindings
  if (role === 'standby' && !broker) {
    yield {
      id: 'outbox-unshared',
      level: 'fault',
      cause: "Another relay reads the outbox, and with no broker between the two, this relay's members hear no row.",
      fix: 'Give both relays the same [broker], or stop the other one.',
    }
  }
  if (backlog !== null && backlog >= LARGE_BACKLOG) {
    yield {
      id: 'outbox-backlog',
      level: 'note',
      cause: `${backlog} rows wait in the outbox, and a new row waits behind them.`,
      fix: 'This passes by itself after a bulk edit. If it lasts, rows are written faster than a relay publishes them.',
    }
  }
  if (lastRejection) {
    yield {
      id: 'outbox-rejected',
      level: 'fault',
      cause: `In the last ten minutes: ${lastRejection}.`,
      fix: "Correct what writes such rows. The relay's log has their ids.",
    }
  }
  for (const { name, live } of backends) {
    if (!live?.origins.some(([, id]) => id === OUTBOX_ORIGIN)) continue
    yield {
      id: `outbox-id/${name}`,
      level: 'fault',
      cause: `${name} sends under the server id "${OUTBOX_ORIGIN}", so it ignores the outbox's messages as its own.`,
      fix: "Give it another server id in its plugin's config.",
    }
  }
}
