import { reasonOf } from '../../base/errors.ts'
import { log, QuietLog } from '../../base/logger.ts'
import { count } from '../../base/text.ts'
import { deferred, within } from '../../base/timing.ts'
import { isHeartbeat } from '../../message/reserved.ts'
import type { PipeMember, PipeSubscription, Sending } from '../pipe.ts'
import { MAX_UNSENT_BYTES } from './broker-client.ts'
import type { BrokerConnection } from './broker-connection.ts'

const FLUSH_MS = 5000

/** One member's subscription, over each connection to its broker. It logs what it fails to pass on. */
export class BrokerSubscription implements PipeSubscription {
  readonly member: PipeMember
  readonly #confirmed = deferred()
  readonly #broker: string
  readonly #log: QuietLog
  readonly #remove: (flush: () => Promise<void>) => Promise<void>
  /** Of the messages `sent` on this connection, a pong has followed the first `confirmed`. */
  #attached: { connection: BrokerConnection; sent: number; confirmed: number } | undefined
  #state: 'unconfirmed' | 'connected' = 'unconfirmed'
  #onRefusal: 'reject' | 'retry'

  constructor(member: PipeMember, broker: string, remove: (flush: () => Promise<void>) => Promise<void>) {
    this.member = member
    this.#broker = broker
    this.#log = new QuietLog(member.logger)
    this.#remove = remove
    this.#onRefusal = member.outlastsRefusals ? 'retry' : 'reject'
  }

  get confirmed(): Promise<void> {
    return this.#confirmed.promise
  }

  get connected(): boolean {
    return this.#attached !== undefined && this.#state === 'connected'
  }

  send(data: Uint8Array, sending?: Sending): boolean {
    const attached = this.#attached
    if (!attached) return false
    let problem: string
    try {
      if (attached.connection.send(this.member, data, sending)) {
        if (!isHeartbeat(data)) attached.sent++
        return true
      }
      problem = `${MAX_UNSENT_BYTES / 2 ** 20} MiB are already waiting for it`
    } catch (error) {
      problem = reasonOf(error)
    }
    this.#log.warn('send', `Dropped a message on ${this.member.channel} to ${this.#broker}: ${problem}`)
    return false
  }

  close(flushMs = FLUSH_MS): Promise<void> {
    const attached = this.#attached
    this.#attached = undefined
    this.#log.close()
    return this.#remove(async () => {
      if (!attached) return
      await within(flushMs, 'Sending the last messages', attached.connection.ping()).catch((error) => {
        log(this.member.logger, 'warn', `The last messages to ${this.#broker} may be lost: ${reasonOf(error)}`)
      })
    })
  }

  /** It may send from now: a request can come ahead of the confirmation, and its handler must be able to reply. */
  attach(connection: BrokerConnection): void {
    this.#attached = { connection, sent: 0, confirmed: 0 }
    this.#state = 'unconfirmed'
  }

  confirm(): void {
    this.#state = 'connected'
    this.#onRefusal = 'retry'
    this.#confirmed.resolve()
    this.member.connected()
  }

  detach(): void {
    const attached = this.#attached
    if (!attached) return
    this.#attached = undefined
    const { sent, confirmed } = attached
    // A relay makes up for its own with a gap notice.
    if (sent > confirmed && !this.member.outlastsRefusals) {
      const line = `The last ${count(sent - confirmed, 'message')} on ${this.member.channel} may not have reached ${this.#broker}`
      log(this.member.logger, 'warn', line)
    }
    if (this.#state === 'connected') this.member.disconnected?.()
  }

  /** True if the refusal ends this subscription, which it does until the first confirmation. */
  refuse(error: unknown): boolean {
    if (this.#state === 'unconfirmed') this.#attached = undefined
    if (this.#onRefusal === 'reject') this.#confirmed.reject(error)
    return this.#onRefusal === 'reject'
  }

  /** `pong` answers a ping that followed all that has been sent so far. */
  async confirmSent(pong: Promise<unknown>): Promise<void> {
    const attached = this.#attached
    const sent = attached?.sent ?? 0
    await pong
    if (attached) attached.confirmed = sent
  }
}
