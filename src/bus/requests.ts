import { randomBytes } from 'node:crypto'
import { CraftbusError, MAX_DELAY_MS, reasonOf, requireInRange } from '../base/errors.ts'
import { type Logger, log } from '../base/logger.ts'
import { clip, printable } from '../base/text.ts'
import { type Deferred, deferred, within } from '../base/timing.ts'
import type { Message } from '../message/message.ts'
import { type Addressed, REPLY, REQUEST } from '../message/reserved.ts'
import { requireFunction, requireUserType } from './handlers.ts'

/** Returns the reply's payload. Returning nothing replies with "". */
export type RequestHandler = (request: Message) => unknown

export interface RequestOptions {
  /** Milliseconds. Default 5,000. */
  timeout?: number
  signal?: AbortSignal
}

/** What became of a message: only `unsent` is worth another try. */
export type Attempt = 'sent' | 'unsent' | 'refused'

const MAX_PENDING = 10_000

/** Both ends of request and reply. */
export class Requests {
  readonly #pending = new Map<string, Deferred<string> & { to: string }>()
  readonly #handlers = new Map<string, { handler: RequestHandler }>()
  readonly #send: (type: string, addressed: Addressed) => Attempt
  readonly #logger: Logger

  constructor(send: (type: string, addressed: Addressed) => Attempt, logger: Logger) {
    this.#send = send
    this.#logger = logger
  }

  async ask(request: Addressed, { timeout = 5000, signal }: RequestOptions): Promise<string> {
    requireInRange('timeout', timeout, 1, MAX_DELAY_MS)
    signal?.throwIfAborted()
    const what = printable(`The request ${request.type} to ${request.to}`)
    if (this.#pending.size >= MAX_PENDING) {
      throw new CraftbusError('NOT_SENT', `${what} was not sent: ${MAX_PENDING} requests are already waiting`)
    }
    const id = randomBytes(8).toString('hex')
    const reply = { ...deferred<string>(), to: request.to }
    const abort = (): void => reply.reject(signal?.reason)
    this.#pending.set(id, reply)
    signal?.addEventListener('abort', abort)
    try {
      const attempt = this.#send(REQUEST, { ...request, id })
      if (attempt === 'sent') return await within(timeout, what, reply.promise)
      const why = attempt === 'unsent' ? 'no connection could take it' : 'it is too large or not allowed; see the log'
      throw new CraftbusError('NOT_SENT', `${what} was not sent: ${why}`)
    } finally {
      this.#pending.delete(id)
      signal?.removeEventListener('abort', abort)
    }
  }

  respond(type: string, handler: RequestHandler): () => void {
    if (this.#handlers.has(requireUserType(type))) {
      throw new CraftbusError('INVALID_ARGUMENT', `Requests of type ${type} already have a handler`)
    }
    const entry = { handler: requireFunction('The handler', handler) }
    this.#handlers.set(type, entry)
    return () => {
      if (this.#handlers.get(type) === entry) this.#handlers.delete(type)
    }
  }

  async answer(request: Message, id: string | undefined): Promise<void> {
    const { type, origin: to } = request
    const entry = this.#handlers.get(type)
    if (!entry) return void this.#send(REPLY, { to, type, id, error: 'no-handler', payload: '' })
    try {
      const payload = (await entry.handler(request)) ?? ''
      if (typeof payload !== 'string') throw new Error(`the reply must be a string, not of type ${typeof payload}`)
      if (this.#send(REPLY, { to, type, id, payload }) === 'refused') throw new Error('the reply is too large')
    } catch (error) {
      log(this.#logger, 'warn', `Handler for ${type} failed`, error)
      this.#send(REPLY, { to, type, id, error: 'failed', payload: clip(reasonOf(error), 200) })
    }
  }

  settle(origin: string, { id = '', type, error, payload }: Addressed): void {
    const reply = this.#pending.get(id)
    if (reply?.to !== origin) return
    if (!error) reply.resolve(payload)
    else if (error === 'no-handler') {
      reply.reject(new CraftbusError('NO_HANDLER', printable(`${origin} has no handler for ${type}`)))
    } else {
      reply.reject(new CraftbusError('HANDLER_FAILED', printable(`${origin} failed to handle ${type}: ${payload}`)))
    }
  }

  cancelAll(): void {
    for (const reply of this.#pending.values()) {
      reply.reject(new CraftbusError('CLOSED', 'The bus was unregistered before the reply came'))
    }
  }
}
