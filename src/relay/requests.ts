import { encodedSize, MAX_MESSAGE_BYTES, Message, writeMessage } from '../message/message.ts'
import {
  type Addressed,
  EVERYONE,
  MEMBER_LEFT,
  NO_HANDLER,
  NO_MEMBER,
  OUT_OF_REACH,
  packAddressed,
  packWorkers,
  REPLY,
  REQUEST,
  workerOf,
} from '../message/reserved.ts'
import { TRAILER_BYTES, withTrailer } from '../message/trailer.ts'
import { RESUME_MS } from '../protocol/link/control.ts'
import { type Delivery, type Envelope, isFrom, type Label, type Receiver } from './envelope.ts'
import type { Outside } from './outside.ts'
import type { Receivers } from './receivers.ts'
import { isPresent, SETTLE_MS, type Session } from './session.ts'
import type { Sessions } from './sessions.ts'
import type { Request } from './stream.ts'
import { Workers } from './workers.ts'

/** Past this, the oldest is no longer followed, and its caller may have to wait for its timeout. */
const MAX_OPEN = 100_000

export interface RequestParts {
  readonly sessions: Sessions
  readonly outside: Outside
  readonly receivers: Receivers
  /** Of the runs that this relay speaks for. */
  readonly prefix: string
  readonly startedAt: number
  /** Puts a request in the stream. */
  append(envelope: Envelope, request: Request): readonly Delivery[]
  /** Routes a message of the relay's own. */
  say(message: Message): void
}

const keyOf = (asker: string, id: string): string => `${id} ${asker}`

/** Gets each request to one worker, and tells its caller as soon as it cannot be answered. */
export class Requests {
  readonly #parts: RequestParts
  readonly #workers: Workers
  /** `decideAt` is set while nobody has the name, and it may yet return. */
  readonly #open = new Map<string, { request: Request; decideAt?: number }>()

  constructor(parts: RequestParts) {
    this.#parts = parts
    this.#workers = new Workers(parts.sessions, parts.outside, parts.prefix)
  }

  restore(request: Request): void {
    this.#open.set(keyOf(request.asker, request.id), { request })
  }

  route(envelope: Envelope, header: Addressed, now: number): Delivery[] {
    const { sessions, outside } = this.#parts
    const { to, type, id = '', ttl } = header
    const asker = (envelope.label as Label).message.origin
    const until = now + (Number(ttl) >= 0 ? Number(ttl) : RESUME_MS)
    const request: Request = { id, asker, to, type, until, workers: new Map() }
    const fromBroker = isFrom(envelope, 'broker')
    const runs = new Map<string, string>()
    let chosen: Session | 'elsewhere' | undefined
    for (const name of to === EVERYONE ? new Set([...sessions.names(), ...outside.members()]) : [to]) {
      if (name === asker) continue
      const { worker, run } = this.#workers.choose(name, header, fromBroker)
      chosen = worker
      if (run) runs.set(name, run)
      if (worker === 'elsewhere') request.workers.set(name, worker)
      else if (worker?.publishOnly) this.#reply(request, name, NO_HANDLER)
      else if (worker && (to !== EVERYONE || sessions.named(name).length > 1)) request.workers.set(name, worker.key)
    }
    const passed = {
      ...(fromBroker || runs.size === 0 ? envelope : naming(envelope, header, runs)),
      ttlMs: until - now,
    }
    if (to === EVERYONE) return [...this.#follow(envelope, request), ...outside.forward(passed)]
    if (typeof chosen === 'object') return [...this.#follow(envelope, request), ...outside.forward(passed, [])]

    const deliveries = outside.forward(passed, this.#placesOf(to, now))
    if (deliveries.some(({ outcome }) => outcome === 'sent' || outcome === 'queued')) return deliveries
    // Another relay may have it, unless this one was named.
    if (fromBroker && !workerOf(header, to)?.startsWith(this.#parts.prefix)) return deliveries
    const decideAt = (envelope.session?.returnedAt ?? -Infinity) + SETTLE_MS
    if (now < decideAt && !chosen) return [...this.#follow(envelope, request, decideAt), ...deliveries]
    const unreachable = chosen !== undefined || deliveries.some(({ outcome }) => outcome === 'broker-down')
    this.#reply(request, to, unreachable ? OUT_OF_REACH : this.#absence(to, now))
    return [{ to: { kind: 'service', name: to }, outcome: 'no-member' }, ...deliveries]
  }

  answered(origin: string, { to, id = '' }: Addressed): void {
    const request = this.#open.get(keyOf(to, id))?.request
    if (request?.to === origin) this.#open.delete(keyOf(to, id))
    else if (request?.workers.has(origin)) request.workers.set(origin, 'answered')
  }

  cancel(asker: string, id: string): void {
    const request = this.#open.get(keyOf(asker, id))?.request
    if (request) request.until = -Infinity
  }

  /** Its callers are told, so it must not get their requests if it comes back. */
  left({ key, name }: Session): void {
    const hasOthers = this.#parts.sessions.named(name).some(isPresent)
    for (const { request } of this.#open.values()) {
      const worker = request.workers.get(name)
      if (worker === key) this.#reply(request, name, MEMBER_LEFT)
      if (worker === key || (!worker && !hasOthers && request.to === EVERYONE)) request.workers.set(name, 'left')
    }
  }

  tick(now: number): void {
    for (const [key, open] of this.#open) {
      const { request, decideAt = Infinity } = open
      if (now >= request.until || this.#open.size > MAX_OPEN) this.#open.delete(key)
      else if (now >= decideAt && !request.workers.has(request.to)) {
        request.until = -Infinity
        this.#reply(request, request.to, this.#absence(request.to, now))
      }
    }
  }

  #follow(envelope: Envelope, request: Request, decideAt?: number): readonly Delivery[] {
    this.#open.set(keyOf(request.asker, request.id), { request, ...(decideAt && { decideAt }) })
    return this.#parts.append(envelope, request)
  }

  #placesOf(name: string, now: number): Receiver[] {
    const { outside, receivers } = this.#parts
    const places = outside.placesOf(name, now)
    if (outside.hasDeparted(name)) return places.filter((place) => place.kind === 'backend' && place.name === name)
    return places.length > 0 ? places : [...receivers]
  }

  /** A link that fell silent, or that was on the relay before this one, may belong to a server that is running. */
  #absence(name: string, now: number): string {
    const { sessions, outside, startedAt } = this.#parts
    const isKnown = now - startedAt >= SETTLE_MS || outside.hasDeparted(name)
    return isKnown && !sessions.named(name).some(({ ended }) => ended?.silent) ? NO_MEMBER : OUT_OF_REACH
  }

  #reply({ asker, type, id }: Request, name: string, error: string): void {
    const reply = new Message(REPLY, name, packAddressed({ to: asker, type, id, error, payload: '' }))
    if (encodedSize(reply) <= MAX_MESSAGE_BYTES) this.#parts.say(reply)
  }
}

/** The request, with the workers that this relay has chosen. Without room for them, each relay chooses alike. */
function naming(envelope: Envelope, header: Addressed, runs: Map<string, string>): Envelope {
  const label = envelope.label as Label
  const message = new Message(REQUEST, label.message.origin, packAddressed({ ...header, workers: packWorkers(runs) }))
  const size = encodedSize(message)
  if (size + TRAILER_BYTES > MAX_MESSAGE_BYTES) return envelope
  const data = label.trailer ? withTrailer(message, size, label.trailer) : writeMessage(message, size)
  return { ...envelope, data, label: { ...label, message }, identity: label }
}
