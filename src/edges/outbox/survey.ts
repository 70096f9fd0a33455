// Compares the config with a schema. The check reports the result, and `install` acts on it.

import { cascadesInto } from './cascades.ts'
import type { Dialect } from './dialect.ts'
import { EVENTS, type InstalledTrigger, type Schema, type Trigger } from './schema.ts'
import { managedStem, named, printedName, printedStem, rowTriggers } from './sql-text.ts'
import { COLUMNS, TABLE } from './table.ts'
import { sameName, type Watch, withJoins } from './watch.ts'

export interface Need {
  trigger: Trigger
  found: InstalledTrigger | undefined
  /** One from `outbox sql --table` that announces the same meanwhile. */
  standIn?: InstalledTrigger | undefined
}

export interface WatchState {
  watch: Watch
  /** Why no trigger can do what it asks. */
  misfit: string | undefined
  /** The tables whose columns or triggers the account cannot see. */
  hidden: string[]
  /** Tables in other databases whose cascades reach it. */
  outOfReach: string[]
  needs: Need[]
}

export interface Survey {
  schema: Schema
  /** What is wrong with the outbox table, if it is there. */
  outbox: 'sound' | 'missing' | { misfit: string }
  keeper: (Need & { role: Dialect['keeper']['role'] }) | undefined
  entries: WatchState[]
  /** Made for an earlier config or schema, or taken over by an entry. */
  obsolete: InstalledTrigger[]
  /** From `outbox sql --table`, and in no entry. */
  unlisted: InstalledTrigger[]
}

export function survey(dialect: Dialect, watches: readonly Watch[], schema: Schema): Survey {
  const entries = withJoins(watches).map((watch) => entryFor(dialect, watch, schema))
  const { role } = dialect.keeper
  const hasKeeper = role === 'prunes' || (watches.length > 0 && schema.account.may('TRIGGER', TABLE))
  const keeper = hasKeeper ? { ...need(named(dialect.keeper), schema), role } : undefined
  const used = new Set([keeper, ...entries.flatMap(({ needs }) => needs)].map((each) => each?.found))
  const takenOver = new Set(entries.flatMap(({ watch }) => EVENTS.map((event) => printedName(watch, event))))
  const unlisted = schema.triggers.filter((trigger) => {
    const stem = printedStem(trigger)
    return stem && !takenOver.has(stem) && !lostColumnOf(trigger, schema) && !engineClashOf(trigger.table, schema)
  })
  return {
    schema,
    outbox: outboxState(schema),
    keeper,
    entries,
    obsolete: schema.triggers.filter((each) => isOurs(each) && !used.has(each) && !unlisted.includes(each)),
    unlisted,
  }
}

export const isOurs = (trigger: Trigger): boolean => Boolean(managedStem(trigger) ?? printedStem(trigger))

export function isAnnounced({ misfit, needs }: WatchState, { outbox }: Survey): boolean {
  return outbox === 'sound' && !misfit && needs.every(({ found, standIn }) => works(found ?? standIn))
}

const works = (trigger: InstalledTrigger | undefined): boolean => Boolean(trigger) && trigger?.definer?.state !== 'lost'

