import { EventEmitter } from 'node:events'
import { CraftbusError } from '../base/errors.ts'
import { emitGuarded } from '../base/events.ts'
import { type Logger, log } from '../base/logger.ts'
import { requireChannel } from '../message/channel.ts'
import { isBlank, Message } from '../message/message.ts'
import { type Addressed, DIRECT, GAP, packAddressed, REPLY, REQUEST, unpackAddressed } from '../message/reserved.ts'
import { Handlers, type MessageHandler, requireFunction, requireUserType } from './handlers.ts'
import { Registration } from './registration.ts'
import { type Attempt, type RequestHandler, type RequestOptions, Requests } from './requests.ts'
import { describeIssues, readPayload, type Topic, writePayload } from './topic.ts'
import type { Gap, Transport } from './transport.ts'

export interface BusOptions {
  /** Default: `console`. */
  logger?: Logger
  /** Number messages and send heartbeats, so that a loss fires `gap`. Default: false. */
  track?: boolean
}

type TopicHandler<T> = (value: T, message: Message) => unknown

/** One member's view of one channel. */
export class MessageBus extends EventEmitter<{ gap: [Gap]; ready: [] }> {
  readonly channel: string
  readonly serverId: string
  /** @internal */
  readonly logger: Logger
  readonly #transport: Transport
  readonly #track: boolean
  readonly #handlers: Handlers
  readonly #requests: Requests
  #registration: Registration | undefined
  #closing: Promise<void> | undefined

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
    this.#requests = new Requests((type, addressed) => this.#sendAddressed(type, addressed), this.logger)
  }

  /** Whether a connection could take a message now. */
  get connected(): boolean {
    return this.#registration?.connected ?? false
  }

  /** Resolves once subscribed, with or without a player online. Waits through an outage; rejects on a refusal. */
  async register({ signal }: { signal?: AbortSignal } = {}): Promise<void> {
    signal?.throwIfAborted()
    const registration = this.#registration ?? this.#open()
    const abort = (): void => void this.#close(registration, signal?.reason)
    signal?.addEventListener('abort', abort)
    try {
      await registration.confirmed
    } catch (error) {
      await this.#close(registration, error)
      throw error
    } finally {
      signal?.removeEventListener('abort', abort)
    }
  }

  /** Stops both directions at once, and resolves when what was published has left. Handlers are kept. */
  async unregister(): Promise<void> {
    await this.#close(this.#registration, new CraftbusError('CLOSED', 'The bus was unregistered while it connected'))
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
    return message !== undefined && this.#sendAddressed(DIRECT, this.#address(to, message)) === 'sent'
  }

  /** Resolves with the reply's payload. Rejects with `NOT_SENT`, `TIMEOUT`, `NO_HANDLER` or `HANDLER_FAILED`. */
  async request(to: string, type: string, payload?: string | null, options: RequestOptions = {}): Promise<string> {
    return this.#requests.ask(this.#address(to, new Message(requireUserType(type), this.serverId, payload)), options)
  }

  /** Answers requests of one type. Returns the function that removes the handler. */
  respond(type: string, handler: RequestHandler): () => void {
    return this.#requests.respond(type, handler)
  }

  /** The ids of the other tracked members that this one hears. Empty without `track`. */
  members(): string[] {
    return this.#registration?.members() ?? []
  }

  /** @internal */
  attempt(message: Message): Attempt {
    if (this.#registration) return this.#registration.send(message)
    log(this.logger, 'warn', `publish was called before register(); dropping ${message.type}`)
    return 'unsent'
  }

  #open(): Registration {
    this.#registration = new Registration(this.#transport, {
      channel: this.channel,
      serverId: this.serverId,
      logger: this.logger,
      track: this.#track,
      message: (message) => this.#dispatch(message),
      gap: (gap) => emitGuarded(this, this.logger, 'gap', gap),
      ready: () => emitGuarded(this, this.logger, 'ready'),
    })
    const registration = this.#registration
    registration.start()
    return registration
  }

  #close(registration: Registration | undefined, reason: unknown): Promise<void> | undefined {
    if (registration && registration === this.#registration) {
      this.#registration = undefined
      this.#requests.cancelAll()
      this.#closing = registration.close(reason)
    }
    return this.#closing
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

  #sendAddressed(type: string, addressed: Addressed): Attempt {
    return this.attempt(new Message(type, this.serverId, packAddressed(addressed)))
  }

  #dispatch(message: Message): void {
    const { type, origin } = message
    if (type === GAP) emitGuarded(this, this.logger, 'gap', { reason: 'announced', ...(origin && { origin }) })
    else if (type === DIRECT || type === REQUEST || type === REPLY) this.#dispatchAddressed(message)
    else this.#handlers.run(message)
  }

  #dispatchAddressed({ type, origin, payload }: Message): void {
    const inner = unpackAddressed(payload)
    if (!inner || isBlank(inner.type)) log(this.logger, 'warn', `Discarded a malformed message on ${this.channel}`)
    else if (inner.to !== this.serverId) return
    else if (type === REPLY) this.#requests.settle(origin, inner)
    else if (type === REQUEST) void this.#requests.answer(new Message(inner.type, origin, inner.payload), inner.id)
    else this.#handlers.run(new Message(inner.type, origin, inner.payload))
  }
}

function isTopic(subject: unknown): subject is Topic {
  return typeof subject === 'object' && subject !== null && 'schema' in subject
}

function requireId(what: string, id: string): string {
  if (typeof id === 'string' && !isBlank(id)) return id
  throw new CraftbusError('INVALID_ARGUMENT', `${what} is missing or blank. Give each member its own, such as "hub"`)
}
