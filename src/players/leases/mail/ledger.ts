import { LetterQuota, type Outgoing } from './letter.ts'
import type { MailChanges } from './table.ts'

const MAX_POSTED = 10_000

/** What mail has done to one lease's value, and no save is known to have stored: letters applied, and letters posted. */
export class Ledger {
  /** In order. A number stands for an applied letter. */
  readonly #entries: (number | Outgoing)[] = []
  readonly #quota = new LetterQuota(MAX_POSTED)
  #saved = 0

  /** How many entries there have ever been. A snapshot notes it, and its save stores just those entries. */
  get version(): number {
    return this.#saved + this.#entries.length
  }

  applied(seq: number): void {
    this.#entries.push(seq)
  }

  posted(letter: Outgoing): void {
    this.#quota.requireRoom("for this lease's next save")
    this.#quota.add(letter)
    this.#entries.push(letter)
  }

  upTo(version: number): MailChanges {
    const entries = this.#entries.slice(0, version - this.#saved)
    return {
      done: entries.filter((entry) => typeof entry === 'number'),
      posted: entries.filter((entry) => typeof entry === 'object'),
    }
  }

  /** Drops the entries that a save has stored, and returns them. */
  saved(version: number): MailChanges {
    const changes = this.upTo(version)
    for (const letter of changes.posted) this.#quota.remove(letter)
    this.#entries.splice(0, version - this.#saved)
    this.#saved = version
    return changes
  }
}
