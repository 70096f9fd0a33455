import {
  CANCEL,
  DEAF,
  DIRECT,
  GAP,
  isReserved,
  isTracking,
  LOST,
  RELAY_ORIGIN,
  REPLY,
  REQUEST,
  ROLL_CALL,
  WRITING,
  WRITTEN,
} from '../message/reserved.ts'
import { type Delivery, type Envelope, isFrom, type Label, type Links } from './envelope.ts'
import type { Gaps } from './gaps.ts'
import type { Hearing } from './hearing.ts'
import type { Heartbeats } from './heartbeats.ts'
import type { Outside } from './outside.ts'
import type { Requests } from './requests.ts'
import type { Router } from './router.ts'
import { isPresent, type Session } from './session.ts'
import type { Sessions } from './sessions.ts'
import type { Audience, Stream } from './stream.ts'
import { notePublished, noteWrite } from './writes.ts'

const FROM_BROKER: Audience = { viaBroker: true }
const FROM_HERE: Audience = {}

export interface DispatchParts {
  readonly context: { readonly router: Router; readonly hasLinks: boolean; readonly clock: () => number }
  readonly stream: Stream
  readonly sessions: Sessions
  readonly links: Links
  readonly outside: Outside
  readonly requests: Requests
  readonly heartbeats: Heartbeats
  readonly hearing: Hearing
  readonly gaps: Gaps
  /** These have something new to read. */
  wake(sessions: readonly Session[] | 'all'): void
}

/** The way of each message on one channel: into the stream, to those outside, or to the relay itself. */
export class Dispatch {
  readonly #parts: DispatchParts
  readonly #toLinks: readonly Delivery[]

  constructor(parts: DispatchParts) {
    this.#parts = parts
    this.#toLinks = [{ to: parts.links, outcome: 'sent' }]
  }

  /** Takes a link's message. Some are meant for the relay itself. */
  publish(envelope: Envelope & { label: Label }): void {
    const { session, label } = envelope
    const { type, origin, payload } = label.message
    const { router, clock } = this.#parts.context
    if (type === CANCEL) this.#parts.requests.cancel(origin, payload)
    else if (type === LOST)
      this.#parts.gaps.announce({ reason: 'missed', origin }, clock() - Math.max(0, Number(payload) || 0))
    else if (type === WRITING || type === WRITTEN) {
      const message = session && noteWrite(session, label.message)
      if (message) router.route({ ...envelope, data: message.encode(), label: { ...label, message } })
    } else if (!isTracking(type)) {
      if (session) notePublished(session, label.message)
      router.route(envelope)
    }
  }

  /** For the router. */
  route(envelope: Envelope): readonly Delivery[] {
    const { label } = envelope
    const isOutside = isFrom(envelope, 'backend') || isFrom(envelope, 'broker')
    if (isOutside && !this.#parts.outside.hear(envelope, this.#parts.context.clock())) return []
    if (!label) return this.#parts.outside.forward(envelope)
    return isReserved(label.message.type) ? this.#routeReserved(envelope, label) : this.#broadcast(envelope)
  }

  #routeReserved(envelope: Envelope, { message, addressed }: Label): readonly Delivery[] {
    const now = this.#parts.context.clock()
    const { type, origin } = message
    if (addressed && type === REQUEST) return this.#parts.requests.route(envelope, addressed, now)
    if (addressed) {
      if (type === REPLY) this.#parts.requests.answered(origin, addressed)
      const places = this.#parts.outside.placesOf(addressed.to, now)
      const isKnown = places.length > 0 || this.#parts.sessions.named(addressed.to).some(isPresent)
      return [
        ...this.append(envelope, { to: addressed.to, isReply: type !== DIRECT }),
        ...this.#parts.outside.forward(envelope, isKnown ? places : undefined),
      ]
    }
    if (type === ROLL_CALL) this.#parts.heartbeats.rollCall(now)
    if (type === DEAF) this.#parts.hearing.hear(message.payload)
    if (isTracking(type)) return this.#parts.outside.forwardTracking(envelope)
    // The links are given a relay's gap as a frame of its own.
    return type === GAP && origin === RELAY_ORIGIN ? this.#parts.outside.forward(envelope) : this.#broadcast(envelope)
  }

  #broadcast(envelope: Envelope): readonly Delivery[] {
    const { router, hasLinks, clock } = this.#parts.context
    if (!hasLinks) return this.#parts.outside.forward(envelope)
    const audience = envelope.session?.audience ?? (isFrom(envelope, 'broker') ? FROM_BROKER : FROM_HERE)
    this.#parts.stream.add(envelope.data, audience, clock)
    this.#parts.wake('all')
    return router.receivers.size === 0 ? this.#toLinks : [...this.#toLinks, ...this.#parts.outside.forward(envelope)]
  }

  append(envelope: Envelope, audience: Audience): readonly Delivery[] {
    const source = { from: envelope.session?.key, viaBroker: isFrom(envelope, 'broker') }
    this.#parts.stream.add(envelope.data, { ...audience, ...source }, this.#parts.context.clock)
    this.#parts.wake(audience.to === undefined ? 'all' : this.#parts.sessions.named(audience.to))
    return this.#toLinks
  }
}
