import type { Finding } from '../base/finding.ts'
import { groupBy } from '../base/group-by.ts'

/** Fewer than this with one cause are each told in full. */
const MANY = 4

export interface FindingGroup {
  first: Finding
  /** The others from the same check, at the same level, with the same cause. */
  alike: Finding[]
}

/** The cause, without whom it is about, their address, and how often it happened. */
export function likenessOf({ id, level, cause }: Finding): string {
  const [check, ...subjects] = id.split('/')
  const names = subjects.filter(Boolean).map((subject) => subject.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'))
  const particulars = [...names.map((name) => `(?<!\\w)${name}(?!\\w)`), '\\S+:\\d+', '\\d+ [a-z]+', '\\d+']
  return `${level} ${check} ${cause.replace(new RegExp(particulars.join('|'), 'g'), '')}`
}

/** For a finding whose cause is folded away. */
export const titleOf = ({ id, times = 1 }: Finding): string => (times > 1 ? `${id} (${times} times)` : id)

/** So that 300 empty servers do not bury the one that is down. */
export function groupFindings(findings: Finding[]): FindingGroup[] {
  return [...groupBy(findings, likenessOf).values()].flatMap((same) =>
    same.length < MANY ? same.map((first) => ({ first, alike: [] })) : { first: same[0], alike: same.slice(1) },
  )
}
