import type { Finding } from '../../base/finding.ts'
import { groupBy } from '../../base/group-by.ts'
import { RECENT_MS } from '../../base/timing.ts'
import { describeTrouble } from '../event-text.ts'
import type { Facts } from '../facts.ts'

const CHECKS = {
  taken: {
    check: 'lease-taken',
    fix: 'What the old owner had not saved is lost. See why it died, froze or could not reach the database.',
  },
  failing: {
    check: 'save-failing',
    fix: "That player cannot join another server until it succeeds. The server's log has the database's error.",
  },
  lost: { check: 'lease-lost', fix: "The player has the data of the last save. The server's log says why." },
  unknown: { check: 'save-unknown', fix: "Look at the player's row before you refund anything." },
}

/** One finding for each server and kind of trouble, since a crash costs every lease that the server held. */
export function* checkLeases({ leaseReports = [] }: Facts): Generator<Finding> {
  const recent = leaseReports.filter(({ msAgo }) => msAgo < RECENT_MS)
  for (const reports of groupBy(recent, ({ what, from, server }) => `${what} ${from ?? server}`).values()) {
    const [latest] = reports
    const { what, lease, key, from, server, time } = latest
    if (what === 'saved') continue
    const others = reports.length > 1 ? ` The status page lists ${reports.length - 1} more from these ten minutes.` : ''
    yield {
      id: `${CHECKS[what].check}/${from ?? server}`,
      level: 'fault',
      members: [...new Set([from ?? server, ...reports.map((report) => report.server)])],
      times: reports.length,
      cause: `The ${lease} of ${key}, at ${time}: ${describeTrouble(latest)}.${others}`,
      fix: CHECKS[what].fix,
    }
  }
}
