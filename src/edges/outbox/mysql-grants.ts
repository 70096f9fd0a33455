const NAME = '\\*|`(?:[^`]|``)*`'
const LINE = new RegExp(`^(GRANT|REVOKE) (.+?) ON (${NAME})\\.(${NAME}) (?:TO|FROM) (?:${NAME}|\\w+)(@?)`)
const ROLE = /^GRANT `/

interface Grant {
  verb: string
  rights: string[]
  /** Undefined stands for all. */
  database: string | undefined
  table: string | undefined
  /** False for what a MariaDB account has through a role, which a trigger does not get. */
  direct: boolean
}

const unquoted = (name = '*'): string | undefined =>
  name === '*' ? undefined : name.slice(1, -1).replaceAll('``', '`')

/** In a grant on a whole database, its name is a LIKE pattern. */
function isLike(pattern: string, name: string): boolean {
  const source = pattern.replace(/\\?./gs, (part) => {
    if (part === '%') return '.*'
    return part === '_' ? '.' : part.slice(-1).replace(/[\\^$.*+?()[\]{}|]/, '\\$&')
  })
  return new RegExp(`^${source}$`, 's').test(name)
}

/** An account's rights in one database, from the lines of SHOW GRANTS. Rights on single columns count for nothing. */
export class Grants {
  readonly hasRoles: boolean
  readonly #grants: Grant[]
  readonly #fold: (name: string) => string

  constructor(lines: string[], inDatabase: string, fold: (name: string) => string) {
    this.hasRoles = lines.some((line) => ROLE.test(line))
    this.#fold = fold
    this.#grants = lines
      .flatMap((line): Grant[] => {
        const [, verb, rights = '', database, table, at] = LINE.exec(line) ?? []
        if (!verb) return []
        const names = rights.replace(/\(.*?\)/g, '()').split(/,\s*/)
        return [{ verb, rights: names, database: unquoted(database), table: unquoted(table), direct: at === '@' }]
      })
      .filter(({ database, table }) => {
        if (database === undefined) return true
        return table === undefined ? isLike(fold(database), fold(inDatabase)) : fold(database) === fold(inDatabase)
      })
  }

  /** With no table, on the whole database. */
  allows(right: string, table?: string, how: 'directly' | 'anyhow' = 'anyhow'): boolean {
    const matching = this.#with(right).filter(
      (grant) =>
        (grant.direct || how === 'anyhow') &&
        (grant.table === undefined || (table !== undefined && this.#fold(grant.table) === this.#fold(table))),
    )
    // MySQL can revoke a global right for one database.
    const isRevoked = matching.some(({ verb }) => verb === 'REVOKE')
    return matching.some(({ verb, database }) => verb === 'GRANT' && (database !== undefined || !isRevoked))
  }

  allowsGlobally(right: string): boolean {
    return this.#with(right).some(({ database }) => database === undefined)
  }

  #with(right: string): Grant[] {
    return this.#grants.filter(({ rights }) => rights.includes(right) || rights.includes('ALL PRIVILEGES'))
  }
}
