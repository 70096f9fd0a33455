import { CraftbusError, clauseOf, reasonOf } from '../../base/errors.ts'
import { listOf } from './drift.ts'
import { obstacles, type Plan, planInstall, planRemove, refuse, unfitAsDefiner } from './plan.ts'
import type { Account, Schema } from './schema.ts'
import { blindSql, rowTriggers } from './sql-text.ts'
import { type Survey, survey } from './survey.ts'
import type { OutboxDatabase } from './table.ts'
import { type Watch, withJoins } from './watch.ts'
import { requireNoStraySpace } from './watch-names.ts'

export interface Outcome {
  warnings: string[]
  /** The account that the triggers run as. */
  definer?: string | undefined
}

/** What `craftbus outbox install`, `remove` and `sql` do. `admin` is the same database, perhaps as another account. */
export class Installer {
  readonly #own: OutboxDatabase
  readonly #admin: OutboxDatabase
  readonly #watches: readonly Watch[]

  constructor(own: OutboxDatabase, watches: readonly Watch[], admin = own) {
    this.#own = own
    this.#admin = admin
    this.#watches = watches
  }

  async install(changed: (what: string) => void): Promise<Outcome> {
    for (const { type } of this.#watches) requireNoStraySpace(type)
    const found = survey(this.#own.dialect, this.#watches, await this.#readSchema())
    const { account } = found.schema
    const definer = (account.mayNameDefiner && (await this.#fitOwner(found))) || account
    const plan = planInstall(this.#own.dialect, found, definer.name)
    refuse(obstacles(plan, account))
    const lacking = unfitAsDefiner(definer, found)
    if (lacking.length > 0)
      refuse([`the triggers would run as ${definer.name}, which needs ${listOf(lacking)}, and not through a role`])
    await this.#carryOut(plan, changed)
    if (found.schema.readersBlockWriters) changed('Switched the file to WAL mode')
    return { warnings: plan.warnings, definer: this.#watches.length > 0 ? definer.name : undefined }
  }

  async remove(changed: (what: string) => void): Promise<Outcome> {
    const schema = await this.#readSchema()
    const plan = planRemove(schema)
    refuse(obstacles(plan, schema.account))
    if (plan.steps.length > 0) await this.#carryOut(plan, changed)
    return { warnings: plan.warnings }
  }

  /** The statements of `install`. If the schema cannot be read, those that need no look at it. */
  async sql(): Promise<Outcome & { sql: string }> {
    for (const { type } of this.#watches) requireNoStraySpace(type)
    const { dialect } = this.#own
    const found = await this.#readSchema().then((schema) => survey(dialect, this.#watches, schema), reasonOf)
    if (typeof found === 'string') return this.#blindSql(found)
    const hidden = found.entries.flatMap((entry) => entry.hidden)
    if (hidden.length > 0)
      return this.#blindSql(`${found.schema.account.name} cannot see the triggers on ${listOf(hidden)}.`)
    const { steps, warnings } = planInstall(dialect, found, (await this.#fitOwner(found))?.name)
    const statements = steps.map(({ sql }) => sql)
    return { sql: dialect.script(statements, this.#watches), warnings }
  }

  #blindSql(why: string): Outcome & { sql: string } {
    const { dialect } = this.#own
    const watches = withJoins(this.#watches)
    const triggers = watches.flatMap((watch) => rowTriggers(dialect, watch))
    const warning = `${why} So this SQL checks no name, covers no cascade and mends nothing. Try --url-env.`
    return { sql: blindSql(dialect, watches, triggers), warnings: [warning] }
  }

  /** The config's account is in daily use. An admin's may be dropped once the work is done, and every write with it. */
  async #fitOwner(found: Survey): Promise<Account | undefined> {
    const schema = this.#admin === this.#own ? found.schema : await this.#own.readSchema().catch(() => undefined)
    return schema && unfitAsDefiner(schema.account, found).length === 0 ? schema.account : undefined
  }

  #readSchema(): Promise<Schema> {
    return this.#admin.readSchema().catch((error) => this.#explain('cannot be read', error))
  }

  #carryOut({ steps }: Plan, changed: (what: string) => void): Promise<void> {
    const statements = steps.map(({ sql }) => sql)
    return this.#admin
      .change(statements, (index) => changed(steps[index]?.says ?? ''))
      .catch((error) => this.#explain('refused a change', error, ' It is safe to run the command again.'))
  }

  /** With no `cause`, since a driver's error can hold the whole connection's settings. */
  #explain(what: string, error: unknown, more = ''): never {
    const advice = this.#admin.advice(error)
    const fix = this.#admin === this.#own ? advice : advice.replaceAll('outbox.url', 'the URL of --url-env')
    throw new CraftbusError(
      'REFUSED',
      `The database at ${this.#admin.location} ${what}: ${clauseOf(error)}. ${fix}${more}`,
    )
  }
}
