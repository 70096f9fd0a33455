// The statements of `install` and `remove`. Nothing here touches a database.

import { CraftbusError } from '../../base/errors.ts'
import type { Dialect } from './dialect.ts'
import { listOf, problemsOf } from './drift.ts'
import type { Account, InstalledTrigger, Right, Schema, Trigger } from './schema.ts'
import { createTrigger, insertGap } from './sql-text.ts'
import { isAnnounced, isOurs, type Need, type Survey } from './survey.ts'
import { TABLE } from './table.ts'

interface Step {
  sql: string
  /** What it has done. */
  says: string
  needs: [Right, table: string]
}

export interface Plan {
  steps: Step[]
  warnings: string[]
}

export function refuse(reasons: string[]): void {
  if (reasons.length > 0)
    throw new CraftbusError('REFUSED', `Nothing was changed, because ${[...new Set(reasons)].join('; and ')}`)
}

const needsOf = ({ keeper, entries }: Survey): Need[] => [
  ...(keeper ? [keeper] : []),
  ...entries.flatMap((e) => e.needs),
]

/** The rights that the triggers would lack if they ran as this account. */
export function unfitAsDefiner(account: Account, survey: Survey): string[] {
  const tables = needsOf(survey).map(({ trigger }) => trigger.table)
  const rights = tables.flatMap((table): Step['needs'][] => [
    ['TRIGGER', table],
    table === TABLE ? ['INSERT', TABLE] : ['SELECT', table],
  ])
  if (tables.length > 0) rights.push(['INSERT', TABLE])
  return rights.filter((right) => !account.mayAsDefiner(...right)).map((right) => right.join(' on '))
}

/**
 * New triggers come before the old ones go, so no write falls between them. With no `definer`, triggers keep theirs
 * unless it is lost, and new ones run as whoever runs the statements.
 */
export function planInstall(dialect: Dialect, survey: Survey, definer: string | undefined): Plan {
  const { schema, outbox, entries } = survey
  const hidden = entries.flatMap((entry) => entry.hidden)
  refuse([
    ...(typeof outbox === 'object' ? [outbox.misfit] : []),
    ...entries.flatMap(({ misfit }) => misfit ?? []),
    ...(hidden.length > 0
      ? [`${schema.account.name} needs SELECT and TRIGGER on ${listOf(hidden)}. ${MORE_RIGHTS}`]
      : []),
  ])
  const stays = ({ definer: its }: InstalledTrigger): boolean =>
    !its || (its.state !== 'lost' && its.name === (definer ?? its.name))
  const needs = [...new Map(needsOf(survey).map((need) => [need.trigger.name, need])).values()]
  const toMake = needs.filter(({ found }) => !found || !stays(found))
  const unannounced = entries.filter((entry) => !isAnnounced(entry, survey)).map(({ watch }) => watch)
  const gaps = new Map(unannounced.map((watch) => [insertGap(watch), watch.type]))
  const table: Step = { sql: dialect.createTable, says: `Created the table ${TABLE}`, needs: ['CREATE', TABLE] }
  return {
    steps: [
      ...(outbox === 'missing' ? [table] : []),
      ...toMake.map(({ trigger }) => create(withFreeName(trigger, schema), definer)),
      ...[...gaps].map(([sql, type]): Step => ({ sql, says: `Announced a gap of ${type}`, needs: ['INSERT', TABLE] })),
      ...[...toMake.flatMap(({ found }) => found ?? []), ...survey.obsolete].map(drop),
    ],
    warnings: [...warningsOf(survey)],
  }
}

export function planRemove(schema: Schema): Plan {
  const { account, triggers } = schema
  const users = triggers.filter((trigger) => !isOurs(trigger) && trigger.body.toLowerCase().includes(TABLE))
  refuse([
    ...(account.may('TRIGGER')
      ? []
      : [`${account.name} needs TRIGGER on the database to find them all. ${MORE_RIGHTS}`]),
    ...users.map(
      ({ name, table }) => `your trigger ${name} uses ${TABLE}, so writes to ${table} would fail. Drop it first`,
    ),
  ])
  const table: Step = { sql: `DROP TABLE ${TABLE}`, says: `Dropped the table ${TABLE}`, needs: ['DROP', TABLE] }
  return { steps: [...triggers.filter(isOurs).map(drop), ...(schema.table(TABLE) ? [table] : [])], warnings: [] }
}

const MORE_RIGHTS = 'Grant that, or name an account that has it with --url-env'

/** Why this account could not take every step. */
export function obstacles({ steps }: Plan, account: Account): string[] {
  const lacking = steps.filter(({ needs }) => !account.may(...needs)).map(({ needs }) => needs.join(' on '))
  if (lacking.length > 0) return [`${account.name} needs ${listOf(lacking)}. ${MORE_RIGHTS}`]
  return account.barred && steps.some(({ needs }) => needs[0] === 'TRIGGER') ? [account.barred] : []
}

/** A trigger keeps its name when its table is renamed. */
function withFreeName(trigger: Trigger, { triggers }: Schema): Trigger {
  const taken = new Set(triggers.map(({ name }) => name))
  let { name } = trigger
  for (let number = 2; taken.has(name); number++) name = `${trigger.name}_${number}`
  return { ...trigger, name }
}

function create(trigger: Trigger, definer: string | undefined): Step {
  const { name, table } = trigger
  return { sql: createTrigger(trigger, definer), says: `Created ${name} on ${table}`, needs: ['TRIGGER', table] }
}

function drop({ name, table }: Trigger): Step {
  return { sql: `DROP TRIGGER IF EXISTS ${name}`, says: `Dropped ${name} from ${table}`, needs: ['TRIGGER', table] }
}

function* warningsOf(survey: Survey): Generator<string> {
  const { schema, entries, unlisted } = survey
  for (const name of new Set([TABLE, ...entries.map(({ watch }) => watch.table)])) {
    if (schema.table(name)?.hasTransactions !== false) continue
    yield `${name} has no transactions, so a change and its announcement can be parted by a rollback or a crash. Convert it to InnoDB.`
  }
  for (const { id, cause, fix } of problemsOf(survey)) if (id.startsWith('outbox-cascade/')) yield `${cause} ${fix}`
  if (unlisted.length === 0) return
  const tables = listOf(unlisted.map(({ table }) => table))
  yield `The triggers that craftbus outbox sql --table made on ${tables} were left as they are. List them in [[outbox.tables]] to have them checked and mended.`
}
