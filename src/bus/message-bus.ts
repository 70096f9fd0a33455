import { EventEmitter } from 'node:events'
import { CraftbusError, requireFunction } from '../base/errors.ts'
import { guard, type Logger, log } from '../base/logger.ts'
import type { Pace } from '../base/pace.ts'
import { requireChannel } from '../message/channel.ts'
import { isBlank, Message } from '../message/message.ts'
import { DIRECT, EVERYONE, requireUserType } from '../message/reserved.ts'
import type { RequestHandler } from './answering.ts'
import { Asking, type Replies, type RequestOptions } from './asking.ts'
import { Handlers, type MessageHandler } from './handlers.ts'
import { loopback } from './loopback.ts'
import { type BusEvents, Membership } from './membership.ts'
import { isTopic, type Topic, writePayload } from './topic.ts'
import type { Attempt, IfUnsent, Transport, Write } from './transport.ts'
import { readReplies, readReply, requestPayload, type TopicHandler, typedHandler, typedResponder } from './typed.ts'
import { Watchers } from './watchers.ts'

export interface BusOptions {
  /** Default: `console`. */
  logger?: Logger
  /** Be among the others' `members()`, and let them see a loss. False sends StoneLib's bytes alone. Default: true. */
  track?: boolean
}

/** One member's view of one channel. */
export class MessageBus extends EventEmitter<BusEvents> {
  readonly channel: string
  readonly serverId: string
  /** @internal */
  readonly logger: Logger
  /** @internal */
  readonly track: boolean
  /** @internal */
  readonly watchers = new Watchers()
  readonly #transport: Transport
  readonly #handlers: Handlers
  readonly #responders = new Map<string, { handler: RequestHandler }>()
  #membership: Membership | undefined
  #previous: { membership: Membership; left: Promise<void> } | undefined

  constructor(transport: Transport, channel: string, serverId: string, options: BusOptions = {}) {
    super()
    // Each cache on a bus listens to it, and a server may have dozens.
    this.setMaxListeners(0)
    this.channel = requireChannel(channel)
    this.serverId = requireId('The server id', serverId)
    if (typeof transport?.open !== 'function') {
      throw new CraftbusError(
        'INVALID_ARGUMENT',
        'The first argument must be a transport, such as playerTransport(server)',
      )
    }
    this.logger = options.logger ?? console
    this.#transport = transport
    this.track = options.track ?? true
    this.#handlers = new Handlers(this.logger)
  }

  /** Whether a connection could take a message now. */
  get connected(): boolean {
    return this.#membership?.subscription.connected ?? false
  }

  /** @internal */
  get registered(): boolean {
    return this.#membership !== undefined
  }

  /** @internal */
  get retryPace(): Pace | undefined {
    return this.#membership?.subscription.retryPace
  }

  /** Resolves once subscribed, with or without a player online. Waits through an outage; rejects on a refusal. */
  async register({ signal }: { signal?: AbortSignal } = {}): Promise<void> {
    signal?.throwIfAborted()
    const membership = this.#membership ?? this.#open()
    const abort = (): void => void this.#close(membership, signal?.reason)
    signal?.addEventListener('abort', abort)
    try {
      await membership.confirmed
    } catch (error) {
      await this.#close(membership, error)
      throw error
    } finally {
      signal?.removeEventListener('abort', abort)
    }
  }

  /** Stops at once, but for running request handlers. Resolves once they have replied and all has left, or after 5 s. */
  async unregister(): Promise<void> {
    await this.#close(this.#membership, new CraftbusError('CLOSED', 'The bus was unregistered while it connected'))
  }

