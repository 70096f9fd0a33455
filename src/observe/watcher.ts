import { asBuffer } from '../base/bytes.ts'
import { innerType, isTracking } from '../message/reserved.ts'
import { byName, type Delivery, isDrop } from '../relay/delivery.ts'
import type { Envelope } from '../relay/envelope.ts'
import type { Observer, Observers } from '../relay/observers.ts'
import type { TapEvent, TapLine } from './report.ts'

export interface TapFilter {
  /** Empty: any. */
  types: string[]
  origins: string[]
  channels: string[]
  heartbeats: boolean
}

/** An origin also matches the name that the relay knows a sender by, which is all that some refused messages have. */
export function matchesFilter(filter: TapFilter, seen: Pick<TapEvent, 'channel' | 'from' | 'message'>): boolean {
  const { types, origins, channels, heartbeats } = filter
  const { channel, from, message } = seen
  if (channels.length > 0 && !channels.includes(channel)) return false
  if (origins.length > 0 && !origins.some((origin) => origin === from || origin === message?.origin)) return false
  if (!message) return types.length === 0
  if (types.length > 0) return types.includes(message.type) || types.includes(innerType(message))
  return heartbeats || !isTracking(message.type)
}

/** Gives each message that is shown its id. Watchers that share one agree on the ids. */
export class EventIds {
  readonly #ids = new WeakMap<object, number>()
  #last = 0

  find(envelope: Envelope): number | undefined {
    return this.#ids.get(identityOf(envelope))
  }

  assign(envelope: Envelope): number {
    const id = this.find(envelope) ?? ++this.#last
    this.#ids.set(identityOf(envelope), id)
    return id
  }
}

/** Where a watcher's lines go. */
export interface Screen {
  readonly eventsPerSecond: number
  hasRoom(): boolean
  write(line: TapLine): void
  /** Once a second, after any lines. */
  tick(): void
}

const HEX_BYTES = 256

function describeOutcome({ to, outcome }: Delivery): TapEvent['outcomes'][number] {
  const kind =
    outcome === 'sent' ? 'delivered' : outcome === 'queued' ? 'queued' : isDrop(outcome) ? 'dropped' : 'skipped'
  return { name: to.name, outcome, kind }
}

/** Turns what the relay routes into events, one for each message, until it is closed. */
export class Watcher implements Observer {
  readonly #observers: Observers
  readonly #filter: TapFilter
  readonly #screen: Screen
  readonly #timer = setInterval(() => this.#tick(), 1000).unref()
  readonly #ids: EventIds
  /** The ends of queued messages, gathered for a second, since one message may wait for hundreds of backends. */
  readonly #updates = new Map<number, TapEvent>()
  #shown = 0
  #missed = 0

  constructor(observers: Observers, filter: TapFilter, screen: Screen, ids = new EventIds()) {
    this.#ids = ids
    this.#observers = observers
    this.#filter = filter
    this.#screen = screen
    observers.add(this)
  }

  routed(envelope: Envelope, deliveries: readonly Delivery[]): void {
    if (!this.#matches(envelope) || !this.#hasRoom()) return
    this.#screen.write({ ...this.#eventOf(envelope), outcomes: byName(envelope, deliveries).map(describeOutcome) })
  }

  settled(envelope: Envelope, delivery: Delivery): void {
    if (!this.#matches(envelope)) return
    const outcome = describeOutcome(delivery)
    if (envelope.from === 'client' || envelope.from === delivery.to) {
      const refused = envelope.from === 'client' ? undefined : delivery.outcome
      if (this.#hasRoom()) this.#screen.write({ ...this.#eventOf(envelope), refused, outcomes: [outcome] })
      return
    }
    const id = this.#ids.find(envelope)
    const gathering = id === undefined ? undefined : this.#updates.get(id)
    if (gathering) gathering.outcomes.push(outcome)
    // The end of a message that was never shown is news only if it was lost.
    else if (id !== undefined || (outcome.kind === 'dropped' && this.#hasRoom())) {
      const update = id === undefined ? 'of-unseen' : 'of-shown'
      const event: TapEvent = { ...this.#eventOf(envelope), update, outcomes: [outcome] }
      this.#updates.set(event.id, event)
    }
  }

  close(): void {
    clearInterval(this.#timer)
    this.#observers.delete(this)
  }

  #matches({ channel, from, label }: Envelope): boolean {
    return matchesFilter(this.#filter, { channel, from: nameOf(from), message: label?.message ?? null })
  }

  /** Counts a message that it has no room for. */
  #hasRoom(): boolean {
    const fits = this.#shown++ < this.#screen.eventsPerSecond && this.#screen.hasRoom()
    if (!fits) this.#missed++
    return fits
  }

  #eventOf(envelope: Envelope): Omit<TapEvent, 'outcomes'> {
    const { channel, data, from, label, player } = envelope
    return {
      id: this.#ids.assign(envelope),
      time: new Date().toISOString(),
      channel,
      from: nameOf(from),
      player,
      message: label?.message ?? null,
      hex: label ? undefined : asBuffer(data).toString('hex', 0, HEX_BYTES),
    }
  }

  #tick(): void {
    this.#shown = 0
    for (const update of this.#updates.values()) {
      if (this.#screen.hasRoom()) this.#screen.write(update)
      else this.#missed++
    }
    this.#updates.clear()
    if (this.#missed > 0 && this.#screen.hasRoom()) {
      this.#screen.write({ missed: this.#missed })
      this.#missed = 0
    }
    this.#screen.tick()
  }
}

const nameOf = (from: Envelope['from']): string => (from === 'client' ? from : from.name)
const identityOf = (envelope: Envelope): object => envelope.identity ?? envelope.label ?? envelope
