import { type Logger, log } from '../base/logger.ts'
import { deferred, within } from '../base/timing.ts'
import type { Gap } from '../message/gap.ts'
import { isBlank, Message } from '../message/message.ts'
import {
  type Addressed,
  DOUBT,
  EVERYONE,
  GAP,
  isAddressed,
  packAddressed,
  REPLY,
  REQUEST,
  unpackAddressed,
} from '../message/reserved.ts'
import { Answering, type RequestHandler } from './answering.ts'
import { Asking } from './asking.ts'
import type { Handlers } from './handlers.ts'
import type { Attempt, Member, Subscription, Transport } from './transport.ts'
import type { Watchers } from './watchers.ts'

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
  watchers: Watchers
  responders: ReadonlyMap<string, { handler: RequestHandler }>
  emit<Event extends keyof BusEvents>(event: Event, ...value: BusEvents[Event]): void
}

const LEAVE_MS = 5000
/** Of that, what is kept for the last messages to leave. */
const MIN_FLUSH_MS = 500

/** A bus's part in the conversation, from `register()` until its last reply: which message goes to which handler. */
export class Membership implements Member {
  readonly channel: string
  readonly serverId: string
  readonly logger: Logger
  readonly track: boolean
  readonly subscription: Subscription
  readonly asking: Asking
  readonly answering: Answering
  readonly #owner: Owner
  readonly #confirmed = deferred()
  /** `leaving` still takes the requests that were on their way. `finishing` takes only replies. */
  #state: 'active' | 'leaving' | 'finishing' = 'active'
  #hasHeard = false

  constructor(transport: Transport, owner: Owner) {
    this.channel = owner.channel
    this.serverId = owner.serverId
    this.logger = owner.logger
    this.track = owner.track
    this.#owner = owner
    this.answering = new Answering((reply) => this.sendAddressed(REPLY, reply), owner.logger)
    this.subscription = transport.open(this)
    this.asking = new Asking(this.subscription)
    this.subscription.confirmed.then(this.#confirmed.resolve, this.#confirmed.reject)
  }

  get confirmed(): Promise<void> {
    return this.#confirmed.promise
  }

  sendAddressed(type: string, addressed: Addressed): Attempt {
    const message = new Message(type, this.serverId, packAddressed(addressed))
    return this.subscription.send(message, type === REPLY ? 'handled' : 'lost')
  }

  /** With nothing to wait for, no handler runs once this has returned. */
  async end(reason: unknown): Promise<void> {
    const started = performance.now()
    // After a confirmation that is already on its way, so that `register(); unregister()` is no error.
    queueMicrotask(() => this.#confirmed.reject(reason))
    const lastRequest = this.subscription.stopRequests?.()
    this.#state = lastRequest ? 'leaving' : 'finishing'
    // A running handler may be waiting on a request of its own.
    if (!this.answering.busy) this.asking.cancelAll()
    if (lastRequest || this.answering.busy) {
      await within(LEAVE_MS - MIN_FLUSH_MS, 'Answering', this.#finish(lastRequest)).catch(() =>
        this.answering.abandon(),
      )
      this.#state = 'finishing'
      this.asking.cancelAll()
    }
    await this.subscription.close(Math.max(MIN_FLUSH_MS, Math.round(LEAVE_MS - (performance.now() - started))))
  }

  requestTypes(): string[] {
    return this.#state === 'active' ? [...this.#owner.responders.keys()] : []
  }

  receive(message: Message): void {
    const { type, origin, payload } = message
    const { handlers, watchers } = this.#owner
    if (type === GAP) this.gap({ reason: 'announced', ...(origin && { origin }), ...(payload && { type: payload }) })
    else if (type === DOUBT) watchers.doubt(payload)
    else if (isAddressed(type)) this.#receiveAddressed(message)
    else {
      watchers.changed(type, payload)
      if (origin !== this.serverId && this.#state === 'active') handlers.run(message)
    }
  }

  overhear({ type, payload }: Message): void {
    if (type === GAP) this.#owner.watchers.doubt(payload)
    else this.#owner.watchers.changed(type, payload)
  }

  ready(): void {
    // What was read before the bus could hear is as suspect as what was held through a gap.
    if (!this.#hasHeard) this.#owner.watchers.doubt()
    this.#hasHeard = true
    this.#emit('ready')
  }

  gap(gap: Gap, doubted = false): void {
    if (!doubted) this.#owner.watchers.doubt(gap.type)
    if (gap.origin !== this.serverId) this.#emit('gap', gap)
  }

  join(serverId: string): void {
    this.#emit('join', { serverId })
  }

  leave(serverId: string, how: 'gone' | 'unheard'): void {
    if (how === 'gone') this.asking.left(serverId)
    this.#emit('leave', { serverId })
  }

  async #finish(lastRequest: Promise<unknown> | undefined): Promise<void> {
    await lastRequest?.catch(() => {})
    this.#state = 'finishing'
    await this.answering.finished()
  }

  #emit<Event extends keyof BusEvents>(event: Event, ...value: BusEvents[Event]): void {
    if (this.#state === 'active') this.#owner.emit(event, ...value)
  }

  #receiveAddressed({ type, origin, payload }: Message): void {
    const { channel, serverId, logger, handlers, watchers, responders } = this.#owner
    if (origin === serverId) return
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
    } else if (this.#state === 'active') {
      watchers.changed(inner.type, inner.payload)
      handlers.run(new Message(inner.type, origin, inner.payload))
    }
  }
}
