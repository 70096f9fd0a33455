import { CraftbusError, clauseOf, hasCode } from '../../../base/errors.ts'
import { log } from '../../../base/logger.ts'
import { backoff, type Deferred, deferred, pause } from '../../../base/timing.ts'
import type { MessageBus } from '../../../bus/message-bus.ts'
import { Message } from '../../../message/message.ts'
import { typeOf } from '../questions.ts'
import type { Store } from '../store.ts'
import { LetterQuota, type Outgoing } from './letter.ts'
import type { MailChanges } from './table.ts'

const MAX_WAITING = 100_000
const LETTERS_PER_JOB = 1000
const TRIES = 3
const MAX_RETRY_MS = 1000
/** The longest keys still fit a message. */
const KEYS_PER_MESSAGE = 50
const PRUNE_EVERY_MS = 3_600_000

/** The mail of one name on one server: it stores what is posted, tells the owners, and deletes old letters. */
export class PostOffice {
  readonly #bus: MessageBus
  readonly #store: Pick<Store<unknown>, 'statements' | 'mail'>
  readonly #name: string
  readonly #expectMail: (keys: string[]) => void
  readonly #stopListening: () => void
  /** One job at a time stores the first of these, which keeps their order and leaves the pool to the saves. */
  readonly #waiting: { letter: Outgoing; stored: Deferred<void> }[] = []
  readonly #quota = new LetterQuota(MAX_WAITING)
  #storing: Promise<void> | undefined
  #pruning: Promise<void> | undefined
  #prunedAt = -Infinity
  #isClosed = false

  /** `expectMail` gets the keys for which this server or another has stored letters. */
  constructor(
    bus: MessageBus,
    store: Pick<Store<unknown>, 'statements' | 'mail'>,
    name: string,
    expectMail: (keys: string[]) => void,
  ) {
    this.#bus = bus
    this.#store = store
    this.#name = name
    this.#expectMail = expectMail
    // A message that is missed needs no mending, as the next check finds its letters.
    this.#stopListening = bus.watchers.add(typeOf(name), {
      changed: (keys) => expectMail(keys.split('\n')),
      doubt() {},
    })
  }

  post(letter: Outgoing): Promise<void> {
    this.#quota.requireRoom('to be stored')
    this.#quota.add(letter)
    const stored = deferred()
    if (this.#waiting.push({ letter, stored }) === 1) this.#storing = this.#storeWaiting()
    return stored.promise
  }

  /** A lease's save has stored these. */
  saved({ done, posted }: MailChanges): void {
    this.#announce(posted)
    if (done.length === 0 || performance.now() - this.#prunedAt < PRUNE_EVERY_MS) return
    this.#prunedAt = performance.now()
    this.#pruning = this.#prune()
  }

  /** Resolves once every post has been stored or has failed. */
  async close(): Promise<void> {
    this.#isClosed = true
    this.#stopListening()
    await Promise.all([this.#storing, this.#pruning])
  }

  async #storeWaiting(): Promise<void> {
    while (this.#waiting.length > 0) {
      const letters = this.#waiting.slice(0, LETTERS_PER_JOB).map(({ letter }) => letter)
      try {
        await this.#insert(letters)
        this.#announce(letters)
        for (const stored of this.#remove(letters.length)) stored.resolve()
      } catch (cause) {
        const why = `Mail for the ${this.#name} may or may not have been stored: ${clauseOf(cause)}`
        const error = hasCode(cause, 'REFUSED') ? cause : new CraftbusError('SAVE_UNKNOWN', why, { cause })
        for (const stored of this.#remove(this.#waiting.length)) stored.reject(error)
      }
    }
  }

  async #insert(letters: Outgoing[]): Promise<void> {
    for (let failures = 0; ; failures++) {
      try {
        return await this.#store.statements((sql) => this.#store.mail.insert(sql, letters))
      } catch (error) {
        if (failures + 1 >= TRIES) throw error
        await pause(backoff(failures, MAX_RETRY_MS))
      }
    }
  }

  #remove(count: number): Deferred<void>[] {
    const posts = this.#waiting.splice(0, count)
    for (const { letter } of posts) this.#quota.remove(letter)
    return posts.map(({ stored }) => stored)
  }

  #announce(letters: Outgoing[]): void {
    const bus = this.#bus
    const keys = [...new Set(letters.map(({ key }) => key))]
    if (keys.length > 0) this.#expectMail(keys)
    while (keys.length > 0 && bus.connected)
      bus.attempt(new Message(typeOf(this.#name), bus.serverId, keys.splice(0, KEYS_PER_MESSAGE).join('\n')), 'handled')
  }

  async #prune(): Promise<void> {
    try {
      for (let hasMore = true; hasMore && !this.#isClosed; )
        hasMore = await this.#store.statements((sql) => this.#store.mail.prune(sql))
    } catch (error) {
      log(this.#bus.logger, 'warn', 'Old letters could not be deleted from craftbus_mail', error)
    }
  }
}
