import type { Finding } from '../../base/finding.ts'
import { RECENT_MS } from '../../base/timing.ts'
import type { Facts } from '../facts.ts'
import type { Departure } from '../report.ts'

const MANY_CRASHES = 3

export const isCrashLooping = ({ crashes }: Departure): boolean => crashes >= MANY_CRASHES

/** A member that only a pattern names may die without fault, as minigames do. */
export function* checkDepartures({ departures = [], missing = [] }: Facts): Generator<Finding> {
  for (const { name, isExpected } of missing) {
    yield {
      id: `member-missing/${name}`,
      level: isExpected ? 'fault' : 'note',
      members: [name],
      cause: `The config names ${name}, which has not linked or posted since the relay started.`,
      fix: 'Start it, and see its log if it cannot link. If it is no longer used, take its name out of the config.',
    }
  }
  for (const departure of departures) {
    const { name, how, named, back, crashes, msAgo } = departure
    if (isCrashLooping(departure)) {
      yield {
        id: `crash-loop/${name}`,
        level: 'fault',
        members: [name],
        times: crashes,
        cause: `${name} has died ${crashes} times in the last ten minutes, each within a minute of linking.`,
        fix: 'Its own log says why. If it is a short job, have it call unregister() before it exits.',
      }
    } else if (back) continue
    else if (how === 'silent' && (named || msAgo < RECENT_MS)) {
      yield {
        id: `member-hung/${name}`,
        level: named ? 'fault' : 'note',
        members: [name],
        cause: `${name} stopped answering with its connection still open, and has not linked again.`,
        fix: 'Its process has frozen, or its machine or network has gone. Restart it. This clears when it links.',
      }
    } else if (how === 'closed' && named) {
      yield {
        id: `member-died/${name}`,
        level: 'fault',
        members: [name],
        cause: `The link of ${name} ended with no goodbye, and it has not linked again.`,
        fix: 'Start it, and see its log for why it ended. If it is meant to exit, have it call unregister() first. This clears when it links.',
      }
    }
  }
}
