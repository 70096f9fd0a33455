import { types } from 'node:util'
import { CraftbusError, requireFunction } from '../../../base/errors.ts'
import { guard, type Logger, log } from '../../../base/logger.ts'
import { backoff, pause } from '../../../base/timing.ts'
import type { Ledger } from './ledger.ts'
import { type Letter, LetterQuota } from './letter.ts'
import { digestOf, type Listed } from './table.ts'

/** Applies a letter to the lease's data before it returns, or returns false to leave the letter for later. */
export type MailHandler = (letter: Letter) => unknown

/** What a mailbox needs of its lease. */
export interface Addressee {
  /** For the log. */
  readonly what: string
  readonly logger: Logger
  isHeld(): boolean
  save(): Promise<void>
  /** As `MailTable.list`, for this lease's key. */
  list(known: number[], more: number): Promise<Listed[]>
}

/** A letter that the table has as waiting. One that has `failed` is kept from the handler that threw. */
interface Known {
  readonly seq: number
  readonly letter: Letter
  state: 'waiting' | 'applied' | 'failed'
}

const LETTERS_PER_ROUND = 200
const MAX_KNOWN = 10_000
/** The game gets its turn again after this much of the handler. */
const SLICE_MS = 10
const MAX_RETRY_MS = 30_000

/** Gives one lease its letters, in rounds: it reads some, offers them to the handler, and waits for their save. */
export class Mailbox {
  readonly #lease: Addressee
  readonly #ledger: Ledger
  readonly #known = new Map<number, Known>()
  readonly #quota = new LetterQuota(MAX_KNOWN)
  #handler: MailHandler | undefined
  #state: 'idle' | 'in-round' | 'in-handler' = 'idle'
  /** Another round is wanted. */
  #isDue = false
  /** The table may differ from the known letters. */
  #isBehind = false
  #failures = 0
  #retryAt = 0

  constructor(lease: Addressee, ledger: Ledger) {
    this.#lease = lease
    this.#ledger = ledger
  }

  get hasHandler(): boolean {
    return this.#handler !== undefined
  }

  /** The value may have half of a letter's effect, and the ledger has none of it. */
  get isInHandler(): boolean {
    return this.#state === 'in-handler'
  }

  receive(handler: MailHandler): void {
    if (types.isAsyncFunction(requireFunction('The handler', handler))) {
      const why = 'A mail handler cannot be async, since a save must hold all of its change or none'
      throw new CraftbusError('INVALID_ARGUMENT', `${why}. Change the data at once, and start any slow work after that`)
    }
    this.#handler = handler
    for (const known of this.#inState('failed')) known.state = 'waiting'
    this.#wake()
  }

  /** A letter may have been stored. */
  expectMail(): void {
    this.#isBehind = true
    this.#wake()
  }

  /** A check has read the digest of the waiting letters. Letters that were left are offered again. */
  see(digest: number): void {
    if (digest !== digestOf(this.#known.keys())) this.#isBehind = true
    if (this.#isBehind || this.#known.size > 0) this.#wake()
  }

  /** A save has marked these letters as done. */
  forget(seqs: number[]): void {
    for (const seq of seqs) {
      this.#quota.remove((this.#known.get(seq) as Known).letter)
      this.#known.delete(seq)
    }
  }

  #wake(): void {
    this.#isDue = true
    if (this.#state !== 'idle' || !this.#handler || performance.now() < this.#retryAt) return
    this.#state = 'in-round'
    queueMicrotask(() => void this.#runRounds())
  }

  async #runRounds(): Promise<void> {
    try {
      while (this.#isDue && this.#lease.isHeld()) {
        this.#isDue = false
        // After a failed save, no more letters are applied until one has succeeded.
        await this.#saveApplied()
        if (this.#isBehind) await this.#read()
        await this.#offerWaiting()
        await this.#saveApplied()
        this.#failures = 0
      }
    } catch {
      // The save or the read has logged it, and a later check starts another round.
      this.#retryAt = performance.now() + backoff(this.#failures++, MAX_RETRY_MS)
    }
    this.#state = 'idle'
  }

  async #read(): Promise<void> {
    const { what, logger, list, isHeld } = this.#lease
    const known = [...this.#known.keys()]
    const more = this.#quota.isFull ? 0 : LETTERS_PER_ROUND
    this.#isBehind = false
    const listed = await list(known, more).catch((error) => {
      this.#isBehind = true
      if (isHeld()) log(logger, 'warn', `The mail for ${what} could not be read`, error)
      throw error
    })
    const isCut = listed.length === known.length + more
    const end = isCut ? (listed.at(-1) as Listed).seq : Infinity
    const inTable = new Set(listed.map(({ seq }) => seq))
    // An admin has withdrawn these.
    this.forget(known.filter((seq) => seq < end && !inTable.has(seq)))
    for (const { seq, letter } of listed) {
      if (!letter) continue
      this.#known.set(seq, { seq, letter, state: 'waiting' })
      this.#quota.add(letter)
    }
    if (more > 0 && isCut) this.expectMail()
    if (more > 0 && this.#quota.isFull)
      log(logger, 'warn', `${this.#known.size} letters for ${what} are not applied. Later ones wait for those`)
  }

  async #offerWaiting(): Promise<void> {
    let sliceEnd = performance.now() + SLICE_MS
    for (const known of this.#inState('waiting').sort((a, b) => a.seq - b.seq)) {
      if (performance.now() > sliceEnd) sliceEnd = await pause(0).then(() => performance.now() + SLICE_MS)
      if (this.#lease.isHeld()) this.#offer(known)
    }
  }

  #offer(known: Known): void {
    const { what, logger } = this.#lease
    const letter = `the letter ${known.letter.id} for ${what}`
    this.#state = 'in-handler'
    try {
      const result = this.#handler?.(known.letter)
      if (result === false) return
      known.state = 'applied'
      this.#ledger.applied(known.seq)
      guard(logger, `The work that was started for ${letter}`, (work) => work, result)
    } catch (error) {
      known.state = 'failed'
      log(logger, 'warn', `The handler of ${letter} failed. The letter waits for the next lease`, error)
    } finally {
      this.#state = 'in-round'
    }
  }

  async #saveApplied(): Promise<void> {
    if (this.#inState('applied').length > 0) await this.#lease.save()
  }

  #inState(state: Known['state']): Known[] {
    return [...this.#known.values()].filter((known) => known.state === state)
  }
}
