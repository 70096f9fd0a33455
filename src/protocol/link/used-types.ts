// The types that a linked member has used, which caches re-read if it dies. The member and its relay both keep them.
import type { Message } from '../../message/message.ts'
import { GAP, isReserved } from '../../message/reserved.ts'

export const ALL_TYPES = ''
const MAX_TYPES = 64
const MAX_TYPE_LENGTH = 100
/** The types of craftbus's own directory and leases, which name no row. */
const OWN_TYPES = 'craftbus.'

/** The type whose rows a published message speaks of, if any. */
export function publishedType({ type, payload }: Message): string | undefined {
  if (isReserved(type)) return type === GAP && payload ? payload : undefined
  return type.startsWith(OWN_TYPES) ? undefined : type
}

/** What to add to `types` for this type. A type that does not fit makes the set stand for all types. */
export function entryFor(types: ReadonlySet<string>, type: string): string {
  return types.has(type) || (types.size < MAX_TYPES && type.length <= MAX_TYPE_LENGTH) ? type : ALL_TYPES
}
