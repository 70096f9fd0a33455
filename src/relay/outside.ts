import { LRUCache } from 'lru-cache'
import type { Gap } from '../message/gap.ts'
import { encodedSize, Message, writeMessage } from '../message/message.ts'
import { GAP, GOODBYE, isTracking, RELAY_ORIGIN, REPLY, ROLL_CALL, SKIPPED } from '../message/reserved.ts'
import { readTrailer } from '../message/trailer.ts'
import { RESUME_MS } from '../protocol/link/control.ts'
import { numbered, repeat } from '../protocol/tracking/numbering.ts'
import { type Run, Tracker } from '../protocol/tracking/tracker.ts'
import { type Delivery, type Envelope, labelled, RELAY, type Receiver, type Source } from './envelope.ts'
import type { GapCause } from './hub-observer.ts'
import type { Receivers } from './receivers.ts'
import { SETTLE_MS } from './session.ts'

const MAX_NAMES = 16_384
/** A longer server id is not remembered, and is not among the links' members. */
const MAX_ID_LENGTH = 256
/** For the answers to a roll call, whose numbers show what was sent before it. */
const ROLL_CALL_MS = 500
const NOTICE = new Message(GAP, RELAY_ORIGIN).encode()
const ROLL_CALL_NOTICE = new Message(ROLL_CALL, RELAY_ORIGIN).encode()

/** Where a server id has been heard from. */
interface Whereabouts {
  readonly heardAt: Map<Source, number>
  /** It has said goodbye, or its relay has for it. */
  departed: boolean
  /** When it last sent a message with no trailer. */
  untrackedAt: number
}

/** While it `recovers`, other relays and members that lost the broker too are waited for, so that all is one gap. */
type Broker =
  | { state: 'up' }
  | { state: 'down'; awaited: Set<string> }
  | { state: 'recovers'; awaited: Set<string>; since: number; lostAt: number; when: 'starting' | 'later' }

export interface OutsideEvents {
  gap(gap: Gap, lostAt: number, cause?: GapCause): void
  /** The broker's outage is over, and its gap is told. */
  recovered(): void
  changed(name: string): void
  duplicate(name: string): void
}

/** One channel's backends and broker. Nothing there can resume, so the relay tracks them for its links. */
export class Outside {
  /** Whether those beyond the broker may have missed something that they have not been told of. */
  owesBroker: boolean
  readonly #channel: string
  readonly #receivers: Receivers
  readonly #events: OutsideEvents
  readonly #tracker: Tracker
  readonly #names = new LRUCache<string, Whereabouts>({ maxSize: MAX_NAMES, sizeCalculation: () => 1 })
  /** The runs of relays, and of members that are on the broker themselves. */
  readonly #onBroker = new Map<string, number>()
  #broker: Broker = { state: 'up' }
  #now = 0

  constructor(channel: string, receivers: Receivers, owesBroker: boolean, events: OutsideEvents) {
    this.owesBroker = owesBroker
    this.#channel = channel
    this.#receivers = receivers
    this.#events = events
    const { changed, duplicate } = events
    this.#tracker = new Tracker({ gap: (gap) => this.#gap(gap), join: changed, leave: changed, duplicate })
  }

