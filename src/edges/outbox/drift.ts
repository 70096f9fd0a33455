// Says in words where a database differs from the config.
import type { Finding } from '../../base/finding.ts'
import { printedStem } from './sql-text.ts'
import { engineClashOf, isOurs, lostColumnOf, type Survey, type WatchState } from './survey.ts'
import { RUN_INSTALL, TABLE } from './table.ts'

export const listOf = (names: string[]): string => [...new Set(names)].join(', ')

export function unchecked(why: string, fix: string): Finding {
  return { id: 'outbox-unchecked', level: 'note', cause: `The triggers were not checked: ${why}.`, fix }
}

export function problemsOf(survey: Survey): Finding[] {
  const all = [...survey.entries.flatMap((entry) => [...ofEntry(entry)]), ...ofTriggers(survey), ...ofRest(survey)]
  return all.filter(({ id }, at) => all.findIndex((other) => other.id === id) === at)
}

function* ofEntry({ watch: { table, type }, misfit, needs, outOfReach }: WatchState): Generator<Finding> {
  const id = `outbox-triggers/${table}/${type}`
  const unheard = `Changes to ${table} are not all announced as ${type}`
  if (misfit) {
    const fix =
      'Correct [[outbox.tables]] and reload the relay, or restore the table. Then run craftbus outbox install.'
    yield { id, level: 'fault', cause: `${unheard}: ${misfit}.`, fix }
  }
  const missing = needs.filter(({ found, standIn }) => !found && !standIn)
  if (missing.length > 0) {
    const which = listOf(missing.map(({ trigger }) => `${trigger.event} on ${trigger.table}`))
    const cause = `${unheard}: the trigger is missing or out of date for ${which}.`
    yield { id, level: 'fault', cause, fix: RUN_INSTALL }
  }
  if (outOfReach.length > 0) {
    yield {
      id: `outbox-cascade/${table}`,
      level: 'note',
      cause: `A cascade from ${listOf(outOfReach)}, in another database, changes ${table} and is not announced.`,
      fix: 'Give that table a trigger of your own that writes a craftbus:gap row.',
    }
  }
}

function* ofTriggers({ schema, obsolete, unlisted, entries }: Survey): Generator<Finding> {
  const ours = schema.triggers.filter(isOurs)
  for (const { definer } of ours) {
    if (!definer || definer.state === 'sound') continue
    const owned = ours.filter((other) => other.definer?.name === definer.name)
    const tables = listOf(owned.map(({ table }) => table).filter((table) => table !== TABLE))
    if (!tables) continue
    const runAs = `The triggers on ${tables} run as ${definer.name}`
    const list = owned.some((each) => unlisted.includes(each)) ? 'List each table in [[outbox.tables]]. ' : ''
    if (definer.state === 'lost') {
      const cause = `${runAs}, which is gone or has lost its rights. Writes there fail, or are not announced.`
      yield { id: 'outbox-definer', level: 'fault', cause, fix: `${list}${RUN_INSTALL}` }
    } else if (entries.length > 0) {
      const cause = `${runAs}, and whether that account exists was not checked. Without it, writes there fail.`
      const fix = "Keep that account, or let the relay's have SELECT, INSERT, UPDATE and TRIGGER on the database."
      yield { id: 'outbox-definer-unchecked', level: 'note', cause, fix }
    }
  }
  for (const { table } of ours) {
    const clash = engineClashOf(table, schema)
    if (!clash) continue
    const cause = `Writes to ${table} fail, because ${clash}.`
    const fix = `If you cannot, take ${table} out of [[outbox.tables]]. Either way, run craftbus outbox install.`
    yield { id: `outbox-engine/${table}`, level: 'fault', cause, fix }
  }
  for (const trigger of obsolete) {
    const column = lostColumnOf(trigger, schema)
    if (!column) continue
    yield {
      id: `outbox-triggers/${trigger.table}`,
      level: 'fault',
      cause: `A trigger on ${trigger.table} names the column ${column}, which is gone. Writes there fail, or are not announced.`,
      fix: `List the table in [[outbox.tables]]. ${RUN_INSTALL}`,
    }
  }
  if (obsolete.length > 0 && entries.every(({ misfit, hidden }) => !misfit && hidden.length === 0)) {
    const origin = obsolete.every(printedStem) ? 'craftbus outbox sql --table' : 'an earlier setup'
    const cause = `Some triggers on ${listOf(obsolete.map(({ table }) => table))} are left from ${origin}.`
    yield { id: 'outbox-outdated', level: 'note', cause, fix: RUN_INSTALL }
  }
}

function* ofRest({ schema, outbox, keeper, entries }: Survey): Generator<Finding> {
  const hidden = entries.flatMap((entry) => entry.hidden)
  if (hidden.length > 0) {
    const fix =
      "Give the relay's account SELECT and TRIGGER there, or run craftbus outbox install after each migration."
    yield unchecked(`the account ${schema.account.name} cannot see those on ${listOf(hidden)}`, fix)
  }
  if (outbox !== 'sound') return
  if (keeper?.role === 'prunes' && !keeper.found) {
    const cause = `Nothing deletes the old rows of ${TABLE}, so the table grows without end.`
    yield { id: 'outbox-unpruned', level: 'note', cause, fix: RUN_INSTALL }
  }
  if (schema.readersBlockWriters) {
    const cause = "The SQLite file is not in WAL mode, so a writer must wait for each of the relay's reads."
    yield { id: 'outbox-journal', level: 'note', cause, fix: RUN_INSTALL }
  }
}
