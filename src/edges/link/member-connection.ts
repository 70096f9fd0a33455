import { z } from 'zod'
import { clip } from '../../base/text.ts'
import { ANY_CHANNEL, allowsChannel, badChannel } from '../../message/channel.ts'
import { Decoder } from '../../message/decoder.ts'
import { MAX_RESPONDS_LENGTH, type Subscribe, type ToMember } from '../../protocol/link/control.ts'
import type { BatchReader } from '../../protocol/link/frames.ts'
import type { Channel } from '../../relay/channel.ts'
import { holderOf, OVER_QUOTA } from '../../relay/quota.ts'
import type { Reader, Wire } from '../../relay/reader.ts'
import type { Relay } from '../../relay/relay.ts'
import type { Parting, Traits } from '../../relay/session.ts'
import { describe, subscribe, unsubscribe } from '../../relay/subscribe.ts'
import { admit, noteRefusal, type Refusal, refuse } from './admission.ts'
import { linkPublish } from './link-publish.ts'
import type { LinkedMember } from './linked-member.ts'

/** A busy sender is confirmed after this many bytes, so that it never waits for the next tick. */
const CONFIRM_BYTES = 128 * 1024
/** A pong may wait behind messages that the member is not reading. Past a few, such pongs count against its quota. */
const UNANSWERED = { free: 100, bytes: 1000 }

/** What a link said of itself as it connected. */
export interface Caller {
  member: LinkedMember
  authorization: string | undefined
  address: string
  client: string | undefined
  /** The channel that it means to subscribe to. Clients of 0.3 do not say. */
  channel?: string | undefined
}

/** How a link ended. `fault` and `silent` are the member's fault. `closed` is an end that the relay did not cause. */
export interface Ending {
  kind: 'routine' | 'closed' | 'fault' | 'silent'
  reason: string
}

/** What a connection needs of its WebSocket. */
export interface Line extends Pick<Wire, 'full' | 'write' | 'end'> {
  /** The member sends pings, so a shorter silence ends the link. */
  expectPings(): void
  send(frame: Buffer | string): void
}

export interface LinkContext {
  relay: Relay
  subscribed(connection: MemberConnection, channel: string): void
  closed(connection: MemberConnection, ending: Ending): void
}

const whole = z.number().min(0).optional().catch(undefined)
const names = z.array(z.string())
/** A field that is not understood is ignored, since a later client may say more. */
const Control = z.object({
  op: z.unknown().optional(),
  channel: z.string().catch(''),
  resume: z.object({ epoch: z.string().optional().catch(undefined), offset: whole, away: whole }).optional(),
  track: z.boolean().optional().catch(undefined),
  responds: names.optional().catch(undefined),
  used: z.object({ published: names, updated: names }).optional().catch(undefined),
  heartbeats: z.unknown().optional(),
})

