import { log } from '../../base/logger.ts'
import type { Member } from '../../bus/transport.ts'
import { Decoder } from '../../message/decoder.ts'
import { type News, RESUME_MS, type Resume, type Subscribed } from '../../protocol/link/control.ts'
import type { BatchReader } from '../../protocol/link/frames.ts'
import { DeafSpots } from '../../protocol/tracking/deafness.ts'

/** The receiving half of a link: one position in the relay's stream, and what the stream has said. It has no clock. */
export class Reception {
  readonly deaf = new DeafSpots()
  readonly #member: Member
  readonly #decoder = new Decoder()
  #epoch: string | undefined
  #offset: number | undefined
  /** When the member last heard a relay, or first failed to reach one. */
  #heardAt: number | undefined
  readonly #members = new Set<string>()
  /** The members of an earlier relay that the current relay has not named yet. */
  #unconfirmed = new Set<string>()
  #present: string[] = []

  constructor(member: Member) {
    this.#member = member
  }

  members(): string[] {
    return [...this.#members].sort()
  }

  /** The place to ask for in the next `subscribe`. */
  resume(now: number): Resume {
    this.#present = []
    const away = this.#heardAt === undefined ? undefined : Math.floor(now - this.#heardAt)
    return { epoch: this.#epoch, offset: this.#offset, away }
  }

  heard(now: number, offset = this.#offset): void {
    this.#heardAt = now
    this.#offset = offset
  }

  /** A link has ended, or a dial has failed. Once it is too late to resume, nobody is known to be there. */
  down(now: number): void {
    this.#heardAt ??= now
    if (now - this.#heardAt <= RESUME_MS) return
    this.#offset = undefined
    for (const name of this.#members) this.#leave(name, 'unheard')
  }

  present(names: string[]): void {
    this.#present.push(...names)
  }

  /** True if the member has missed something, and so is owed a gap. */
  subscribed({ epoch, offset, resumed, settled, deaf }: Subscribed, now: number): boolean {
    const again = this.#epoch !== undefined
    this.#epoch = epoch
    this.heard(now, offset)
    if (resumed) return false
    this.#unconfirmed = new Set(this.#members)
    this.deaf.set('relay', deaf, now)
    this.#onMembers([], this.#present.splice(0), settled)
    return again
  }

  messages(batch: BatchReader, now: number): void {
    const member = this.#member
    const { frame, words } = batch
    this.heard(now, batch.offset)
    while (batch.next()) {
      const message = this.#decoder.decode(frame, batch.start, batch.end, words)
      if (message) member.receive(message)
      else log(member.logger, 'warn', `Discarded a malformed message on ${member.channel}`)
    }
  }

  news(news: News & { offset: number }, now: number): void {
    this.heard(now, news.offset)
    if (news.op === 'members') this.#onMembers(news.left, news.joined, news.settled)
    else if (news.op === 'deaf') this.deaf.set('relay', news.deaf, now)
    else {
      const { reason, origin, type } = news
      this.#member.gap({ reason, ...(origin && { origin }), ...(type && { type }) }, news.doubted === true)
    }
  }

  #onMembers(left: string[], joined: string[], settled: boolean | undefined): void {
    for (const name of left) this.#leave(name, 'gone')
    for (const name of joined) {
      this.#unconfirmed.delete(name)
      if (name === this.#member.serverId || this.#members.has(name)) continue
      this.#members.add(name)
      this.#member.join(name)
    }
    if (settled) for (const name of this.#unconfirmed) this.#leave(name, 'gone')
  }

  #leave(name: string, how: 'gone' | 'unheard'): void {
    this.#unconfirmed.delete(name)
    if (this.#members.delete(name)) this.#member.leave(name, how)
  }
}
