import { reasonOf } from '../base/errors.ts'
import { type Logger, log } from '../base/logger.ts'
import { clip } from '../base/text.ts'
import type { Message } from '../message/message.ts'
import { type Addressed, FAILED, NO_HANDLER } from '../message/reserved.ts'
import type { Attempt } from './transport.ts'

/** Returns the reply's payload. Returning nothing replies with "". */
export type RequestHandler = (request: Message) => unknown

type Header = Omit<Addressed, 'payload'>

/** The requests that one registration is running handlers for. */
export class Answering {
  readonly #running = new Map<Header, Promise<void> | undefined>()
  readonly #send: (reply: Addressed) => Attempt
  readonly #logger: Logger

  constructor(send: (reply: Addressed) => Attempt, logger: Logger) {
    this.#send = send
    this.#logger = logger
  }

  get busy(): boolean {
    return this.#running.size > 0
  }

  answer(request: Message, id: string | undefined, handler: RequestHandler | undefined): void {
    const header = { to: request.origin, type: request.type, id }
    if (!handler) {
      this.#send({ ...header, error: NO_HANDLER, payload: '' })
      return
    }
    // Before the handler starts, since it may unregister the bus.
    this.#running.set(header, undefined)
    const run = this.#run(request, header, handler)
    if (this.#running.has(header)) this.#running.set(header, run)
  }

  /** Resolves once those that are running now have replied. */
  async finished(): Promise<void> {
    await Promise.all(this.#running.values())
  }

  /** Tells the callers of those that are still running that no result will come. */
  abandon(): void {
    for (const header of this.#running.keys()) {
      log(this.#logger, 'warn', `Handler for ${header.type} was still running when the bus unregistered`)
      this.#send({ ...header, error: FAILED, payload: 'it stopped while the handler was still running' })
    }
    this.#running.clear()
  }

  async #run(request: Message, header: Header, handler: RequestHandler): Promise<void> {
    const reply = (fields: { payload: string; error?: string }): Attempt | undefined =>
      this.#running.has(header) ? this.#send({ ...header, ...fields }) : undefined
    try {
      const payload = (await handler(request)) ?? ''
      if (typeof payload !== 'string') throw new Error(`the reply must be a string, not of type ${typeof payload}`)
      if (reply({ payload }) === 'refused') throw new Error('the reply is too large')
    } catch (error) {
      log(this.#logger, 'warn', `Handler for ${request.type} failed`, error)
      reply({ error: FAILED, payload: clip(reasonOf(error), 200) })
    } finally {
      this.#running.delete(header)
    }
  }
}