  /** False for a message that was routed before. */
  hear({ label, from }: Envelope, now: number): boolean {
    if (!label || from === 'client') return true
    const { message, trailer } = label
    const { type, origin, payload } = message
    this.#now = now
    if (trailer && !this.#tracker.hear(message, trailer, now)) return false
    // A relay replies in the name of one who is not there.
    if (type !== REPLY && origin.length <= MAX_ID_LENGTH) {
      const known = this.#whereabouts(origin)
      known.heardAt.set(from, now)
      if (!trailer) known.untrackedAt = now
      known.departed = type === GOODBYE && !this.isMember(origin)
    }
    if (trailer && from.kind === 'broker') this.#heardOnBroker(trailer.run, origin, now)
    if (type === GAP && origin === RELAY_ORIGIN) {
      if (payload === '') this.#tracker.forgive()
      this.#gap({ reason: 'announced', ...(payload && { type: payload }) })
    }
    return true
  }

  get hasBroker(): boolean {
    return [...this.#receivers].some(({ kind }) => kind === 'broker')
  }

  get isTracked(): boolean {
    for (const receiver of this.#receivers) if (receiver.tracks?.(this.#channel)) return true
    return false
  }

  members(): string[] {
    return this.#tracker.members()
  }

  hasUntracked(name: string): boolean {
    return this.#now - (this.#names.peek(name)?.untrackedAt ?? -Infinity) < RESUME_MS
  }

  isMember(name: string): boolean {
    return name.length <= MAX_ID_LENGTH && this.#tracker.isMember(name)
  }

  runsOf(name: string): Run[] {
    return this.#tracker.runsOf(name)
  }

  /** A tracked member of this relay has gone. */
  noteDeparture(name: string): void {
    if (!this.isMember(name)) this.#whereabouts(name).departed = true
  }

  hasDeparted(name: string): boolean {
    return this.#names.peek(name)?.departed === true
  }

  /** Where this name has lately been heard from, and a backend that is called so. */
  placesOf(name: string, now: number): Receiver[] {
    const heardAt = this.#names.peek(name)?.heardAt
    const lately = (place: Receiver): boolean => now - (heardAt?.get(place) ?? -Infinity) <= RESUME_MS + SETTLE_MS
    return [...this.#receivers].filter((place) => lately(place) || (place.kind === 'backend' && place.name === name))
  }

  /**
   * Passes a message on to `places`, or to all. A link's is numbered here. Those that track its sender and are not
   * among the places get its number alone, so that they see no hole.
   */
  forward(envelope: Envelope, places?: readonly Receiver[]): Delivery[] {
    const { label, session } = envelope
    if (this.#receivers.size === 0 || (session && places?.length === 0)) return []
    const plain = (message: Message): Buffer => writeMessage(message, encodedSize(message))
    const data = session && label && (session.track ? numbered(session.run, label.message) : plain(label.message))
    const deliveries = this.#offer(data ? { ...envelope, data } : envelope, places)
    const trailer = places && label && (data ? readTrailer(data) : label.trailer)
    if (trailer) {
      const skipped = repeat(trailer, new Message(SKIPPED, label.message.origin))
      const others = this.#tracking().filter((receiver) => !places.includes(receiver))
      this.#offer(labelled(this.#channel, skipped, envelope.from as Source, envelope.sender), others)
    }
    return deliveries
  }

  /** For a heartbeat and its like. A backend's members need none of the relay's own, as they are cut off if it dies. */
  forwardTracking(envelope: Envelope): Delivery[] {
    const isOwn = envelope.from === RELAY && envelope.label?.message.origin === RELAY_ORIGIN
    return this.#offer(
      envelope,
      this.#tracking().filter(({ kind }) => !isOwn || kind === 'broker'),
    )
  }

  /** Sends a message of the relay's own to the tracked backends, or to the broker. */
  notify(notice: Message, kind: Receiver['kind']): void {
    const receivers = this.#tracking().filter((receiver) => receiver.kind === kind)
    this.#offer(labelled(this.#channel, notice.encode(), RELAY), receivers)
  }

  /** What this relay sent while the broker was down, or as it went down, is lost. */
  brokerDown(how: 'not-yet' | 'lost', now: number): void {
    if (how === 'lost') this.owesBroker = true
    if (this.#broker.state === 'down') return
    const heard = [...this.#onBroker].filter(([, at]) => now - at < RESUME_MS).map(([run]) => run)
    this.#broker = { state: 'down', awaited: new Set(heard) }
  }

  brokerUp(broker: Receiver | undefined, when: 'starting' | 'later', now: number): void {
    const awaited = this.#broker.state === 'up' ? new Set<string>() : this.#broker.awaited
    this.#broker = { state: 'recovers', awaited, since: now, lostAt: now, when }
    if (!broker) return
    const notices = this.owesBroker ? [NOTICE, ROLL_CALL_NOTICE] : [ROLL_CALL_NOTICE]
    this.owesBroker = false
    for (const notice of notices) this.#offer(labelled(this.#channel, notice, RELAY), [broker])
  }

  check(now: number): void {
    this.#now = now
    this.#tracker.check(now)
    for (const [run, at] of this.#onBroker) if (now - at >= RESUME_MS) this.#onBroker.delete(run)
    const broker = this.#broker
    if (broker.state !== 'recovers' || now - broker.since < (broker.awaited.size > 0 ? SETTLE_MS : ROLL_CALL_MS)) return
    this.#broker = { state: 'up' }
    this.#tracker.forgive()
    this.#events.gap({ reason: 'announced' }, broker.lostAt, 'broker')
    const backends = [...this.#receivers].filter(({ kind }) => kind !== 'broker')
    if (broker.when === 'later') this.#offer(labelled(this.#channel, NOTICE, RELAY), backends)
    this.#events.recovered()
  }

  #tracking(): Receiver[] {
    return [...this.#receivers].filter((receiver) => receiver.tracks?.(this.#channel))
  }

  #offer(envelope: Envelope, among?: readonly Receiver[]): Delivery[] {
    const deliveries = this.#receivers.offer(envelope, among)
    const isLost = deliveries.some(({ outcome }) => outcome === 'broker-down')
    if (isLost && !isTracking(envelope.label?.message.type ?? '')) this.owesBroker = true
    return deliveries
  }

  #heardOnBroker(run: string, origin: string, now: number): void {
    const traits = this.runsOf(origin).find(({ id }) => id === run)?.traits
    if (traits && !traits.relayed) this.#onBroker.set(run, now)
    else this.#onBroker.delete(run)
    if (this.#broker.state !== 'up' && this.#broker.awaited.delete(run) && this.#broker.state === 'recovers')
      this.#broker.lostAt = now
  }

  #gap(gap: Gap): void {
    if (this.#broker.state === 'up') this.#events.gap(gap, this.#now)
    else if (this.#broker.state === 'recovers') this.#broker.lostAt = this.#now
  }

  #whereabouts(name: string): Whereabouts {
    const known = this.#names.get(name) ?? { heardAt: new Map(), departed: false, untrackedAt: -Infinity }
    this.#names.set(name, known)
    return known
  }
}
