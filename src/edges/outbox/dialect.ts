import type { Cascade } from './cascades.ts'
import type { Event, Trigger } from './schema.ts'
import type { Watch } from './watch.ts'

/** The check compares a trigger with the text that these give, so a change to them asks every user to install again. */
export interface Dialect {
  createTable: string
  /** The one trigger on the outbox table itself. */
  keeper: Omit<Trigger, 'name'> & { role: 'prunes' | 'shows-definer' }
  rowTrigger(watch: Watch, event: Event): string
  /** Absent where cascades fire triggers. */
  cascadeTrigger?(watch: Watch, cascade: Cascade): string
  /** For triggers that are made without a look at the schema: what must succeed first. */
  guards(watch: Watch): string[]
  /** For the database's own shell. */
  script(statements: string[], watches: readonly Watch[]): string
}
