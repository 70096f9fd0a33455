// What the config and the flags of `outbox sql` both refuse.
import { CraftbusError } from '../../base/errors.ts'
import { straySpaceIn } from '../../base/text.ts'
import { requireUserType } from '../../message/reserved.ts'
import { requireQuotable } from './sql-text.ts'
import { MAX_TYPE_LENGTH, TABLE } from './table.ts'

export function requireWatchable(table: string): string {
  if (table.toLowerCase() !== TABLE) return requireQuotable(table)
  throw new CraftbusError('INVALID_ARGUMENT', 'The table must be one of your own, not the outbox')
}

export function requireWatchType(type: string): string {
  if (requireUserType(type).length <= MAX_TYPE_LENGTH) return requireQuotable(type)
  throw new CraftbusError('INVALID_ARGUMENT', `The type may have at most ${MAX_TYPE_LENGTH} characters`)
}

/** A config with such a type still loads, so this is checked only where a trigger is about to get it. */
export function requireNoStraySpace(type: string): string {
  const problem = straySpaceIn(type)
  if (problem)
    throw new CraftbusError('INVALID_ARGUMENT', `Nothing was changed, because the type ${problem}. Remove it`)
  return type
}
