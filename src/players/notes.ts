// What directories say to each other. docs/wire-format.md describes it.
import { type Claim, idOf } from './claims.ts'

export const PLAYERS = 'craftbus.players'
/** On one server. */
export const MAX_PLAYERS = 100_000
/** Of one note's rows. At three bytes each they still fit a message. */
const MAX_CHARACTERS = 9000
/** The most that a row's turn and age take, with their commas. */
const NUMBERS_LENGTH = 35

/** A player who is there, with their claim's turn and its age in milliseconds, or the UUID of one who has gone. */
export type Row = [uuid: string, name: string, turn: number, age: number] | [uuid: string]

export interface Note {
  /**
   * - `change`: these rows make the sender's list `version`
   * - `state`: says only that. `ask` also wants everyone's `state`, and `want` wants the receiver's `list`
   * - `list`: part number `part` of the whole list, from 0
   */
  op: 'change' | 'state' | 'ask' | 'want' | 'list'
  /** One directory, from its start to its end. */
  run: string
  version: number
  rows?: Row[]
  part?: number
  parts?: number
}

export const rowOf = ({ player, turn, since }: Claim): Row => [
  player.uuid,
  player.name,
  turn,
  Math.floor(performance.now() - since),
]

export function claimOf([uuid, name, turn = 0, age = 0]: Row, serverId: string): [id: string, Claim | undefined] {
  if (name === undefined) return [idOf(uuid), undefined]
  return [idOf(uuid), { player: Object.freeze({ uuid, name, serverId }), turn, since: performance.now() - age }]
}

/** There is always one part. Ages have no say in the cuts, as a copy may take parts from two sendings of a list. */
export function inParts(rows: Iterable<Row>): Row[][] {
  const parts: Row[][] = [[]]
  let characters = 0
  for (const row of rows) {
    const length = JSON.stringify(row.slice(0, 2)).length + NUMBERS_LENGTH
    if (characters + length > MAX_CHARACTERS) {
      parts.push([])
      characters = 0
    }
    characters += length
    parts.at(-1)?.push(row)
  }
  return parts
}

const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0
const isRow = (row: unknown[]): boolean =>
  typeof row[0] === 'string' && (row.length === 1 || (typeof row[1] === 'string' && isCount(row[2]) && isCount(row[3])))

/** Undefined if it is malformed. */
export function readNote(payload: string): Required<Note> | undefined {
  try {
    const { op, run, version, rows = [], part = 0, parts = 1 } = JSON.parse(payload)
    const isSound = typeof run === 'string' && [version, part, parts].every(isCount) && rows.every(isRow)
    return isSound && part < parts && parts <= MAX_PLAYERS ? { op, run, version, rows, part, parts } : undefined
  } catch {
    return undefined
  }
}
