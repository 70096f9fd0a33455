import { hasCode } from '../../base/errors.ts'
import type { Pipe, PipeMember, PipeSubscription } from '../pipe.ts'
import { type Peer, Redialler } from '../redialler.ts'
import type { BrokerConnection } from './broker-connection.ts'
import { BrokerSubscription } from './broker-subscription.ts'

/** A pipe that keeps one connection to a broker, for all its members, for as long as it has any. */
export class SharedConnection implements Pipe {
  readonly echoes = true
  readonly #broker: Peer<BrokerConnection>
  #subscriptions: readonly BrokerSubscription[] = []
  #redialler: Redialler<BrokerConnection> | undefined
  #open: BrokerConnection | undefined

  constructor(broker: Peer<BrokerConnection>) {
    this.#broker = broker
  }

  open(member: PipeMember): PipeSubscription {
    const subscription: BrokerSubscription = new BrokerSubscription(member, this.#broker.name, (flush) =>
      this.#remove(subscription, flush),
    )
    this.#subscriptions = [...this.#subscriptions, subscription]
    this.#redialler ??= this.#dial(member)
    if (this.#open) void this.#subscribe(subscription, this.#open)
    return subscription
  }

  #dial({ logger }: PipeMember): Redialler<BrokerConnection> {
    return new Redialler([this.#broker], {
      logger,
      opened: (connection) => {
        this.#open = connection
        for (const subscription of this.#subscriptions) void this.#subscribe(subscription, connection)
      },
      ping: (connection) => {
        const pong = connection.ping()
        return Promise.all([pong, ...this.#subscriptions.map((subscription) => subscription.confirmSent(pong))])
      },
      refused: (error) => this.#subscriptions.map((subscription) => subscription.refuse(error)).every(Boolean),
      lost: () => {
        this.#open = undefined
        for (const subscription of this.#subscriptions) subscription.detach()
      },
    })
  }

  async #subscribe(subscription: BrokerSubscription, connection: BrokerConnection): Promise<void> {
    const wanted = (): boolean => connection === this.#open && this.#subscriptions.includes(subscription)
    subscription.attach(connection)
    try {
      await connection.subscribe(subscription.member)
    } catch (error) {
      if (wanted() && !(hasCode(error, 'REFUSED') && subscription.refuse(error)))
        this.#redialler?.lose(connection, error)
      return
    }
    if (!wanted()) return
    this.#redialler?.works()
    subscription.confirm()
  }

  async #remove(subscription: BrokerSubscription, flush: () => Promise<void>): Promise<void> {
    if (!this.#subscriptions.includes(subscription)) return
    this.#subscriptions = this.#subscriptions.filter((other) => other !== subscription)
    this.#open?.unsubscribe(subscription.member)
    const last = this.#subscriptions.length === 0 ? this.#stop() : undefined
    await flush()
    last?.destroy()
  }

  #stop(): BrokerConnection | undefined {
    const connection = this.#redialler?.stop()
    this.#redialler = this.#open = undefined
    return connection
  }
}
