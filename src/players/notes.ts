// What directories say to each other. docs/wire-format.md describes it.
import { type Claim, idOf, playerOf } from './claims.ts'

export const PLAYERS = 'craftbus.players'
/** On one server. */
export const MAX_PLAYERS = 100_000
/** Of one note's rows. At three bytes each they still fit a message. */
const MAX_CHARACTERS = 9000
/** The most that a row's turn and age take, with their commas. */
const NUMBERS_LENGTH = 35

/** A player who is there, with their claim's turn and its age in milliseconds, or the UUID of one who has gone. */
export type Row = [uuid: string, name: string, turn: number, age: number, data?: string] | [uuid: string]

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

export function rowOf({ player: { uuid, name, data }, turn, since }: Claim): Row {
  const age = Math.floor(performance.now() - since)
  return data === undefined ? [uuid, name, turn, age] : [uuid, name, turn, age, data]
}

export function claimOf(row: Row, serverId: string): [id: string, Claim | undefined] {
  const [uuid, name, turn = 0, age = 0, data] = row
  if (name === undefined) return [idOf(uuid), undefined]
  return [idOf(uuid), { player: playerOf(uuid, name, serverId, data), turn, since: performance.now() - age }]
}

/** There is always one part. Ages have no say in the cuts, as a copy may take parts from two sendings of a list. */
export function rowsInParts(rows: Iterable<Row>): Row[][] {
  const parts: Row[][] = [[]]
  let characters = 0
  for (const row of rows) {
    const length = JSON.stringify(row.toSpliced(2, 2)).length + NUMBERS_LENGTH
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
const isText = (value: unknown): boolean => typeof value === 'string'

function isRow(row: unknown[]): boolean {
  const [uuid, name, turn, age, data = ''] = row
  return isText(uuid) && (row.length === 1 || (isText(name) && isCount(turn) && isCount(age) && isText(data)))
}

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
