import { randomBytes } from 'node:crypto'
import { CraftbusError, hasCode, MAX_DELAY_MS, requireInRange } from '../base/errors.ts'
import { printable } from '../base/text.ts'
import { type Deferred, deferred, within } from '../base/timing.ts'
import { type Addressed, EVERYONE, MEMBER_LEFT, NO_HANDLER, NO_MEMBER, OUT_OF_REACH } from '../message/reserved.ts'
import type { Subscription } from './transport.ts'

export interface RequestOptions {
  /** Milliseconds. Default 5,000. */
  timeout?: number
  signal?: AbortSignal
}

export interface Replies<Reply = string> {
  /** By server id. */
  replies: Map<string, Reply>
  /** The known members whose handler failed, that left, or that did not answer in time. */
  missing: string[]
}

type Answer = Pick<Addressed, 'error' | 'payload'>
type OnAnswer = (origin: string, answer: Answer, done: Deferred<void>) => void

interface Pending {
  to: string
  onAnswer: OnAnswer
  done: Deferred<void>
  /** It was made in an outage, so a leave that comes after that may be older. The relay says what is true now. */
  wasHeld: boolean
  /** Until it is answered, it may be waiting somewhere for its addressee. */
  state: 'travelling' | 'answered'
}

const MAX_PENDING = 10_000

function failureOf(origin: string, type: string, { error, payload }: Answer): CraftbusError {
  const fail = (code: CraftbusError['code'], text: string): CraftbusError => new CraftbusError(code, printable(text))
  if (error === NO_HANDLER) return fail('NO_HANDLER', `${origin} has no handler for ${type}`)
  if (error === MEMBER_LEFT) return fail('MEMBER_LEFT', `${origin} left before it answered ${type}`)
  if (error !== NO_MEMBER && error !== OUT_OF_REACH)
    return fail('HANDLER_FAILED', `${origin} failed to handle ${type}: ${payload}`)
  const absent = fail('NO_MEMBER', `The request ${type} was not delivered: ${origin} is not on the bus`)
  return error === OUT_OF_REACH ? Object.assign(absent, { provisional: true }) : absent
}

/** The requests that one membership is waiting on. */
export class Asking {
  readonly #pending = new Map<string, Pending>()
  readonly #subscription: Pick<Subscription, 'connected' | 'request' | 'withdraw'>

  constructor(subscription: Pick<Subscription, 'connected' | 'request' | 'withdraw'>) {
    this.#subscription = subscription
  }

  async ask(request: Addressed, options: RequestOptions): Promise<string> {
    let result: string | undefined
    await this.#exchange(request, options, (origin, answer, done) => {
      if (origin !== request.to) return
      if (answer.error) return done.reject(failureOf(origin, request.type, answer))
      result ??= answer.payload
      done.resolve()
    })
    return result as string
  }

  /** With no `members` known, anyone may yet answer, so it takes the whole timeout. */
  async askAll(request: Addressed, members: readonly string[], options: RequestOptions): Promise<Replies> {
    const replies = new Map<string, string>()
    const awaited = new Set(members)
    const failed = new Set<string>()
    const onAnswer: OnAnswer = (origin, { error, payload }, done) => {
      if (replies.has(origin) || (error === MEMBER_LEFT && !awaited.has(origin))) return
      if (!error) replies.set(origin, payload)
      else if (error !== NO_HANDLER) failed.add(origin)
      if (awaited.delete(origin) && awaited.size === 0) done.resolve()
    }
    await this.#exchange(request, options, onAnswer).catch((error) => {
      if (!hasCode(error, 'TIMEOUT') || error === options.signal?.reason) throw error
    })
    return { replies, missing: [...new Set([...awaited, ...failed])].filter((id) => !replies.has(id)).sort() }
  }

  settle(origin: string, reply: Addressed): void {
    const pending = this.#pending.get(reply.id ?? '')
    if (pending?.to === origin) pending.state = 'answered'
    pending?.onAnswer(origin, reply, pending.done)
  }

  left(origin: string): void {
    for (const { to, wasHeld, onAnswer, done } of this.#pending.values())
      if (to === EVERYONE || !wasHeld) onAnswer(origin, { error: MEMBER_LEFT, payload: '' }, done)
  }

  cancelAll(): void {
    for (const { done } of this.#pending.values()) {
      done.reject(new CraftbusError('CLOSED', 'The bus was unregistered before the reply came'))
    }
  }

  async #exchange(request: Addressed, { timeout = 5000, signal }: RequestOptions, onAnswer: OnAnswer): Promise<void> {
    requireInRange('timeout', timeout, 1, MAX_DELAY_MS)
    signal?.throwIfAborted()
    const what = printable(`The request ${request.type} to ${request.to === EVERYONE ? 'everyone' : request.to}`)
    if (this.#pending.size >= MAX_PENDING) {
      throw new CraftbusError('NOT_SENT', `${what} was not sent: ${MAX_PENDING} requests are already waiting`)
    }
    const id = randomBytes(8).toString('hex')
    const done = deferred()
    const abort = (): void => done.reject(signal?.reason)
    const pending: Pending = {
      to: request.to,
      onAnswer,
      done,
      wasHeld: !this.#subscription.connected,
      state: 'travelling',
    }
    this.#pending.set(id, pending)
    signal?.addEventListener('abort', abort)
    try {
      const attempt = this.#subscription.request({ ...request, id }, performance.now() + timeout)
      if (attempt !== 'sent') {
        const why = attempt === 'unsent' ? 'no connection could take it' : 'it is too large or not allowed; see the log'
        throw new CraftbusError('NOT_SENT', `${what} was not sent: ${why}`)
      }
      await within(timeout, what, done.promise)
      pending.state = 'answered'
    } finally {
      this.#pending.delete(id)
      this.#subscription.withdraw?.(id, pending.state === 'travelling')
      signal?.removeEventListener('abort', abort)
    }
  }
}
