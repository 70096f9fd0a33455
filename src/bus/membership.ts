import { type Logger, log } from '../base/logger.ts'
import { within } from '../base/timing.ts'
import { isBlank, Message } from '../message/message.ts'
import {
  type Addressed,
  DIRECT,
  EVERYONE,
  GAP,
  packAddressed,
  REPLY,
  REQUEST,
  unpackAddressed,
} from '../message/reserved.ts'
import { Answering, type RequestHandler } from './answering.ts'
import { Asking } from './asking.ts'
import type { Handlers } from './handlers.ts'
import { type Attempt, Registration } from './registration.ts'
import type { Gap, Transport } from './transport.ts'

export interface BusEvents {
  gap: [Gap]
  ready: []
  join: [{ serverId: string }]
  leave: [{ serverId: string }]
}

/** What outlasts a membership. */
export interface Owner {
  channel: string
  serverId: string
  logger: Logger
  track: boolean
  handlers: Handlers
  responders: ReadonlyMap<string, { handler: RequestHandler }>
  emit<Event extends keyof BusEvents>(event: Event, ...value: BusEvents[Event]): void
}

const LEAVE_MS = 5000
/** Of that, what is kept for the last messages to leave. */
const MIN_FLUSH_MS = 500

/** A bus's part in the conversation, from `register()` until its last reply: which message goes to which handler. */
export class Membership {
  readonly registration: Registration
  readonly asking = new Asking((request) => this.sendAddressed(REQUEST, request))
  readonly answering: Answering
  readonly #owner: Owner
  /** `leaving` still takes the requests that were on their way. `finishing` takes only replies. */
  #state: 'active' | 'leaving' | 'finishing' = 'active'

  constructor(transport: Transport, owner: Owner) {
    const { channel, serverId, logger, track, responders } = owner
    this.#owner = owner
    this.answering = new Answering((reply) => this.sendAddressed(REPLY, reply), logger)
    this.registration = new Registration(transport, {
      channel,
      serverId,
      logger,
      track,
      requestTypes: () => (this.#state === 'active' ? [...responders.keys()] : []),
      message: (message) => this.#dispatch(message),
      gap: (gap) => this.#emit('gap', gap),
      ready: () => this.#emit('ready'),
      join: (id) => this.#emit('join', { serverId: id }),
      leave: (id) => this.#emit('leave', { serverId: id }),
    })
  }

  sendAddressed(type: string, addressed: Addressed): Attempt {
    return this.registration.send(new Message(type, this.#owner.serverId, packAddressed(addressed)))
  }

  /** With nothing to wait for, both directions have stopped by the time that this returns. */
  async leave(reason: unknown): Promise<void> {
    const started = performance.now()
    this.registration.giveUp(reason)
    const lastRequest = this.registration.subscription.stopRequests?.()
    this.#state = lastRequest ? 'leaving' : 'finishing'
    // A running handler may be waiting on a request of its own.
    if (!this.answering.busy) this.asking.cancelAll()
    if (lastRequest || this.answering.busy) {
      await within(LEAVE_MS - MIN_FLUSH_MS, 'Answering', this.#finish(lastRequest)).catch(() =>
        this.answering.abandon(),
      )
      this.asking.cancelAll()
    }
    await this.registration.close(Math.max(MIN_FLUSH_MS, Math.round(LEAVE_MS - (performance.now() - started))))
  }

  async #finish(lastRequest: Promise<unknown> | undefined): Promise<void> {
    await lastRequest?.catch(() => {})
    this.#state = 'finishing'
    await this.answering.finished()
  }

  #emit<Event extends keyof BusEvents>(event: Event, ...value: BusEvents[Event]): void {
    if (this.#state === 'active') this.#owner.emit(event, ...value)
  }

  #dispatch(message: Message): void {
    const { type, origin, payload } = message
    if (type === GAP)
      this.#emit('gap', { reason: 'announced', ...(origin && { origin }), ...(payload && { type: payload }) })
    else if (type === DIRECT || type === REQUEST || type === REPLY) this.#dispatchAddressed(message)
    else if (this.#state === 'active') this.#owner.handlers.run(message)
  }

  #dispatchAddressed({ type, origin, payload }: Message): void {
    const { channel, serverId, logger, handlers, responders } = this.#owner
    const inner = unpackAddressed(payload)
    if (!inner || isBlank(inner.type)) log(logger, 'warn', `Discarded a malformed message on ${channel}`)
    else if (inner.to !== serverId && !(type === REQUEST && inner.to === EVERYONE)) return
    else if (type === REPLY) this.asking.settle(origin, inner)
    else if (type === REQUEST && this.#state !== 'finishing') {
      this.answering.answer(
        new Message(inner.type, origin, inner.payload),
        inner.id,
        responders.get(inner.type)?.handler,
      )
    } else if (this.#state === 'active') handlers.run(new Message(inner.type, origin, inner.payload))
  }
}
