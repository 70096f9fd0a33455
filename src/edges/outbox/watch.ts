import { createHash } from 'node:crypto'

/** An entry of `[[outbox.tables]]`. */
export interface Watch {
  table: string
  key: string
  channel: string
  type: string
  /** An update that changes neither these nor the key announces nothing. */
  columns?: string[] | undefined
  /** Announces `key` of each row in this table whose `on` holds the changed row's key. */
  via?: Via | undefined
}

export interface Via {
  table: string
  on: string
  key: string
}

export const sameName = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase()

export function digestOf(value: unknown, length: number): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, length)
}

export function watchesColumn({ key, columns }: Watch, column: string): boolean {
  return !columns || [key, ...columns].some((name) => sameName(name, column))
}

/** A player who leaves a guild is not found through it any more, so `via` also watches the column that joins them. */
export function withJoins(watches: readonly Watch[]): Watch[] {
  const all = [...watches]
  for (const { via, channel, type } of watches) {
    if (!via) continue
    const covers = (other: Watch): boolean =>
      other.table === via.table &&
      other.channel === channel &&
      other.type === type &&
      !other.via &&
      sameName(other.key, via.key) &&
      watchesColumn(other, via.on)
    if (!all.some(covers)) all.push({ table: via.table, key: via.key, channel, type, columns: [via.on] })
  }
  return all
}