/** The relay's end of one link: what its frames mean. It has no socket or timer. */
export class MemberConnection implements Wire {
  readonly caller: Caller
  readonly subscriptions = new Map<string, { channel: Channel; reader: Reader }>()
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
    this.#context.relay.observers.tell((observer) => observer.delivered?.(this.caller.member, messages))
  }

  end(reason: string, kind: 'fault' | 'routine'): void {
    this.#line.end(reason, kind)
  }

  /** Tells the member its limits, or makes it reconnect if what it may hear has changed. */
  grant(): void {
    const { grant } = this.caller.member
    for (const { channel, reader } of this.subscriptions.values()) {
      if (!allowsChannel(grant.channels, channel.name) || grant.publishOnly !== reader.session.traits.publishOnly)
        return void this.end('its channels changed', 'routine')
      describe(channel, reader.session, { shared: grant.shared === true, types: grant.types })
    }
    // A client may look for its own channel's name in the list, as docs/link.md allows.
    const channels = grant.channels.includes(ANY_CHANNEL)
      ? [...this.#context.relay.channels.keys(), ANY_CHANNEL]
      : grant.channels
    this.tell({ op: 'grant', ...grant, channels, resumes: true })
  }

  /** Writes and confirms all that the link can take first, so that little has to be sent again after the restart. */
  stop(): void {
    this.onDrain()
    this.#confirm()
    this.end('the relay is stopping', 'routine')
  }

  /** Takes the batch's current message. */
  onMessage(batch: BatchReader): void {
    const { frame, start, end, words } = batch
    const { relay } = this.#context
    const subscription = this.subscriptions.get(batch.channel)
    // The channel's own string, which every later look-up finds without comparing its characters.
    const name = subscription?.channel.name ?? batch.channel
    const session = subscription?.reader.session
    const message = this.#decoder.decode(frame, start, end, words)
    const result = admit(relay, this.caller.member, { channel: name, data: batch.message, message, session })
    const channel = subscription?.channel ?? relay.channels.get(name)
    if (session) channel?.links.received(session)
    if ('label' in result) {
      const problem = channel && linkPublish(channel, result)
      if (problem) this.#refused(name, refuse(relay, result, 'over-quota', problem))
    } else this.#refused(name, result)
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
    const { op, channel, responds } = control
    if (op === 'subscribe' && control.heartbeats === 'roster')
      this.end('this member is from craftbus 0.2 or earlier. Upgrade its craftbus to 0.3', 'fault')
    else if (responds && responds.join('","').length > MAX_RESPONDS_LENGTH)
      this.end(`its list of request types is over ${MAX_RESPONDS_LENGTH} characters`, 'fault')
    else if (op === 'subscribe') this.#subscribe({ ...control, op })
    else if (op === 'unsubscribe') this.#unsubscribe(channel, 'goodbye')
    else if (op === 'responds') this.#describe(channel, { responds })
    else if (op === 'leaving') this.#describe(channel, { leaving: true })
  }

  /** The pong follows all that the relay has for this link now. */
  onPing(pong: () => void): void {
    const { quota } = this.#context.relay
    const holder = holderOf(this.caller.member)
    const bytes = ++this.#unanswered > UNANSWERED.free ? UNANSWERED.bytes : 0
    if (!quota.fits(holder, bytes)) return void this.end('it sends pings, and does not read', 'fault')
    quota.add(holder, bytes)
    let waiting = this.subscriptions.size + 1
    const passed = (): void => {
      if (--waiting > 0) return
      this.#unanswered--
      quota.add(holder, -bytes)
      pong()
    }
    const now = this.#context.relay.clock()
    for (const { reader } of [...this.subscriptions.values()]) reader.whenRead(now, passed)
    this.#confirm()
    passed()
  }

  onDrain(): void {
    for (const { channel, reader } of this.subscriptions.values()) {
      channel.stream.seal()
      reader.pump(this.#context.relay.clock())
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

  /** The frame is only for the member's log, so none waits for a member that is not reading. */
  #refused(channel: string, { reason, message, type }: Refusal): void {
    if (this.full) return
    this.tell({ op: 'refused', channel, reason, type: type && clip(type, 100), message: clip(message, 1000) })
  }

  #subscribe(request: Subscribe): void {
    const { relay } = this.#context
    const { member, client } = this.caller
    const { name, group: section, grant, grantedAt } = member
    const isAllowed = allowsChannel(grant.channels, request.channel) && !badChannel(request.channel)
    const channel = isAllowed ? relay.open(request.channel) : 'it asked for a channel that it may not use'
    if (typeof channel === 'string') {
      noteRefusal(relay, { section, name, reason: 'not-allowed' })
      return void this.end(channel, 'fault')
    }
    this.#unsubscribe(channel.name, 'closed')
    const reader = subscribe(channel, { grant, grantedAt, section, client }, request, this)
    if (!reader) return void this.end(OVER_QUOTA, 'fault')
    this.subscriptions.set(channel.name, { channel, reader })
    this.hasSubscribed = true
    if (request.resume) this.#line.expectPings()
    this.#context.subscribed(this, channel.name)
  }

  #describe(name: string, change: Partial<Traits>): void {
    const { channel, reader } = this.subscriptions.get(name) ?? {}
    if (channel && reader && !describe(channel, reader.session, change)) this.end(OVER_QUOTA, 'fault')
  }

  #unsubscribe(name: string, how: Parting): void {
    const subscription = this.subscriptions.get(name)
    this.subscriptions.delete(name)
    if (subscription) unsubscribe(subscription.channel, subscription.reader, how)
  }
}
