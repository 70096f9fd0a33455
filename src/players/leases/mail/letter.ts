import { randomUUID } from 'node:crypto'
import { CraftbusError } from '../../../base/errors.ts'
import { requireText, rowKeyOf } from '../arguments.ts'

const MAX_ID_BYTES = 255
export const MAX_PAYLOAD_BYTES = 65_535
/** Of all the payloads that one quota counts. */
const MAX_CHARACTERS = 16 << 20

/** What someone has posted to a lease's key. */
export interface Letter {
  readonly id: string
  readonly payload: string
}

/** A letter that is yet to be stored. `key` is as the table of leases has it. */
export interface Outgoing extends Letter {
  readonly key: string
}

/** Every letter has an id, so that storing it again after a lost answer adds nothing. */
export function outgoing(key: string, payload: string, id: string = randomUUID()): Outgoing {
  return {
    key: rowKeyOf(key),
    id: requireText("A letter's id", id, 1, MAX_ID_BYTES),
    payload: requireText("A letter's payload", payload, 0, MAX_PAYLOAD_BYTES),
  }
}

/** Limits the letters that one queue keeps in memory. */
export class LetterQuota {
  readonly #maxLetters: number
  #letters = 0
  #characters = 0

  constructor(maxLetters: number) {
    this.#maxLetters = maxLetters
  }

  get isFull(): boolean {
    return this.#letters >= this.#maxLetters || this.#characters >= MAX_CHARACTERS
  }

  /** `where` ends the sentence "… letters are waiting". */
  requireRoom(where: string): void {
    if (this.isFull) throw new CraftbusError('REFUSED', `${this.#letters} letters are already waiting ${where}`)
  }

  add({ payload }: Letter): void {
    this.#letters++
    this.#characters += payload.length
  }

  remove({ payload }: Letter): void {
    this.#letters--
    this.#characters -= payload.length
  }
}
