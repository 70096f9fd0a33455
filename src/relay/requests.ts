import { encodedSize, MAX_MESSAGE_BYTES, Message } from '../message/message.ts'
import { type Addressed, MEMBER_LEFT, NO_MEMBER, OUT_OF_REACH, packAddressed, REPLY } from '../message/reserved.ts'
import { RESUME_MS } from '../protocol/link/control.ts'
import type { Source } from './envelope.ts'
import { holderOf, type Quota, stringBytes } from './quota.ts'
import { SETTLE_MS, type Session } from './session.ts'
import type { Sessions } from './sessions.ts'
import type { Request } from './stream.ts'

const REQUEST_BYTES = { base: 500, forEachWorker: 60 }

interface Open {
  readonly request: Request
  /** The key of the caller's session. */
  readonly from: string | undefined
  /** After this the request has left the stream, and is followed only while its caller and a worker are there. */
  readonly keepUntil: number
  /** While nobody has the addressee's name: when the caller is told so. */
  readonly decideAt: number
}

/** The id and the asker are held twice, since they also make up the request's key. */
export function requestBytes({ id = '', to, type }: Addressed, asker: string, workers = 1): number {
  const { base, forEachWorker } = REQUEST_BYTES
  return base + workers * forEachWorker + 2 * stringBytes(id + asker) + stringBytes(to) + stringBytes(type)
}

/** `chosen` has the worker for each name that needed a choice. */
export function newRequest(
  header: Addressed,
  asker: string,
  from: Source,
  until: number,
  chosen: ReadonlyMap<string, Session | undefined>,
): Request {
  const { to, type, id = '' } = header
  // Nothing says when an untracked member of another edge has left, so none is followed.
  const keyIfFollowed = (worker: Session | undefined): string =>
    worker?.via === 'link' || worker?.traits.track ? worker.key : ''
  const workers = new Map([...chosen].map(([name, worker]) => [name, keyIfFollowed(worker)]))
  return {
    id,
    asker,
    to,
    type,
    until,
    workers,
    holder: holderOf(from),
    bytes: requestBytes(header, asker, chosen.size),
  }
}

/** The relay's reply in a member's name. A request that leaves no room for one gets none. */
export function failure(
  { asker, type, id }: Pick<Request, 'asker' | 'type' | 'id'>,
  name: string,
  error: string,
  payload = '',
): Message[] {
  const reply = new Message(REPLY, name, packAddressed({ to: asker, type, id, error, payload }))
  return encodedSize(reply) <= MAX_MESSAGE_BYTES ? [reply] : []
}

const keyOf = (asker: string, id: string): string => `${id} ${asker}`

/** Follows each request until it is answered, to tell its caller as soon as it cannot be. It returns those replies. */
export class Requests {
  readonly #sessions: Sessions
  readonly #quota: Quota
  readonly #startedAt: number
  readonly #open = new Map<string, Open>()
  #turn = 0

  constructor(sessions: Sessions, quota: Quota, startedAt: number) {
    this.#sessions = sessions
    this.#quota = quota
    this.#startedAt = startedAt
  }

  /** For workers that take turns. */
  nextTurn(): number {
    return this.#turn++
  }

  /** A request past its holder's quota is not followed, so its caller may have to wait for the timeout. */
  follow(request: Request, from: string | undefined, now: number, decideAt = Infinity): void {
    const key = keyOf(request.asker, request.id)
    this.#drop(key)
    if (now >= request.until || !this.#quota.fits(request.holder, request.bytes)) return
    this.#quota.add(request.holder, request.bytes)
    this.#open.set(key, { request, from, keepUntil: now + RESUME_MS, decideAt })
  }

  answered(origin: string, { to, id = '' }: Addressed): void {
    const request = this.#open.get(keyOf(to, id))?.request
    if (request?.to === origin) this.cancel(to, id)
    else if (request?.workers.has(origin)) request.workers.set(origin, '')
  }

  /** The request is neither followed nor delivered after this. */
  cancel(asker: string, id: string): void {
    const request = this.#drop(keyOf(asker, id))
    if (request) request.until = -Infinity
  }

  left({ key, name }: Session): Message[] {
    const failed = [...this.#open.values()].filter(({ request }) => request.workers.get(name) === key)
    return failed.flatMap(({ request }) => failure(request, name, MEMBER_LEFT))
  }

  check(now: number): Message[] {
    const replies: Message[] = []
    for (const [key, { request, from = '', keepUntil, decideAt }] of this.#open) {
      const isOver = now >= keepUntil && !(this.#sessions.get(from) && [...request.workers.values()].some(Boolean))
      if (now >= request.until || isOver) this.#drop(key)
      else if (now >= decideAt && !request.workers.has(request.to)) {
        this.cancel(request.asker, request.id)
        replies.push(...failure(request, request.to, this.absenceOf(request.to, now)))
      }
    }
    return replies
  }

  /** A link that fell silent, or that was on the relay before this one, may belong to a server that is running. */
  absenceOf(name: string, now: number): string {
    const isKnown = now - this.#startedAt >= SETTLE_MS || this.#sessions.departed(name) !== undefined
    return isKnown && !this.#sessions.named(name).some(({ absence }) => absence?.unheard) ? NO_MEMBER : OUT_OF_REACH
  }

  close(): void {
    for (const key of this.#open.keys()) this.#drop(key)
  }

  #drop(key: string): Request | undefined {
    const request = this.#open.get(key)?.request
    if (request) this.#quota.add(request.holder, -request.bytes)
    this.#open.delete(key)
    return request
  }
}
