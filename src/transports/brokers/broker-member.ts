import { randomBytes } from 'node:crypto'
import { hasCode } from '../../base/errors.ts'
import { log } from '../../base/logger.ts'
import { Message } from '../../message/message.ts'
import { GAP, isHeartbeat } from '../../message/reserved.ts'
import type { PipeMember, Sending } from '../pipe.ts'
import { type BrokerClient, MAX_UNSENT_BYTES, PRESENCE_CHANNEL } from './broker-client.ts'
import { type Frame, writeFrame } from './frame.ts'

/** A member as a broker sees it, over all its connections: what it may do there, and whether it owes a gap notice. */
export class BrokerMember {
  readonly subject: string
  readonly #member: PipeMember
  readonly #broker: string
  /** A broker echoes to the sender, even over its next connection. A relay would deliver that a second time. */
  readonly #source = randomBytes(6).toString('base64url')
  #subscribing: 'untried' | 'allowed' | 'refused' = 'untried'
  #publishing: 'allowed' | 'refused' = 'allowed'
  /** What receivers have had of this member's messages, since its last gap notice. */
  #delivered: 'nothing-sent' | 'all' | 'not-all' = 'nothing-sent'
  #rejections = 0

  constructor(member: PipeMember, broker: string, prefix: string) {
    this.#member = member
    this.#broker = broker
    // A dot separates the parts of a NATS subject, and no channel has a "~".
    this.subject = `${prefix}.${member.channel.replaceAll('.', '~')}`
  }

  receive(frame: Frame | undefined): void {
    if (!frame) log(this.#member.logger, 'warn', `Discarded a malformed message on ${this.#member.channel}`)
    else if (!frame.source.startsWith(this.#source)) this.#member.receive(frame.data, frame.source)
  }

  /** False if it is refused and should ask again. A program that is only starting gets the refusal thrown instead. */
  async subscribe(client: BrokerClient): Promise<boolean> {
    try {
      await client.subscribe(this.subject)
    } catch (error) {
      if (!hasCode(error, 'REFUSED') || (this.#subscribing === 'untried' && !this.#member.outlastsRefusals)) throw error
      if (this.#subscribing !== 'refused')
        log(this.#member.logger, 'error', `${error.message}. Asking until it is allowed`)
      this.#subscribing = 'refused'
      return false
    }
    if (this.#subscribing === 'refused') this.#logAllowed('subscribing')
    this.#subscribing = 'allowed'
    return true
  }

  send(client: BrokerClient, data: Uint8Array, { sender, handled }: Sending = {}): boolean {
    // These come again within seconds, so the loss of one is no gap.
    const periodic = isHeartbeat(data) || this.#member.channel === PRESENCE_CHANNEL
    if (periodic && this.#publishing === 'refused') return true
    let sent = false
    try {
      if (this.#publishing === 'refused') throw new Error('it is refusing them')
      if (client.backlog > MAX_UNSENT_BYTES) return false
      client.publish(this.subject, writeFrame(sender === undefined ? this.#source : `${this.#source}/${sender}`, data))
      sent = true
      return true
    } finally {
      if (!periodic && (sent || !handled) && this.#delivered !== 'not-all') this.#delivered = sent ? 'all' : 'not-all'
    }
  }

  rejected(reason: string): void {
    this.#rejections++
    this.#delivered = 'not-all'
    if (this.#publishing === 'refused') return
    this.#publishing = 'refused'
    const line = `${this.#broker} refused to publish on ${this.subject}: ${reason}. Messages are dropped until it is allowed`
    log(this.#member.logger, 'error', line)
  }

  /** What the broker took may not have reached everyone after all. */
  doubtDelivery(): void {
    if (this.#delivered === 'all') this.#delivered = 'not-all'
  }

  /**
   * Sends the gap notice, if one is owed. It queues behind even a full backlog, so it arrives when the broker reads
   * again. While publishing is refused it reaches nobody, and is how this member learns that the refusal has ended.
   */
  async announceLoss(client: BrokerClient): Promise<void> {
    if (this.#delivered !== 'not-all') return
    this.#delivered = 'all'
    const rejections = this.#rejections
    try {
      client.publish(this.subject, writeFrame(this.#source, new Message(GAP, this.#member.serverId).encode()))
      await client.ping()
    } catch {
      this.#delivered = 'not-all'
      return
    }
    if (this.#publishing === 'allowed' || this.#rejections > rejections) return
    this.#publishing = 'allowed'
    this.#logAllowed('publishing')
  }

  #logAllowed(action: string): void {
    log(this.#member.logger, 'info', `${this.#broker} now allows ${action} on ${this.subject}`)
  }
}
