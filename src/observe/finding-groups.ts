import type { Finding } from './report.ts'

/** Fewer than this from one check are each told in full. */
const MANY = 4

export interface FindingGroup {
  first: Finding
  /** The ids of the others from the same check, at the same level. */
  alike: string[]
}

/** So that 300 empty servers do not bury the one that is down. */
export function groupFindings(findings: Finding[]): FindingGroup[] {
  const byCheck = new Map<string, Finding[]>()
  for (const finding of findings) {
    const key = `${finding.level} ${finding.id.split('/')[0]}`
    byCheck.set(key, [...(byCheck.get(key) ?? []), finding])
  }
  return [...byCheck.values()].flatMap((same) =>
    same.length < MANY
      ? same.map((first) => ({ first, alike: [] }))
      : { first: same[0] as Finding, alike: same.slice(1).map(({ id }) => id) },
  )
}
