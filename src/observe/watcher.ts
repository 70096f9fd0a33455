import { asBuffer } from '../base/bytes.ts'
import type { Message } from '../message/message.ts'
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

/** Where a watcher's lines go. */
interface Screen {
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
  readonly #ids = new WeakMap<object, number>()
  /** The ends of queued messages, gathered for a second, since one message may wait for hundreds of backends. */
  readonly #updates = new Map<number, TapEvent>()
  #lastId = 0
  #shown = 0
  #missed = 0

  constructor(observers: Observers, filter: TapFilter, screen: Screen) {
    this.#observers = observers
    this.#filter = filter
    this.#screen = screen
    observers.add(this)
  }

  routed(envelope: Envelope, deliveries: readonly Delivery[]): void {
    if (!this.#admits(envelope)) return
    this.#screen.write({ ...this.#eventOf(envelope), outcomes: byName(envelope, deliveries).map(describeOutcome) })
  }

  settled(envelope: Envelope, delivery: Delivery): void {
    const outcome = describeOutcome(delivery)
    if (envelope.from === 'client' || envelope.from === delivery.to) {
      const refused = envelope.from === 'client' ? undefined : delivery.outcome
      if (this.#admits(envelope)) this.#screen.write({ ...this.#eventOf(envelope), refused, outcomes: [outcome] })
      return
    }
    const id = this.#ids.get(identityOf(envelope))
    const gathering = id === undefined ? undefined : this.#updates.get(id)
    if (gathering) gathering.outcomes.push(outcome)
    // The end of a message that was never shown is news only if it was lost.
    else if (id !== undefined || (outcome.kind === 'dropped' && this.#admits(envelope))) {
      const update = id === undefined ? 'of-unseen' : 'of-shown'
      const event: TapEvent = { ...this.#eventOf(envelope), update, outcomes: [outcome] }
      this.#updates.set(event.id, event)
    }
  }

  close(): void {
    clearInterval(this.#timer)
    this.#observers.delete(this)
  }

  /** Counts a message that it has no room for. */
  #admits({ channel, label }: Envelope): boolean {
    if (!this.#matches(channel, label?.message)) return false
    const fits = this.#shown++ < this.#screen.eventsPerSecond && this.#screen.hasRoom()
    if (!fits) this.#missed++
    return fits
  }

  #matches(channel: string, message: Message | undefined): boolean {
    const { types, origins, channels, heartbeats } = this.#filter
    if (channels.length > 0 && !channels.includes(channel)) return false
    if (!message) return types.length === 0 && origins.length === 0
    if (origins.length > 0 && !origins.includes(message.origin)) return false
    if (types.length > 0) return types.includes(message.type) || types.includes(innerType(message))
    return heartbeats || !isTracking(message.type)
  }

  #eventOf(envelope: Envelope): Omit<TapEvent, 'outcomes'> {
    const { channel, data, from, label, player } = envelope
    const id = this.#ids.get(identityOf(envelope)) ?? ++this.#lastId
    this.#ids.set(identityOf(envelope), id)
    return {
      id,
      time: new Date().toISOString(),
      channel,
      from: from === 'client' ? from : from.name,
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

const identityOf = (envelope: Envelope): object => envelope.identity ?? envelope.label ?? envelope
