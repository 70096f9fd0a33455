import { setTimeout as sleep } from 'node:timers/promises'
import { type Logger, log } from '../../base/logger.ts'
import type { PipeMember, Sending } from '../pipe.ts'
import type { Dialled } from '../redialler.ts'
import type { BrokerClient, BrokerEvents, DialBroker } from './broker-client.ts'
import type { BrokerMember } from './broker-member.ts'
import { readFrame } from './frame.ts'

const RESUBSCRIBE_MS = 3000

/** What lasts from one connection to the next. */
export interface Broker {
  readonly name: string
  readonly warned: Set<string>
  recall(member: PipeMember): BrokerMember
}

/** Puts members on a broker's client. A refusal of one subject leaves the connection and its other subjects alone. */
export class BrokerConnection implements Dialled {
  readonly opened: Promise<void>
  readonly #broker: Broker
  readonly #members = new Map<PipeMember, BrokerMember>()
  readonly #abort = new AbortController()
  /** Set when `opened` resolves. Until then only `destroy` is called. */
  #client!: BrokerClient
  /** The latest member's, which is kept for a warning that its leaving causes. */
  #logger: Logger | undefined

  constructor(dial: DialBroker, broker: Broker, lost: (error: unknown) => void) {
    this.#broker = broker
    this.opened = dial(this.#events(lost), this.#abort.signal).then((client) => {
      this.#client = client
    })
  }

  async subscribe(member: PipeMember): Promise<void> {
    const known = this.#broker.recall(member)
    this.#members.set(member, known)
    this.#logger = member.logger
    while (this.#members.has(member) && !(await known.subscribe(this.#client))) {
      await sleep(RESUBSCRIBE_MS, undefined, { ref: false })
    }
  }

  unsubscribe(member: PipeMember): void {
    const known = this.#broker.recall(member)
    void known.announceLoss(this.#client)
    this.#members.delete(member)
    if (this.#on(known.subject).length === 0) this.#client.unsubscribe(known.subject)
  }

  /** False when `MAX_UNSENT_BYTES` are waiting. Throws for a message that the broker cannot carry. */
  send(member: PipeMember, data: Uint8Array, sending?: Sending): boolean {
    return this.#broker.recall(member).send(this.#client, data, sending)
  }

  /** Pings come every few seconds, traffic or not, which also bounds how often a member sends a gap notice. */
  ping(): Promise<unknown> {
    for (const member of this.#members.values()) void member.announceLoss(this.#client)
    return this.#client.ping()
  }

  heard(): boolean {
    return this.#client.heard()
  }

  destroy(): void {
    this.#members.clear()
    this.#abort.abort()
  }

  #on(subject: string): BrokerMember[] {
    return [...this.#members.values()].filter((member) => member.subject === subject)
  }

  #events(lost: (error: unknown) => void): BrokerEvents {
    return {
      message: (subject, bytes) => {
        const frame = readFrame(bytes)
        for (const member of this.#members.values()) if (member.subject === subject) member.receive(frame)
      },
      rejected: (subject, reason) => {
        const members = this.#on(subject)
        for (const member of members) member.rejected(reason)
        if (members.length === 0) this.#warn(`It refused to publish the last messages on ${subject}`)
      },
      warning: (text) => this.#warn(text),
      replaced: (reason) => {
        for (const member of this.#members.values()) member.doubtDelivery()
        lost(new Error(reason))
      },
      lost,
    }
  }

  #warn(text: string): void {
    const { name, warned } = this.#broker
    if (!this.#logger || warned.has(text)) return
    warned.add(text)
    log(this.#logger, 'warn', `${name}: ${text}`)
  }
}
