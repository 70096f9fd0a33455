import { z } from 'zod'
import { clip } from '../../base/text.ts'
import { Decoder } from '../../message/decoder.ts'
import type { Subscribe, ToMember } from '../../protocol/link/control.ts'
import type { BatchReader } from '../../protocol/link/frames.ts'
import type { Hub } from '../../relay/hub.ts'
import type { Parting } from '../../relay/hub-observer.ts'
import type { Hubs } from '../../relay/hubs.ts'
import type { Reader, Wire } from '../../relay/reader.ts'
import { admit } from './admission.ts'
import type { LinkedMember } from './linked-member.ts'

/** A busy sender is confirmed after this much, and not only at the next tick, so that it never waits for that. */
const CONFIRM_BYTES = 128 * 1024
/** Of pings whose pongs wait behind messages that the member is not reading. */
const MAX_UNANSWERED = 10_000

/** What a link said of itself as it connected. */
export interface Caller {
  member: LinkedMember
  authorization: string | undefined
  address: string
  client: string | undefined
}

/** How a link ended. A `fault` is the member's, and `silent` is one too. The relay did not end one that `closed`. */
export interface Ending {
  kind: 'routine' | 'closed' | 'fault' | 'silent'
  reason: string
}

/** What a connection needs of its WebSocket. */
export interface Line extends Pick<Wire, 'full' | 'write' | 'end'> {
  /** Its member pings, so a shorter silence ends it. */
  expectPings(): void
  send(frame: Buffer | string): void
}

export interface LinkContext {
  hubs: Hubs
  subscribed(connection: MemberConnection, channel: string): void
  closed(connection: MemberConnection, ending: Ending): void
}

const whole = z.number().min(0).optional().catch(undefined)
/** Lenient where a later client may say more. */
const Control = z.object({
  op: z.unknown().optional(),
  channel: z.string().catch(''),
  resume: z.object({ epoch: z.string().optional().catch(undefined), offset: whole, away: whole }).optional(),
  track: z.boolean().optional().catch(undefined),
  responds: z.array(z.string()).optional().catch(undefined),
  heartbeats: z.unknown().optional(),
})

/** The relay's end of one link: what its frames mean. It has no socket or timer. */
export class MemberConnection implements Wire {
  readonly caller: Caller
  readonly subscriptions = new Map<string, { hub: Hub; reader: Reader }>()
  hasSubscribed = false
  readonly #line: Line
  readonly #context: LinkContext
  readonly #decoder = new Decoder()
  #unconfirmedBytes = 0
  #unanswered = 0

  constructor(line: Line, caller: Caller, context: LinkContext) {
    this.caller = caller
    this.#line = line
    this.#context = context
  }

  get full(): boolean {
    return this.#line.full
  }

  write(slices: Buffer[]): void {
    this.#line.write(slices)
  }

  send(batch: Buffer): void {
    this.#line.send(batch)
  }

  tell(control: ToMember): void {
    this.#line.send(JSON.stringify(control))
  }

  delivered(messages: number): void {
    this.#context.hubs.router.delivered(this.caller.member, messages)
  }

  end(reason: string, kind: 'fault' | 'routine'): void {
    this.#line.end(reason, kind)
  }

  /** Tells the member its limits, or makes it reconnect if what it may hear has changed. */
  grant(): void {
    const { grant } = this.caller.member
    for (const [channel, { reader }] of this.subscriptions) {
      reader.session.shared = grant.shared === true
      if (grant.channels.includes(channel) && grant.publishOnly === reader.session.publishOnly) continue
      this.end('its channels changed', 'routine')
      return
    }
    this.tell({ op: 'grant', ...grant, resumes: true })
  }

  /** Leaves the member with as little as can be to send again, or to be sent again. */
  stop(): void {
    this.onDrain()
    this.#confirm()
    this.end('the relay is stopping', 'routine')
  }

