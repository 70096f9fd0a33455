import type { ForeignKey } from './schema.ts'
import { sameName, type Watch, watchesColumn } from './watch.ts'

/** A change to the parent of `path[0]` that reaches a watched table, and fires none of its triggers. */
export interface Cascade {
  event: 'DELETE' | 'UPDATE'
  /** From the changed table down to the watched one. */
  path: [ForeignKey, ...ForeignKey[]]
  /** Whether following `path` finds every row that is reached. If not, the change costs a gap. */
  byKey: boolean
}

/** What matters in one table: its deletes, or updates of some columns, or both. */
interface Interest {
  table: string
  deletes: boolean
  updates(column: string): boolean
  below: Cascade | undefined
}

/** Climbs the foreign keys from a watched table, each once for each event. */
export function cascadesInto(watch: Watch, foreignKeys: readonly ForeignKey[]): Cascade[] {
  const found: Cascade[] = []
  let ways: 'one' | 'several' = 'one'
  const interests: Interest[] = [
    { table: watch.table, deletes: true, updates: (column) => watchesColumn(watch, column), below: undefined },
  ]
  for (const interest of interests) {
    for (const key of foreignKeys.filter(({ table }) => table === interest.table)) {
      for (const event of eventsThatMatter(key, interest)) {
        if (found.some((other) => other.path[0] === key && other.event === event)) {
          // A loop, or two ways down from one key. One path does not find all the rows then.
          if (event === 'DELETE') ways = 'several'
          continue
        }
        const { below } = interest
        const byKey = event === 'DELETE' && (below?.byKey ?? true)
        const cascade: Cascade = { event, path: [key, ...(below?.path ?? [])], byKey }
        found.push(cascade)
        if (key.parentDatabase !== undefined) continue
        interests.push({
          table: key.parent,
          deletes: event === 'DELETE',
          updates: (column) => event === 'UPDATE' && key.parentColumns.some((name) => sameName(name, column)),
          below: cascade,
        })
      }
    }
  }
  return ways === 'one' ? found : found.map((cascade) => ({ ...cascade, byKey: false }))
}

function* eventsThatMatter(key: ForeignKey, { deletes, updates }: Interest): Generator<Cascade['event']> {
  const matters = { deletes, updates: key.columns.some(updates), nothing: false }
  if (matters[key.onDelete]) yield 'DELETE'
  if (matters[key.onUpdate]) yield 'UPDATE'
}
