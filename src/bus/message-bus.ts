import { EventEmitter } from 'node:events'
import { CraftbusError } from '../base/errors.ts'
import { emitGuarded } from '../base/events.ts'
import { type Logger, log } from '../base/logger.ts'
import { requireChannel } from '../message/channel.ts'
import { isBlank, Message } from '../message/message.ts'
import { type Addressed, DIRECT, EVERYONE } from '../message/reserved.ts'
import type { RequestHandler } from './answering.ts'
import { Asking, type Replies, type RequestOptions } from './asking.ts'
import { Handlers, type MessageHandler, requireFunction, requireUserType } from './handlers.ts'
import { type BusEvents, Membership } from './membership.ts'
import type { Attempt } from './registration.ts'
import { describeIssues, readPayload, type Topic, writePayload } from './topic.ts'
import type { Transport } from './transport.ts'

export interface BusOptions {
  /** Default: `console`. */
  logger?: Logger
  /** Number messages and send heartbeats, so that a loss fires `gap`. Default: false. */
  track?: boolean
}

type TopicHandler<T> = (value: T, message: Message) => unknown

/** One member's view of one channel. */
export class MessageBus extends EventEmitter<BusEvents> {
  readonly channel: string
  readonly serverId: string
  /** @internal */
  readonly logger: Logger
  readonly #transport: Transport
  readonly #track: boolean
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
    this.#track = options.track ?? false
    this.#handlers = new Handlers(this.logger)
  }

  /** Whether a connection could take a message now. */
  get connected(): boolean {
    return this.#membership?.registration.subscription.connected ?? false
  }

  /** Resolves once subscribed, with or without a player online. Waits through an outage; rejects on a refusal. */
  async register({ signal }: { signal?: AbortSignal } = {}): Promise<void> {
    signal?.throwIfAborted()
    const membership = this.#membership ?? this.#open()
    const abort = (): void => void this.#close(membership, signal?.reason)
    signal?.addEventListener('abort', abort)
    try {
      await membership.registration.confirmed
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
    if (!isTopic(subject)) return this.#handlers.add(subject, handler as MessageHandler)
    return this.#handlers.add(subject.type, (message) => {
      const deliver = (result: Awaited<ReturnType<typeof readPayload>>): unknown => {
        if (!result.issues) return (handler as TopicHandler<unknown>)(result.value, message)
        const problem = describeIssues(result.issues)
        return log(
          this.logger,
          'warn',
          `Discarded an invalid ${message.type} payload from ${message.origin}: ${problem}`,
        )
      }
      const result = readPayload(subject, message.payload)
      return result instanceof Promise ? result.then(deliver) : deliver(result)
    })
  }

  /** Sends to every other member. True means that a connection took it, not that it arrived. */
  publish(type: string, payload?: string | null): boolean
  publish(message: Message): boolean
  publish<Input>(topic: Topic<Input, unknown>, value: NoInfer<Input>): boolean
  publish(subject: string | Message | Topic, value?: unknown): boolean {
    const message = this.#build(subject, value)
    return message !== undefined && this.attempt(message) === 'sent'
  }

  /** Like `publish`, but only the handlers of the member `to` run. It is not private: every member gets the bytes. */
  send(to: string, type: string, payload?: string | null): boolean
  send<Input>(to: string, topic: Topic<Input, unknown>, value: NoInfer<Input>): boolean
  send(to: string, subject: string | Topic, value?: unknown): boolean {
    const message = this.#build(subject, value)
    if (!message) return false
    const addressed = this.#address(to, message)
    return this.#speaker(message.type)?.sendAddressed(DIRECT, addressed) === 'sent'
  }

  /** Resolves with the reply's payload. Rejects with `NOT_SENT`, `TIMEOUT`, `NO_HANDLER` or `HANDLER_FAILED`. */
  async request(to: string, type: string, payload?: string | null, options: RequestOptions = {}): Promise<string> {
    const request = this.#address(to, new Message(requireUserType(type), this.serverId, payload))
    return this.#asking(type).ask(request, options)
  }

  /** Asks every member with one message. Resolves once all known members have answered, or at the timeout. */
  async requestAll(type: string, payload?: string | null, options: RequestOptions = {}): Promise<Replies> {
    const message = new Message(requireUserType(type), this.serverId, payload)
    return this.#asking(type).askAll({ to: EVERYONE, type, payload: message.payload }, this.members(), options)
  }

  /** Answers requests of one type. Returns the function that removes the handler. */
  respond(type: string, handler: RequestHandler): () => void {
    if (this.#responders.has(requireUserType(type))) {
      throw new CraftbusError('INVALID_ARGUMENT', `Requests of type ${type} already have a handler`)
    }
    const changed = (): void => this.#membership?.registration.subscription.requestTypesChanged?.()
    const entry = { handler: requireFunction('The handler', handler) }
    this.#responders.set(type, entry)
    changed()
    return () => {
      if (this.#responders.get(type) === entry) this.#responders.delete(type)
      changed()
    }
  }

  /** The ids of the other tracked members that this one hears. Empty without `track`. */
  members(): string[] {
    return this.#membership?.registration.members() ?? []
  }

  /** @internal */
  attempt(message: Message): Attempt {
    return this.#speaker(message.type)?.registration.send(message) ?? 'unsent'
  }

  /** After `unregister()`, the request handlers that are finishing may still publish and ask. */
  #speaker(type: string): Membership | undefined {
    if (this.#membership) return this.#membership
    if (this.#previous?.membership.answering.busy) return this.#previous.membership
    return void log(this.logger, 'warn', `publish was called before register(); dropping ${type}`)
  }

  #asking(type: string): Asking {
    return this.#speaker(type)?.asking ?? new Asking(() => 'unsent')
  }

  #open(): Membership {
    const membership = new Membership(this.#transport, {
      channel: this.channel,
      serverId: this.serverId,
      logger: this.logger,
      track: this.#track,
      handlers: this.#handlers,
      responders: this.#responders,
      emit: (event, value?: unknown) => emitGuarded(this, this.logger, event, value),
    })
    this.#membership = membership
    membership.registration.start()
    return membership
  }

  #close(membership: Membership | undefined, reason: unknown): Promise<void> | undefined {
    if (membership && membership === this.#membership) {
      this.#membership = undefined
      this.#previous = { membership, left: membership.leave(reason) }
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

  #address(to: string, { type, payload }: Message): Addressed {
    if (to === this.serverId) throw new CraftbusError('INVALID_ARGUMENT', 'A member cannot send to itself')
    return { to: requireId("The receiver's id", to), type, payload }
  }
}

function isTopic(subject: unknown): subject is Topic {
  return typeof subject === 'object' && subject !== null && 'schema' in subject
}

function requireId(what: string, id: string): string {
  if (typeof id === 'string' && !isBlank(id)) return id
  throw new CraftbusError('INVALID_ARGUMENT', `${what} is missing or blank. Give each member its own, such as "hub"`)
}
