// SQLite has one writer at a time, so ids are in the order of commits, and a position can stand in for deleting rows.
import type { Row } from './table.ts'
import { digestOf } from './watch.ts'

/** A restored file can have reached the same id again. It will not have the same rows before it. */
const MARKS = 8

export interface Position {
  /** The last id that was finished. */
  after: bigint
  /** The last rows that were finished. */
  marks: { id: bigint; digest: string }[]
  /** Which file on the disk that was. */
  file: string
}

const markOf = ({ id, channel, type, payload }: Row): Position['marks'][number] => ({
  id,
  digest: digestOf([`${id}`, channel, type, payload], 12),
})

export function advance(position: Position, rows: Row[]): Position {
  const marks = [...position.marks, ...rows.slice(-MARKS).map(markOf)].slice(-MARKS)
  return { ...position, after: rows.at(-1)?.id ?? position.after, marks }
}

/** Judges the rows that were read from the position's first mark on. */
export function continuity({ after, marks }: Position, rows: Row[]): 'whole' | 'holed' | 'rewound' {
  if (marks.length === 0) return 'whole'
  const known = rows.filter(({ id }) => id <= after)
  const expected = marks.slice(marks.length - known.length)
  if (rows.length === 0 || known.some((row, at) => markOf(row).digest !== expected[at]?.digest)) return 'rewound'
  return rows.slice(known.length).every(({ id }, at) => id === after + BigInt(at + 1)) ? 'whole' : 'holed'
}

export function encodePosition({ after, marks, file }: Position): string {
  return JSON.stringify({ after: `${after}`, marks: marks.map(({ id, digest }) => [`${id}`, digest]), file })
}

export function decodePosition(text: string): Position {
  const { after, marks, file } = JSON.parse(text) as { after: string; marks: [string, string][]; file: string }
  return { after: BigInt(after), marks: marks.map(([id, digest]) => ({ id: BigInt(id), digest })), file }
}
