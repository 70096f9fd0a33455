import type { Finding } from '../base/finding.ts'
import { matches } from '../base/text.ts'
import { checkBackends } from './checks/backends.ts'
import { checkChannels } from './checks/channels.ts'
import { checkDepartures } from './checks/departures.ts'
import { checkLeases } from './checks/leases.ts'
import { checkMembers } from './checks/members.ts'
import { checkOutbox } from './checks/outbox.ts'
import { checkProxyFile } from './checks/proxy-file.ts'
import { checkRelay } from './checks/relay.ts'
import type { Facts } from './facts.ts'

const CHECKS = [
  checkRelay,
  checkBackends,
  checkDepartures,
  checkMembers,
  checkLeases,
  checkChannels,
  checkProxyFile,
  checkOutbox,
]

/** Names what the facts show, with its fix: first the faults, then the notes, and of each the most frequent first. */
export function diagnose(facts: Facts): Finding[] {
  const ignored = ({ id }: Finding): boolean => facts.ignore.some((entry) => matches(entry, id))
  const findings = CHECKS.flatMap((check) => [...check(facts)]).filter((finding) => !ignored(finding))
  return findings.toSorted(
    (a, b) => Number(a.level === 'note') - Number(b.level === 'note') || (b.times ?? 0) - (a.times ?? 0),
  )
}
