import type { Gap } from '../../message/gap.ts'
import { encodedSize, MAX_MESSAGE_BYTES, Message, writeMessage } from '../../message/message.ts'
import {
  GAP,
  isTracking,
  packAddressed,
  packWorkers,
  RELAY_ORIGIN,
  REQUEST,
  ROLL_CALL,
  SKIPPED,
} from '../../message/reserved.ts'
import { readTrailer, TRAILER_BYTES, withTrailer } from '../../message/trailer.ts'
import { type Deafness, deafNotice, NOTICE_MS } from '../../protocol/tracking/deafness.ts'
import { isDoubted, relayGap } from '../../protocol/tracking/gap-notice.ts'
import { numbered, ROLL_CALL_PAUSE_MS, repeat } from '../../protocol/tracking/numbering.ts'
import { twinWarning } from '../../protocol/tracking/tracker.ts'
import type { Channel } from '../../relay/channel.ts'
import type { Delivery } from '../../relay/delivery.ts'
import type { Edge, Loss, Reach } from '../../relay/edge.ts'
import { type Envelope, isFrom, type Label, labelled, RELAY, type Source } from '../../relay/envelope.ts'
import { isPresent, type Session } from '../../relay/session.ts'
import type { Receiver, Receivers } from './receivers.ts'
import { Runs } from './runs.ts'
import { Senders } from './senders.ts'

const NONE: readonly Delivery[] = []
/** Stands for a worker's run, where the worker is at another relay. */
const ELSEWHERE = 'elsewhere'

/**
 * One channel's end of pipes, where nothing can resume. It follows the numbers of what comes in, and gives the channel
 * sessions, messages and gaps. It numbers what goes out, and sends heartbeats for the sessions of other edges.
 */
export class PipeEdge implements Edge {
  readonly kind: Edge['kind']
  protected readonly channel: Channel
  protected readonly senders: Senders
  protected readonly runs = new Runs()
  /** The members on these pipes have re-read everything since this time, or have a gap on its way. */
  protected rereadAt: number
  readonly #receivers: Receivers
  #rollCall = { isDue: false, answeredAt: -Infinity }
  #deafNotice = { wasEmpty: true, at: -Infinity }

  constructor(channel: Channel, kind: Edge['kind'], receivers: Receivers) {
    this.kind = kind
    this.channel = channel
    this.senders = new Senders(channel, kind, {
      gap: (gap) => this.heardGap(gap),
      duplicate: (name) => receivers.log.warn('duplicate', twinWarning(name, channel.name)),
    })
    this.rereadAt = channel.stream.startedAt
    this.#receivers = receivers
    channel.edges.add(this)
  }

  /** Takes what one of the pipes has brought. Heartbeats and a relay's gaps go no further than this edge's own pipes. */
  receive(envelope: Envelope): void {
    const { label, data } = envelope
    const now = this.channel.clock()
    const session = label && this.senders.hear(label, envelope.from as Receiver, now)
    if (session === 'repeat') return
    const { type = '', origin, payload } = label?.message ?? {}
    const isGap = type === GAP && origin === RELAY_ORIGIN
    if (!isGap && !isTracking(type)) return void this.channel.publish({ ...envelope, session })
    this.#pass(envelope, isGap ? this.#receivers : this.#tracking())
    if (type === ROLL_CALL) this.#rollCall.isDue = true
    this.#answerRollCall(now)
    if (!isGap) return
    const doubted = isDoubted(data)
    if (!payload && !doubted) this.senders.tracker.forgive()
    this.heardGap({ reason: 'announced', ...(payload && { type: payload }) }, doubted)
  }