  /** Returns the function that removes the handler. */
  subscribe(type: string, handler: MessageHandler): () => void
  subscribe<Output>(topic: Topic<unknown, Output>, handler: TopicHandler<Output>): () => void
  subscribe(subject: string | Topic, handler: MessageHandler | TopicHandler<unknown>): () => void {
    requireFunction('The handler', handler)
    if (!isTopic(subject)) return this.#handlers.add(subject, this.#watched(handler as MessageHandler))
    return this.#handlers.add(
      subject.type,
      this.#watched(typedHandler(subject, handler as TopicHandler<unknown>, this.logger)),
    )
  }

  /** Sends to every other member. True means that it is on its way, or is held until the link is back. */
  publish(type: string, payload?: string | null): boolean
  publish(message: Message): boolean
  publish<Input>(topic: Topic<Input, unknown>, value: NoInfer<Input>): boolean
  publish(subject: string | Message | Topic, value?: unknown): boolean {
    const message = this.#build(subject, value)
    if (!message) return false
    const attempt = this.attempt(message, 'lost')
    this.watchers.changed(message.type, message.payload)
    return attempt === 'sent'
  }

  /** Like `publish`, but only the handlers of the member `to` run, which may be this one. */
  send(to: string, type: string, payload?: string | null): boolean
  send<Input>(to: string, topic: Topic<Input, unknown>, value: NoInfer<Input>): boolean
  send(to: string, subject: string | Topic, value?: unknown): boolean {
    requireId("The receiver's id", to)
    const message = this.#build(subject, value)
    if (!message) return false
    const { type, payload } = message
    if (to !== this.serverId) return this.#speaker(type)?.sendAddressed(DIRECT, { to, type, payload }) === 'sent'
    this.watchers.changed(type, payload)
    queueMicrotask(() => this.#handlers.run(message))
    return true
  }

  /** Resolves with the reply's payload. docs/api.md lists the codes that it rejects with. */
  request(to: string, type: string, payload?: string | null, options?: RequestOptions): Promise<string>
  request<Input, Reply>(
    to: string,
    topic: Topic<Input, unknown, unknown, Reply>,
    value: NoInfer<Input>,
    options?: RequestOptions,
  ): Promise<Reply>
  async request(to: string, subject: string | Topic, value?: unknown, options: RequestOptions = {}): Promise<unknown> {
    requireId("The receiver's id", to)
    const { type, payload } = this.#question(subject, value)
    const asking =
      to === this.serverId ? loopback(to, this.#responders.get(type)?.handler, this.logger) : this.#asking(type)
    const reply = await asking.ask({ to, type, payload }, options)
    return isTopic(subject) ? readReply(subject, to, reply) : reply
  }

  /** Asks every member with one message. Resolves once all known members have answered, or at the timeout. */
  requestAll(type: string, payload?: string | null, options?: RequestOptions): Promise<Replies>
  requestAll<Input, Reply>(
    topic: Topic<Input, unknown, unknown, Reply>,
    value: NoInfer<Input>,
    options?: RequestOptions,
  ): Promise<Replies<Reply>>
  async requestAll(subject: string | Topic, value?: unknown, options: RequestOptions = {}): Promise<Replies<unknown>> {
    const { type, payload } = this.#question(subject, value)
    const replies = await this.#asking(type).askAll({ to: EVERYONE, type, payload }, this.members(), options)
    return isTopic(subject) ? readReplies(subject, replies, this.logger) : replies
  }

  /** Answers requests of one type. Returns the function that removes the handler. */
  respond(type: string, handler: RequestHandler): () => void
  respond<Output, Reply>(
    topic: Topic<unknown, Output, Reply, unknown>,
    handler: TopicHandler<Output, NoInfer<Reply> | PromiseLike<NoInfer<Reply>>>,
  ): () => void
  respond(subject: string | Topic, handler: RequestHandler | TopicHandler<unknown>): () => void {
    const type = isTopic(subject) ? subject.type : subject
    if (this.#responders.has(requireUserType(type))) {
      throw new CraftbusError('INVALID_ARGUMENT', `Requests of type ${type} already have a handler`)
    }
    const changed = (): void => this.#membership?.subscription.requestTypesChanged?.()
    requireFunction('The handler', handler)
    const untyped = isTopic(subject)
      ? typedResponder(subject, handler as TopicHandler<unknown>)
      : (handler as RequestHandler)
    const entry = { handler: this.#watched(untyped) }
    this.#responders.set(type, entry)
    changed()
    return () => {
      if (this.#responders.get(type) === entry) this.#responders.delete(type)
      changed()
    }
  }

  /** The ids of the other tracked members that this one hears. Empty without `track`. */
  members(): string[] {
    return this.#membership?.subscription.members() ?? []
  }

  /** @internal */
  attempt(message: Message, ifUnsent: IfUnsent): Attempt {
    return this.#speaker(message.type)?.subscription.send(message, ifUnsent) ?? 'unsent'
  }

  /** @internal Where the transport cannot be told of a save beforehand, only its end is announced. */
  beginWrite(announcement: Message): Write {
    const write = this.#membership?.subscription.beginWrite?.(announcement)
    return write ?? { told: undefined, announce: () => this.attempt(announcement, 'handled') }
  }

  /** @internal */
  heardUntil(type: string): number {
    return this.#membership?.subscription.heardUntil(type) ?? -Infinity
  }

  /** After `unregister()`, the request handlers that are finishing may still publish and ask. */
  #speaker(type: string): Membership | undefined {
    if (this.#membership) return this.#membership
    if (this.#previous?.membership.answering.busy) return this.#previous.membership
    return void log(this.logger, 'warn', `publish was called before register(); dropping ${type}`)
  }

  #asking(type: string): Asking {
    return this.#speaker(type)?.asking ?? new Asking({ connected: false, request: () => 'unsent' })
  }

  /** @internal Like `emit`, but a listener that throws or rejects is logged, and the others still run. */
  emitOn(emitter: EventEmitter, event: string, value: unknown): void {
    for (const listener of emitter.rawListeners(event))
      guard(this.logger, `Listener for ${event}`, this.#watched(listener.bind(emitter)), value)
  }

  #open(): Membership {
    const membership = new Membership(this.#transport, {
      channel: this.channel,
      serverId: this.serverId,
      logger: this.logger,
      track: this.track,
      handlers: this.#handlers,
      watchers: this.watchers,
      responders: this.#responders,
      emit: (event, value?: unknown) => this.emitOn(this, event, value),
    })
    this.#membership = membership
    if (membership.subscription.connected) membership.ready()
    return membership
  }

  #close(membership: Membership | undefined, reason: unknown): Promise<void> | undefined {
    if (membership && membership === this.#membership) {
      this.#membership = undefined
      this.#previous = { membership, left: membership.end(reason) }
    }
    return this.#previous?.left
  }

  #build(subject: string | Message | Topic, value: unknown): Message | undefined {
    if (isTopic(subject)) {
      const written = writePayload(subject, value)
      if ('payload' in written) return new Message(subject.type, this.serverId, written.payload)
      return void log(this.logger, 'warn', `Failed to publish ${subject.type}. Invalid payload: ${written.problem}`)
    }
    const message = subject instanceof Message ? subject : new Message(subject, this.serverId, value as string)
    requireUserType(message.type)
    return message
  }

  #question(subject: string | Topic, value: unknown): Message {
    if (isTopic(subject)) return new Message(subject.type, this.serverId, requestPayload(subject, value))
    return new Message(requireUserType(subject), this.serverId, value as string)
  }

  #watched<Value>(handler: (value: Value) => unknown): (value: Value) => unknown {
    const transport = this.#transport
    return transport.runHandler ? (value) => transport.runHandler?.(() => handler(value)) : handler
  }
}

function requireId(what: string, id: string): string {
  if (typeof id === 'string' && !isBlank(id)) return id
  throw new CraftbusError('INVALID_ARGUMENT', `${what} is missing or blank. Give each member its own, such as "hub"`)
}
