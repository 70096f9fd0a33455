import type { Message } from '../message/message.ts'
import { type Deafness, DeafSpots, deafNotice, NOTICE_MS } from '../protocol/tracking/deafness.ts'
import type { Receiver } from './envelope.ts'

/** Whom each cause keeps from hearing: every relay's members, or only this one's. */
const REACH = { outbox: 'all', triggers: 'all', standby: 'own', broker: 'own', stopping: 'own' } as const

export type Cause = keyof typeof REACH

export const isCause = (text: string): text is Cause => Object.hasOwn(REACH, text)

export interface HearingParts {
  readonly clock: () => number
  /** Tells this relay's notices from another's. */
  readonly id: string
  tellLinks(deaf: Deafness[]): void
  tellOutside(notice: Message, kind: Receiver['kind']): void
}

/** What one channel's members cannot hear through this relay. It tells them, so that their caches trust less. */
export class Hearing {
  readonly #parts: HearingParts
  readonly #own = new DeafSpots()
  readonly #others = new DeafSpots()
  #toldAt = -Infinity
  /** How much the other relays were last told of. */
  #sharedLast = 0

  constructor(parts: HearingParts) {
    this.#parts = parts
  }

  get deaf(): Deafness[] {
    const now = this.#parts.clock()
    return [...this.#own.list(now), ...this.#others.list(now)]
  }

  /** For `ms` now, the relay has not heard these types, or any if there is no list. */
  lose(cause: Cause, ms = 0, types: readonly (string | undefined)[] = [undefined]): void {
    const deaf = types.map((type) => ({ cause, type, ms }))
    if (!this.#own.set(cause, deaf, this.#parts.clock())) return
    this.#parts.tellLinks(this.deaf)
    this.#notify()
  }

  regain(cause: Cause): void {
    this.lose(cause, 0, [])
  }

  /** Takes another relay's notice. */
  hear(notice: string): void {
    if (this.#others.hear(notice, this.#parts.clock())) this.#parts.tellLinks(this.deaf)
  }

  tick(now: number): void {
    if (this.#others.expire(now)) this.#parts.tellLinks(this.deaf)
    if (now - this.#toldAt >= NOTICE_MS && this.#own.list(now).length > 0) this.#notify()
  }

  #notify(): void {
    const { clock, id, tellOutside } = this.#parts
    this.#toldAt = clock()
    const own = this.#own.list(this.#toldAt)
    const shared = own.filter(({ cause }) => REACH[cause as Cause] === 'all')
    tellOutside(deafNotice(id, own), 'backend')
    if (shared.length > 0 || this.#sharedLast > 0) tellOutside(deafNotice(id, shared), 'broker')
    this.#sharedLast = shared.length
  }
}
