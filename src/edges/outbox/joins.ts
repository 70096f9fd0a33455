// A trigger that read the joined table would lock its rows, and so deadlock writers, or else miss a row that joined
// meanwhile. So it writes only its own row's key, and the relay looks the others up after the commit.
import { reasonOf } from '../../base/errors.ts'
import type { Finding } from '../../base/finding.ts'
import { type Logger, log } from '../../base/logger.ts'
import { GAP } from '../../message/reserved.ts'
import type { OutboxTable, Row } from './table.ts'
import { digestOf, type Watch } from './watch.ts'

export const JOIN = 'craftbus:via'
/** For one entry in one batch. Past it, a gap costs less. */
const MAX_KEYS = 1000
/** The entry, the type, and then `x` and bytes in hex, or `t` and text. */
const PAYLOAD = /^(?<prefix>[\da-f]{8} (?<type>[\w-]+) )(?<form>[xt])(?<value>.*)$/s

/** It holds the type, so that a relay whose config lacks the entry still knows what to doubt. */
export function joinPrefix({ table, key, type, via }: Watch): string {
  return `${digestOf([table, key, via?.table, via?.on, via?.key], 8)} ${Buffer.from(type).toString('base64url')} `
}

interface Group {
  first: Row
  prefix: string
  type: string
  values: (string | Buffer)[]
}

/** Turns the rows of `via` triggers into the rows that they stand for. */
export class Joins {
  /** By joined table, why its last look-up failed. */
  readonly #failures = new Map<string, string>()
  readonly #watches: () => readonly Watch[]
  readonly #logger: Logger

  constructor(watches: () => readonly Watch[], logger: Logger) {
    this.#watches = watches
    this.#logger = logger
  }

  get problems(): Finding[] {
    const fix = "Give the relay's account SELECT on that table, or correct via in [[outbox.tables]]."
    return [...this.#failures]
      .filter(([table]) => this.#watches().some(({ via }) => via?.table === table))
      .map(([table, cause]) => ({ id: `outbox-via/${table}`, level: 'note', cause: `${cause}.`, fix }))
  }

  /** An entry's first row stands for all of its rows in the batch, so none is finished before its keys are routed. */
  async expand(table: OutboxTable, rows: Row[]): Promise<Map<Row, Row[]>> {
    const expanded = new Map<Row, Row[]>()
    const groups = new Map<string, Group>()
    for (const row of rows) {
      const { prefix, type = '', form, value = '' } = (row.type === JOIN && PAYLOAD.exec(row.payload)?.groups) || {}
      if (!prefix) continue
      const id = `${prefix}${row.channel}`
      const group = groups.get(id) ?? { first: row, prefix, type: `${Buffer.from(type, 'base64url')}`, values: [] }
      group.values.push(form === 'x' ? Buffer.from(value, 'hex') : value)
      groups.set(id, group)
      expanded.set(row, [])
    }
    for (const group of groups.values()) {
      const { first, type } = group
      const keys = await this.#keysOf(table, group)
      expanded.set(
        first,
        keys?.map((payload) => ({ ...first, type, payload })) ?? [{ ...first, type: GAP, payload: type }],
      )
    }
    return expanded
  }

  async #keysOf(table: OutboxTable, { prefix, values }: Group): Promise<string[] | undefined> {
    const via = this.#watches().find((watch) => watch.via && joinPrefix(watch) === prefix)?.via
    if (!via) return undefined
    try {
      const keys = await table.join(via, values, MAX_KEYS + 1)
      this.#failures.delete(via.table)
      return keys.length > MAX_KEYS ? undefined : [...new Set(keys)]
    } catch (error) {
      // This throws if the fault is the connection's, and the rows then wait for the next one.
      await table.keepAlive()
      const cause = `The relay cannot look up keys in ${via.table}, and announces gaps instead: ${reasonOf(error)}`
      if (!this.#failures.has(via.table)) log(this.#logger, 'warn', cause)
      this.#failures.set(via.table, cause)
      return undefined
    }
  }
}