  hasReceiver(name: string): boolean {
    return this.kind === 'backend' && [...this.#receivers].some((receiver) => receiver.name === name)
  }

  /** Those that track the sender, and are not to have the message, get its number alone. So they see no hole. */
  carry(envelope: Envelope, reach: Reach): readonly Delivery[] {
    if (this.#receivers.size === 0) return NONE
    const { label } = envelope
    const places = this.#placesOf(reach)
    if (places?.length === 0 && !isFrom(envelope, this.kind)) return NONE
    const data = label ? this.#bytesOf(envelope, label, reach) : envelope.data
    const deliveries = this.#receivers.offer(data === envelope.data ? envelope : { ...envelope, data }, places)
    const trailer = places && label && readTrailer(data)
    if (trailer) {
      const skipped = repeat(trailer, new Message(SKIPPED, label.message.origin))
      const others = this.#tracking().filter((receiver) => !places.includes(receiver))
      this.#receivers.offer(labelled(envelope.channel, skipped, envelope.from as Source, envelope.sender), others)
    }
    return deliveries
  }

  sessionChanged(session: Session): void {
    if (this.#speaksFor(session) && this.#tracking().length > 0)
      this.say(this.runs.news(session, this.channel.clock()), session.name)
  }

  gap({ type }: Gap, { lostAt, doubted = false }: Loss): void {
    if (lostAt < this.rereadAt || this.#receivers.size === 0) return
    if (!type && !doubted) this.rereadAt = this.channel.clock()
    this.#pass(labelled(this.channel.name, relayGap(type, doubted), RELAY), this.#receivers)
  }

  deafChanged(): void {
    const now = this.channel.clock()
    const deaf = this.deafToTell(now)
    if (deaf.length > 0 || !this.#deafNotice.wasEmpty) this.say(deafNotice(this.runs.prefix, deaf).encode())
    this.#deafNotice = { wasEmpty: deaf.length === 0, at: now }
  }

  check(now: number): void {
    this.senders.check(now)
    this.#answerRollCall(now)
    this.beat(now, 'due')
    if (now - this.#deafNotice.at >= NOTICE_MS) this.deafChanged()
  }

  close(): void {
    this.channel.edges.delete(this)
    this.senders.close()
  }

  /** The edge's own members find the loss by themselves. */
  protected heardGap(gap: Gap, doubted = false): void {
    this.channel.gap(gap, { doubted }, this.otherEdges())
  }

  protected otherEdges(): Edge[] {
    return [...this.channel.edges].filter((edge) => edge !== this)
  }

  protected deafToTell(now: number): Deafness[] {
    return this.channel.deaf.list(now)
  }

  /** Sends the heartbeats of the sessions that this edge speaks for. */
  protected beat(now: number, which: 'due' | 'all' | 'last'): void {
    if (this.#tracking().length === 0) return
    for (const session of this.channel.sessions.all()) {
      if (!this.#speaksFor(session) || !isPresent(session) || (which === 'due' && !this.runs.isDue(session, now)))
        continue
      this.say(this.runs.heartbeat(session, now, which === 'last' ? 'stopping' : 'running'), session.name)
    }
  }

  /** Sends the relay's own bytes to the receivers that track. */
  protected say(data: Uint8Array, sender?: string): void {
    const receivers = this.#tracking()
    if (receivers.length > 0) this.#pass(labelled(this.channel.name, data, RELAY, sender), receivers)
  }

  /** The run by which the members on these pipes know a session. An untracked member there has none. */
  protected runOf(session: Session): string | undefined {
    return session.via === this.kind ? this.senders.of(session)?.run?.id : this.runs.of(session).run
  }

  #speaksFor({ via, traits }: Session): boolean {
    return via !== this.kind && traits.track
  }

  #tracking(): Receiver[] {
    return [...this.#receivers].filter((receiver) => receiver.tracks?.(this.channel.name))
  }

  #pass(envelope: Envelope, among: Iterable<Receiver>): void {
    const deliveries = this.#receivers.offer(envelope, among)
    this.channel.observers.tell((observer) => observer.routed?.(envelope, deliveries))
  }

  /** A roll call that comes just after another is answered later, since its caller may not have heard the last answer. */
  #answerRollCall(now: number): void {
    if (!this.#rollCall.isDue || now - this.#rollCall.answeredAt < ROLL_CALL_PAUSE_MS) return
    this.#rollCall = { isDue: false, answeredAt: now }
    this.beat(now, 'all')
  }

  /** Undefined stands for all receivers. That is also where a session of the last relay is sought. */
  #placesOf(reach: Reach): Receiver[] | undefined {
    if (reach.to === 'everyone') return undefined
    const sessions = reach.to === 'worker' ? [reach.worker] : this.channel.sessions.named(reach.name)
    const heardAt = sessions.filter(({ via }) => via === this.kind).map((session) => this.senders.of(session)?.place)
    if (heardAt.some((place) => !place || !this.#receivers.has(place))) return undefined
    const isNamed = (place: Receiver): boolean =>
      reach.to === 'name' && this.kind === 'backend' && place.name === reach.name
    return [...this.#receivers].filter((place) => heardAt.includes(place) || isNamed(place))
  }

  /** Between two of this edge's pipes, a message keeps its sender's number. A trailer from elsewhere means nothing here. */
  #bytesOf(envelope: Envelope, label: Label, reach: Reach): Uint8Array {
    const { session, data } = envelope
    const message = this.#withWorkers(label, reach)
    if (session && this.#speaksFor(session)) return numbered(this.runs.of(session), message)
    const trailer = isFrom(envelope, this.kind) ? label.trailer : undefined
    if (message === label.message && trailer === label.trailer && !isFrom(envelope, 'service')) return data
    return trailer ? withTrailer(message, encodedSize(message), trailer) : writeMessage(message, encodedSize(message))
  }

  /** Names the chosen worker, where another here might take the request too. Without room, each relay chooses alike. */
  #withWorkers({ message, addressed }: Label, reach: Reach): Message {
    if (!addressed || reach.to === 'name') return message
    const chosen = reach.to === 'worker' ? new Map([[reach.worker.name, reach.worker]]) : reach.workers
    const runs = new Map<string, string>()
    for (const [name, worker] of chosen ?? []) {
      const rivals = this.channel.sessions.named(name).filter((other) => other !== worker && other.via === this.kind)
      const run = rivals.length > 0 && (worker ? this.runOf(worker) : ELSEWHERE)
      if (run) runs.set(name, run)
    }
    if (!chosen || (runs.size === 0 && !addressed.workers)) return message
    const named = new Message(REQUEST, message.origin, packAddressed({ ...addressed, workers: packWorkers(runs) }))
    return encodedSize(named) + TRAILER_BYTES <= MAX_MESSAGE_BYTES ? named : message
  }
}
