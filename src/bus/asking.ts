import { randomBytes } from 'node:crypto'
import { CraftbusError, hasCode, MAX_DELAY_MS, requireInRange } from '../base/errors.ts'
import { printable } from '../base/text.ts'
import { type Deferred, deferred, within } from '../base/timing.ts'
import { type Addressed, EVERYONE, NO_HANDLER } from '../message/reserved.ts'
import type { Attempt } from './registration.ts'

export interface RequestOptions {
  /** Milliseconds. Default 5,000. */
  timeout?: number
  signal?: AbortSignal
}

export interface Replies<Reply = string> {
  /** By server id. */
  replies: Map<string, Reply>
  /** The known members whose handler failed, or that did not answer in time. */
  missing: string[]
}

type OnReply = (origin: string, reply: Addressed, done: Deferred<void>) => void

const MAX_PENDING = 10_000

/** The requests that one registration is waiting on. */
export class Asking {
  readonly #pending = new Map<string, { onReply: OnReply; done: Deferred<void> }>()
  readonly #send: (request: Addressed) => Attempt

  constructor(send: (request: Addressed) => Attempt) {
    this.#send = send
  }

  async ask(request: Addressed, options: RequestOptions): Promise<string> {
    let result: string | undefined
    await this.#exchange(request, options, (origin, { type, error, payload }, done) => {
      if (origin !== request.to) return
      if (!error) {
        result ??= payload
        done.resolve()
      } else if (error === NO_HANDLER) {
        done.reject(new CraftbusError('NO_HANDLER', printable(`${origin} has no handler for ${type}`)))
      } else
        done.reject(new CraftbusError('HANDLER_FAILED', printable(`${origin} failed to handle ${type}: ${payload}`)))
    })
    return result as string
  }

  /** With no `members` known, anyone may yet answer, so it takes the whole timeout. */
  async askAll(request: Addressed, members: readonly string[], options: RequestOptions): Promise<Replies> {
    const replies = new Map<string, string>()
    const awaited = new Set(members)
    const failed = new Set<string>()
    const onReply: OnReply = (origin, { error, payload }, done) => {
      if (replies.has(origin)) return
      if (!error) replies.set(origin, payload)
      else if (error !== NO_HANDLER) failed.add(origin)
      if (awaited.delete(origin) && awaited.size === 0) done.resolve()
    }
    await this.#exchange(request, options, onReply).catch((error) => {
      if (!hasCode(error, 'TIMEOUT') || error === options.signal?.reason) throw error
    })
    return { replies, missing: [...new Set([...awaited, ...failed])].filter((id) => !replies.has(id)).sort() }
  }

  settle(origin: string, reply: Addressed): void {
    const pending = this.#pending.get(reply.id ?? '')
    pending?.onReply(origin, reply, pending.done)
  }

  cancelAll(): void {
    for (const { done } of this.#pending.values()) {
      done.reject(new CraftbusError('CLOSED', 'The bus was unregistered before the reply came'))
    }
  }

  async #exchange(request: Addressed, { timeout = 5000, signal }: RequestOptions, onReply: OnReply): Promise<void> {
    requireInRange('timeout', timeout, 1, MAX_DELAY_MS)
    signal?.throwIfAborted()
    const what = printable(`The request ${request.type} to ${request.to === EVERYONE ? 'everyone' : request.to}`)
    if (this.#pending.size >= MAX_PENDING) {
      throw new CraftbusError('NOT_SENT', `${what} was not sent: ${MAX_PENDING} requests are already waiting`)
    }
    const id = randomBytes(8).toString('hex')
    const done = deferred()
    const abort = (): void => done.reject(signal?.reason)
    this.#pending.set(id, { onReply, done })
    signal?.addEventListener('abort', abort)
    try {
      const attempt = this.#send({ ...request, id })
      if (attempt === 'sent') return await within(timeout, what, done.promise)
      const why = attempt === 'unsent' ? 'no connection could take it' : 'it is too large or not allowed; see the log'
      throw new CraftbusError('NOT_SENT', `${what} was not sent: ${why}`)
    } finally {
      this.#pending.delete(id)
      signal?.removeEventListener('abort', abort)
    }
  }
}