  /** The batch's current message. */
  onMessage(batch: BatchReader): void {
    const { frame, start, end, words } = batch
    const { hubs } = this.#context
    const subscription = this.subscriptions.get(batch.channel)
    const hub = subscription?.hub ?? hubs.get(batch.channel)
    // The hub's own string, which every later look-up finds without comparing its characters.
    const channel = hub?.channel ?? batch.channel
    const session = subscription?.reader.session
    const message = this.#decoder.decode(frame, start, end, words)
    const result = admit(hubs.router, this.caller.member, { channel, data: batch.message, message, session })
    if (session) session.received++
    if ('label' in result) hub?.dispatch.publish(result)
    else {
      const { reason, message, type } = result
      this.tell({ op: 'refused', channel, reason, type: type && clip(type, 100), message: clip(message, 1000) })
    }
    this.#unconfirmedBytes += 2 + end - start
    if (this.#unconfirmedBytes >= CONFIRM_BYTES) this.#confirm()
  }

  onControl(frame: Buffer): void {
    let control: z.output<typeof Control>
    try {
      control = Control.parse(JSON.parse(frame.toString()))
    } catch {
      this.end('it sent a malformed frame', 'fault')
      return
    }
    const { op, channel } = control
    const { hub, reader } = this.subscriptions.get(channel) ?? {}
    if (op === 'subscribe' && control.heartbeats === 'roster')
      this.end('this member is from craftbus 0.2 or earlier. Upgrade its craftbus to 0.3', 'fault')
    else if (op === 'subscribe') this.#subscribe({ ...control, op })
    else if (op === 'unsubscribe') this.#unsubscribe(channel, 'goodbye')
    else if (hub && reader && (op === 'responds' || op === 'leaving')) {
      if (op === 'responds') reader.session.responds = control.responds
      else reader.session.leaving = true
      hub.changed(reader.session)
    }
  }

  /** The pong follows all that the relay has for this link now. */
  onPing(pong: () => void): void {
    let waiting = this.subscriptions.size + 1
    const passed = (): void => {
      if (--waiting > 0) return
      this.#unanswered--
      pong()
    }
    if (++this.#unanswered > MAX_UNANSWERED) this.end('it sends pings, and does not read', 'fault')
    const now = this.#context.hubs.clock()
    for (const { reader } of [...this.subscriptions.values()]) reader.whenRead(now, passed)
    this.#confirm()
    passed()
  }

  onDrain(): void {
    for (const { hub, reader } of this.subscriptions.values()) {
      hub.stream.seal()
      reader.pump(this.#context.hubs.clock())
    }
  }

  onClosed(ending: Ending): void {
    for (const channel of this.subscriptions.keys())
      this.#unsubscribe(channel, ending.kind === 'silent' || ending.kind === 'closed' ? ending.kind : 'cut-off')
    this.#context.closed(this, ending)
  }

  #confirm(): void {
    this.#unconfirmedBytes = 0
    for (const { reader } of this.subscriptions.values()) reader.confirm()
  }

  #subscribe(request: Subscribe): void {
    const { member, client } = this.caller
    const { channel } = request
    const hub = member.grant.channels.includes(channel) ? this.#context.hubs.get(channel) : undefined
    if (!hub) {
      member.refusedAt['not-allowed'] = performance.now()
      this.end('it asked for a channel that it may not use', 'fault')
      return
    }
    this.#unsubscribe(channel, 'closed')
    const reader = hub.subscribe({ grant: member.grant, section: member.group, client }, request, this)
    this.subscriptions.set(channel, { hub, reader })
    this.hasSubscribed = true
    if (request.resume) this.#line.expectPings()
    this.#context.subscribed(this, channel)
  }

  #unsubscribe(channel: string, how: Parting): void {
    const subscription = this.subscriptions.get(channel)
    this.subscriptions.delete(channel)
    subscription?.hub.unsubscribe(subscription.reader, how)
  }
}
