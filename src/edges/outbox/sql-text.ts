// What the SQL of both databases has in common.
import { CraftbusError } from '../../base/errors.ts'
import { printable } from '../../base/text.ts'
import { GAP } from '../../message/reserved.ts'
import type { Dialect } from './dialect.ts'
import { EVENTS, type Event, type Trigger } from './schema.ts'
import { TABLE } from './table.ts'
import { digestOf, type Watch } from './watch.ts'

export const INSERT = `INSERT INTO ${TABLE} (channel, type, payload)`

/** A backslash means one thing to a client, another to the server, and a third under NO_BACKSLASH_ESCAPES. */
export function requireQuotable(text: string): string {
  if (text !== '' && printable(text) === text && !text.includes('\\')) return text
  throw new CraftbusError('INVALID_ARGUMENT', `"${text}" is empty, or has a backslash or a control character in it`)
}

const quote = (mark: string, text: string): string =>
  `${mark}${requireQuotable(text).replaceAll(mark, mark + mark)}${mark}`

export const identifier = (name: string): string => quote('`', name)
export const literal = (text: string): string => quote("'", text)

export function insertGap({ channel, type }: Pick<Watch, 'channel' | 'type'>): string {
  return `${INSERT} VALUES (${[channel, GAP, type].map(literal).join(', ')})`
}

export function createTrigger({ name, timing, event, table, body }: Trigger, definer?: string): string {
  const as = definer ? ` DEFINER = ${definer}` : ''
  return `CREATE${as} TRIGGER IF NOT EXISTS ${name} ${timing} ${event} ON ${identifier(table)} FOR EACH ROW ${body}`
}

const stemOf = (table: string, length: number): string => `craftbus_${table.replace(/\W/g, '_').slice(0, length)}`

/** Either name may have a suffix: `install` adds a number to one that is taken, and gh-ost adds any text to its copies. */
const NAMES = {
  managed: /^craftbus_\w*_(?:insert|update|delete)_[\da-f]{12}(?=\w*$)/,
  printed: /^craftbus_\w*_[\da-f]{8}_(?:insert|update|delete)(?=\w*$)/,
}

/** For a trigger that follows the config: its name with no suffix. */
export const managedStem = ({ name }: Trigger): string | undefined => NAMES.managed.exec(name)?.[0]

/** For a trigger from `craftbus outbox sql --table`: its name with no suffix. A table's own name can end in eight digits. */
export const printedStem = (trigger: Trigger): string | undefined =>
  managedStem(trigger) ? undefined : NAMES.printed.exec(trigger.name)?.[0]

/** The name stands for all that the trigger does, so that a new one can be made beside the one that it replaces. */
export function named({ table, timing, event, body }: Omit<Trigger, 'name'>): Trigger {
  const digest = digestOf([table.toLowerCase(), timing, event, body], 12)
  return { name: `${stemOf(table.toLowerCase(), 30)}_${event.toLowerCase()}_${digest}`, table, timing, event, body }
}

/** The same in every release, so that running the printed SQL over an older release's adds no second trigger. */
export function printedName({ table, key, channel, type }: Watch, event: Event): string {
  return `${stemOf(table, 36)}_${digestOf([table, key, channel, type], 8)}_${event.toLowerCase()}`
}

export function rowTriggers(dialect: Dialect, watch: Watch): Trigger[] {
  return EVENTS.map((event) =>
    named({ table: watch.table, timing: 'AFTER', event, body: dialect.rowTrigger(watch, event) }),
  )
}

/** The outbox table, and these triggers, with no look at the database. */
export function blindSql(dialect: Dialect, watches: readonly Watch[], triggers: Trigger[]): string {
  const keeper = dialect.keeper.role === 'prunes' ? [named(dialect.keeper)] : []
  const creates = [...keeper, ...triggers].map((trigger) => createTrigger(trigger))
  return dialect.script([dialect.createTable, ...watches.flatMap(dialect.guards), ...creates], watches)
}

/** What `craftbus outbox sql --table` prints, or only the outbox table. */
export function printedSql(dialect: Dialect, watch?: Watch): string {
  if (!watch) return blindSql(dialect, [], [])
  const triggers = rowTriggers(dialect, watch).map((each) => ({ ...each, name: printedName(watch, each.event) }))
  return blindSql(dialect, [watch], triggers)
}
