import { hasCode, reasonOf } from '../base/errors.ts'
import { log } from '../base/logger.ts'
import { backoff } from '../base/timing.ts'
import type { Connection, Peer } from './connection.ts'
import { DialledSubscription } from './dialled-subscription.ts'
import type { Member, Subscription, Transport } from './transport.ts'

const MAX_BACKOFF_MS = 3000
// Counting ticks instead of time keeps a pause of this process from passing for a stall of the other.
const TICK_MS = 2000
const STALLED_TICKS = 3

/** A transport that keeps one connection, to one of its peers, for as long as it has a subscription. */
export class Redialler implements Transport {
  readonly #peers: readonly Peer[]
  #subscriptions: readonly DialledSubscription[] = []
  #current: { peer: Peer; connection: Connection; state: 'opening' | 'open' } | undefined
  #timer: NodeJS.Timeout | undefined
  #nextPeer = 0
  /** In a row, over all peers. */
  #failures = 0
  /** The last failure of each peer since a subscription was confirmed. */
  readonly #faults = new Map<Peer, unknown>()

  constructor(peers: readonly Peer[]) {
    this.#peers = peers
  }

  get members(): Member[] {
    return this.#subscriptions.map(({ member }) => member)
  }

  open(member: Member): Subscription {
    const subscription: DialledSubscription = new DialledSubscription(member, (flush) =>
      this.#remove(subscription, flush),
    )
    if (this.#subscriptions.length === 0) this.#connect()
    this.#subscriptions = [...this.#subscriptions, subscription]
    if (this.#current?.state === 'open') void this.#subscribe(subscription)
    return subscription
  }

  #connect(): void {
    const peer = this.#peers[this.#nextPeer] as Peer
    const lose = (error: unknown): void => this.#lose(connection, error)
    const connection = peer.dial(lose)
    const current = { peer, connection, state: 'opening' as 'opening' | 'open' }
    this.#current = current
    let silentTicks = 0
    const tick = async (): Promise<void> => {
      silentTicks = current.state === 'open' && connection.heard() ? 0 : silentTicks + 1
      if (silentTicks > STALLED_TICKS) throw new Error('it stopped answering')
      if (current.state === 'opening') return
      // Only a connection that has lasted resets the backoff, or one that is cut off at once would be redialled at once.
      this.#failures = 0
      // Also while an earlier ping is unanswered: this is how the peer knows that a slow reader is alive.
      const pong = connection.ping()
      await Promise.all([pong, ...this.#subscriptions.map((subscription) => subscription.confirmSent(pong))])
    }
    this.#timer = setInterval(() => tick().catch(lose), TICK_MS)
    connection.opened.then(() => {
      if (current !== this.#current) return
      silentTicks = 0
      current.state = 'open'
      for (const subscription of this.#subscriptions) void this.#subscribe(subscription)
    }, lose)
  }

  async #subscribe(subscription: DialledSubscription): Promise<void> {
    const current = this.#current
    if (!current) return
    const { peer, connection } = current
    const wanted = (): boolean => current === this.#current && this.#subscriptions.includes(subscription)
    subscription.attach(peer, connection)
    try {
      await connection.subscribe(subscription.member)
    } catch (error) {
      if (!wanted()) return
      if (!hasCode(error, 'REFUSED')) return this.#lose(connection, error)
      if (subscription.refuse(error)) return
      // It was allowed before. The connection's other channels go on, and this one asks until it is allowed back.
      this.#report(peer, error, subscription.member)
      setTimeout(() => wanted() && this.#subscribe(subscription), MAX_BACKOFF_MS).unref()
      return
    }
    if (!wanted()) return
    if (this.#faults.size > 0) log(subscription.member.logger, 'info', `Connected to ${peer.name}`)
    this.#faults.clear()
    subscription.confirm()
  }

  #lose(connection: Connection, error: unknown): void {
    if (connection !== this.#current?.connection) return
    const { peer } = this.#current
    this.#hangUp()
    connection.destroy()
    this.#nextPeer = (this.#nextPeer + 1) % this.#peers.length
    // One relay of several may only be waiting for its reload.
    const allRefuse = this.#peers.every((each) => hasCode(each === peer ? error : this.#faults.get(each), 'REFUSED'))
    const retrying = this.#subscriptions.filter((subscription) => !(allRefuse && subscription.refuse(error)))
    if (retrying[0]) this.#report(peer, error, retrying[0].member)
    const failures = this.#failures++
    const delay = backoff(Math.floor(failures / this.#peers.length), MAX_BACKOFF_MS) / this.#peers.length
    this.#timer = setTimeout(() => this.#connect(), delay)
    for (const subscription of retrying) subscription.detach()
  }

  /** One line for each new cause, not for each try. */
  #report(peer: Peer, error: unknown, { logger }: Member): void {
    const repeated = this.#faults.has(peer) && reasonOf(this.#faults.get(peer)) === reasonOf(error)
    this.#faults.set(peer, error)
    if (repeated) return
    const next = this.#peers.length > 1 ? 'Trying the others too' : 'Waiting for it, and retrying'
    log(
      logger,
      hasCode(error, 'REFUSED') ? 'error' : 'warn',
      `No connection to ${peer.name}: ${reasonOf(error)}. ${next}`,
    )
  }

  #hangUp(): void {
    clearTimeout(this.#timer)
    this.#current = undefined
  }

  async #remove(subscription: DialledSubscription, flush: () => Promise<void>): Promise<void> {
    if (!this.#subscriptions.includes(subscription)) return
    this.#subscriptions = this.#subscriptions.filter((other) => other !== subscription)
    const current = this.#current
    const last = this.#subscriptions.length === 0
    if (last) {
      this.#hangUp()
      this.#failures = 0
      this.#faults.clear()
    }
    if (current?.state === 'open') current.connection.unsubscribe(subscription.member)
    await flush()
    if (last) current?.connection.destroy()
  }
}
