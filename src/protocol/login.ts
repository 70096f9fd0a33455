// What the relay reads of a handshake and a login.
import { ProtocolError } from './fields.ts'
import type { Packet } from './packet.ts'
import { INTENT, LOGIN, OLDEST_PROTOCOL } from './versions.ts'

const MAX_UNANSWERED = 4096
/** Stands for a cookie request among the ids of plugin requests. */
const COOKIE = Number.POSITIVE_INFINITY
const MAX_REASON_BYTES = 4096

export class OnlineMode extends ProtocolError {}

export class UnsupportedVersion extends ProtocolError {
  readonly protocol: number

  constructor(protocol: number) {
    super(`protocol ${protocol} is not supported`)
    this.protocol = protocol
  }

  /** No packet ids can help: before 1.8 a plugin message has another layout. */
  get tooOld(): boolean {
    return this.protocol < OLDEST_PROTOCOL
  }
}

export function readHandshake(packet: Packet): { protocol: number; intent: 'status' | 'login' } {
  if (packet.id !== 0) throw new ProtocolError('the first packet is not a handshake')
  const fields = packet.body()
  const protocol = fields.varInt()
  fields.bytes(fields.varInt() + 2) // The host and port. Forwarding hides secrets there, so they stay unread.
  const intent = fields.varInt()
  if (intent === INTENT.status) return { protocol, intent: 'status' }
  if (intent === INTENT.login || intent === INTENT.transfer) return { protocol, intent: 'login' }
  throw new ProtocolError(`unknown handshake intent ${intent}`)
}

/** The text that a packet starts with, or "". Whether it is valid is for its receiver to say. */
export function leadingText(packet: Packet): string {
  try {
    return packet.size > MAX_REASON_BYTES ? '' : packet.body().string()
  } catch {
    return ''
  }
}

/** The words of a Login Disconnect, without its JSON. */
export function kickText(packet: Packet): string {
  const json = leadingText(packet)
  try {
    return wordsOf(JSON.parse(json))
  } catch {
    return json
  }
}

function wordsOf(component: unknown): string {
  if (Array.isArray(component)) return component.map(wordsOf).join('')
  if (typeof component !== 'object') return String(component)
  const { text, translate, extra = [] } = component as Record<string, unknown>
  return wordsOf([text ?? translate ?? '', extra])
}

/** The backend's login requests that the client has yet to answer. */
export class LoginQueries {
  readonly #unanswered: number[] = []

  static isAnswer({ id }: Packet): boolean {
    return id === LOGIN.toServer.pluginResponse || id === LOGIN.toServer.cookieResponse
  }

  ask(request: Packet): void {
    if (this.#unanswered.length >= MAX_UNANSWERED) throw new ProtocolError('too many login queries are unanswered')
    this.#unanswered.push(request.id === LOGIN.toClient.cookieRequest ? COOKIE : request.head().varInt())
  }

  /** False if nobody asked for it. */
  answer(response: Packet): boolean {
    const index = this.#unanswered.indexOf(
      response.id === LOGIN.toServer.cookieResponse ? COOKIE : response.head().varInt(),
    )
    if (index >= 0) this.#unanswered.splice(index, 1)
    return index >= 0
  }
}
