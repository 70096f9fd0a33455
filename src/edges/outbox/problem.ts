import { reasonOf } from '../../base/errors.ts'

/** As the doctor shows it. */
export interface Problem {
  id: string
  level: 'fault' | 'note'
  cause: string
  fix: string
}

/** An error's reason, to stand inside a sentence. */
export const clauseOf = (error: unknown): string => reasonOf(error).replace(/\.$/, '')
