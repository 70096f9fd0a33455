import type { StandardSchemaV1 } from '@standard-schema/spec'
import { clip } from './text.ts'

/** What a schema found wrong, in one line. */
export function describeIssues(issues: readonly StandardSchemaV1.Issue[]): string {
  const lines = issues.map(({ path = [], message }) => {
    const keys = path.map((step) => String(typeof step === 'object' ? step.key : step))
    return keys.length > 0 ? `${keys.join('.')}: ${message}` : message
  })
  return clip(lines.join('; '), 300)
}
