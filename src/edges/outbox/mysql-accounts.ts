// What the connected account may do, and whether the accounts that triggers run as are still there.
import { BINARY_LOG } from './mysql-advice.ts'
import { codeOf, isRefusal, type MysqlConnection } from './mysql-connection.ts'
import { Grants } from './mysql-grants.ts'
import type { Account, InstalledTrigger, Schema } from './schema.ts'
import { INSERT } from './sql-text.ts'
import { isOurs } from './survey.ts'
import { TABLE } from './table.ts'

type Query = MysqlConnection['query']
type State = NonNullable<InstalledTrigger['definer']>['state']

const FACTS = `SELECT CURRENT_USER() AS account, DATABASE() AS name, @@lower_case_table_names AS foldsCase,
  @@log_bin AND NOT @@log_bin_trust_function_creators AS needsSuper`
const NAMING_A_DEFINER = ['SET USER', 'SET_USER_ID', 'SET_ANY_DEFINER']
/** An account without SUPER is told of a missing definer as if its own login had failed. */
const DEFINER_FAILS = ['ER_NO_SUCH_USER', 'ER_ACCESS_DENIED_ERROR', 'ER_ACCESS_DENIED_NO_PASSWORD_ERROR']

/** From `user@host`. A MariaDB role has no host. */
export function accountName(text: string): string {
  const at = text.lastIndexOf('@')
  const parts = at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)].filter((part, nth) => nth === 0 || part)
  return parts.map((part) => `\`${part.replaceAll('`', '``')}\``).join('@')
}

export class Accounts {
  readonly own: Account
  /** Spells a table's name as the server compares it. */
  readonly fold: (name: string) => string
  readonly #query: Query
  readonly #grantsFrom: (lines: string[]) => Grants
  readonly #ownGrants: Grants

  static async read(query: Query): Promise<Accounts> {
    const [facts = {}] = await query(FACTS)
    return new Accounts(query, facts, await linesOf(query, 'SHOW GRANTS'))
  }

  constructor(query: Query, facts: Record<string, unknown>, lines: string[]) {
    this.#query = query
    this.fold = (name) => (Number(facts.foldsCase) ? name.toLowerCase() : name)
    this.#grantsFrom = (each) => new Grants(each, String(facts.name), this.fold)
    const grants = this.#grantsFrom(lines)
    this.#ownGrants = grants
    const isBarred = Number(facts.needsSuper) && !grants.allowsGlobally('SUPER')
    this.own = {
      name: accountName(String(facts.account)),
      may: (right, table) => grants.allows(right, table),
      mayAsDefiner: (right, table) => grants.allows(right, table, 'directly'),
      mayNameDefiner: NAMING_A_DEFINER.some((right) => grants.allowsGlobally(right)),
      barred: isBarred ? `this account may make no trigger (error 1419). ${BINARY_LOG.replace(/\.$/, '')}` : undefined,
    }
  }

  /** Settles the state of the definer of each of craftbus's triggers. */
  async judgeDefiners(schema: Schema): Promise<void> {
    const ours = schema.triggers.filter(isOurs)
    for (const name of new Set(ours.flatMap(({ definer }) => definer?.name ?? []))) {
      const owned = ours.filter(({ definer }) => definer?.name === name)
      const grants = name === this.own.name ? this.#ownGrants : await this.#grantsOf(name)
      const seen = grants === 'unknown' ? await this.#fireKeeper(schema, owned) : grants
      for (const trigger of owned)
        trigger.definer = { name, state: typeof seen === 'string' ? seen : this.#judge(seen, trigger.table) }
    }
  }

  #judge(grants: Grants, table: string): State {
    const may = (right: string, on: string): boolean => grants.allows(right, on, 'directly')
    if (may('TRIGGER', table) && may('SELECT', table) && may('INSERT', TABLE)) return 'sound'
    // Another account's lines do not say what its roles give it.
    return grants.hasRoles && grants !== this.#ownGrants ? 'unknown' : 'lost'
  }

  async #grantsOf(name: string): Promise<Grants | 'lost' | 'unknown'> {
    try {
      return this.#grantsFrom(await linesOf(this.#query, `SHOW GRANTS FOR ${name}`))
    } catch (error) {
      if (!isRefusal(error)) throw error
      return codeOf(error) === 'ER_NONEXISTING_GRANT' ? 'lost' : 'unknown'
    }
  }

  /** Most accounts may not list others. But the outbox's own trigger has the same definer, and can be tried harmlessly. */
  async #fireKeeper(schema: Schema, owned: InstalledTrigger[]): Promise<State> {
    const mayTry = ['INSERT', 'UPDATE', 'SELECT'].every((right) => this.#ownGrants.allows(right, TABLE))
    if (!mayTry || !schema.table(TABLE)?.hasTransactions || !owned.some(({ table }) => table === TABLE))
      return 'unknown'
    await this.#query('START TRANSACTION')
    try {
      await this.#query(`${INSERT} VALUES ('', '', NULL)`)
      await this.#query(`UPDATE ${TABLE} SET payload = '' WHERE id = LAST_INSERT_ID()`)
      return 'sound'
    } catch (error) {
      if (!isRefusal(error)) throw error
      return [...DEFINER_FAILS, 'ER_TABLEACCESS_DENIED_ERROR'].includes(codeOf(error)) ? 'lost' : 'unknown'
    } finally {
      await this.#query('ROLLBACK')
    }
  }
}

async function linesOf(query: Query, sql: string): Promise<string[]> {
  return (await query(sql)).map((row) => String(Object.values(row)[0]))
}