/** The key of a printed trigger, if its table no longer has that column. */
export function lostColumnOf(trigger: Trigger, schema: Schema): string | undefined {
  const { table, body } = trigger
  // Only a plain name, since MySQL garbles others as it shows a trigger.
  const key = /^[^`]*(?:NEW|OLD)\.`([\w$ -]+)`\)/.exec(body)?.[1]
  if (!key || !printedStem(trigger) || !schema.account.may('SELECT', table)) return undefined
  return misfitOf(schema, table, [key]) && key
}

/** Why a trigger from this table to the outbox would fail every write, if it would. */
export function engineClashOf(name: string, schema: Schema): string | undefined {
  const [table, outbox] = [schema.table(name), schema.table(TABLE)]
  if (!schema.refusesMixedEngines || !table || table.hasTransactions === (outbox?.hasTransactions ?? true))
    return undefined
  const without = table.hasTransactions ? TABLE : name
  return `${without} has no transactions, and MySQL with GTIDs fails each write that a trigger takes from ${name} to the outbox (error 1785). Convert ${without} to InnoDB`
}

function outboxState(schema: Schema): Survey['outbox'] {
  if (!schema.table(TABLE)) return 'missing'
  const misfit = schema.account.may('SELECT', TABLE) && misfitOf(schema, TABLE, COLUMNS)
  return misfit ? { misfit } : 'sound'
}

/** The first column is the key. */
function misfitOf(schema: Schema, name: string, columns: string[]): string | undefined {
  const table = schema.table(name)
  if (!table) return `there is no table called ${name}`
  if (table.kind !== 'table') return `${name} is a ${table.kind}, which cannot have triggers`
  const vector = table.vectors.find((column) => sameName(column, columns[0] ?? ''))
  if (vector) return `${vector} in ${name} is a vector, which cannot be a key`
  const missing = columns.find((column) => !table.columns.some((other) => sameName(other, column)))
  return missing && `${name} has no column ${missing}. Its columns are ${table.columns.join(', ')}`
}

function entryFor(dialect: Dialect, watch: Watch, schema: Schema): WatchState {
  const { table, key, columns = [], via } = watch
  const { may } = schema.account
  const misfitIfSeen = (name: string, names: string[]): string | undefined =>
    may('SELECT', name) ? misfitOf(schema, name, names) : undefined
  const misfit =
    misfitIfSeen(table, [key, ...columns]) ??
    (via && misfitIfSeen(via.table, [via.key, via.on])) ??
    engineClashOf(table, schema)
  if (misfit) return { watch, misfit, hidden: [], outOfReach: [], needs: [] }

  const all = cascadesInto({ ...watch, table: schema.table(table)?.name ?? table }, schema.foreignKeys)
  const cascades = all.filter(({ path }) => path[0].parentDatabase === undefined)
  const outOfReach = all.flatMap(({ path: [{ parentDatabase, parent }] }) =>
    parentDatabase === undefined ? [] : `${parentDatabase}.${parent}`,
  )
  const tables = new Set([table, ...cascades.map(({ path }) => path[0].parent)])
  const hidden = [...tables].filter((name) => !may('SELECT', name) || !may('TRIGGER', name))
  const own = rowTriggers(dialect, watch).map((trigger): Need => {
    const name = printedName(watch, trigger.event)
    const standIn = via ? undefined : triggersOn(table, schema).find((other) => printedStem(other) === name)
    return { ...need(trigger, schema), standIn }
  })
  const above = cascades.flatMap((cascade) => {
    const { event, path } = cascade
    const body = dialect.cascadeTrigger?.(watch, cascade)
    const timing = event === 'DELETE' ? 'BEFORE' : 'AFTER'
    return body ? need(named({ table: path[0].parent, timing, event, body }), schema) : []
  })
  // A hidden table may have foreign keys of its own, which would change what the other triggers must say.
  const needs = hidden.includes(table) ? [] : hidden.length > 0 ? own : [...own, ...above]
  return { watch, misfit, hidden, outOfReach, needs }
}

function triggersOn(name: string, schema: Schema): InstalledTrigger[] {
  const table = schema.table(name)
  return table ? schema.triggers.filter((trigger) => schema.table(trigger.table) === table) : []
}

/**
 * Servers, shells and dumps respell quotes, spaces and what is not ASCII, and MySQL doubles letters in a name that has
 * a backtick. The digest in the trigger's name covers all that.
 */
function gistOf({ timing, event, body }: Trigger): string {
  return `${timing} ${event} ${body.replace(/\W/g, '').replace(/(.)\1+/g, '$1')}`
}

function need(trigger: Trigger, schema: Schema): Need {
  const same = triggersOn(trigger.table, schema).filter(
    (other) => managedStem(other) === trigger.name && gistOf(other) === gistOf(trigger),
  )
  return { trigger, found: same.find(works) ?? same[0] }
}
