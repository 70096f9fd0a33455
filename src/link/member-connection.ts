import type { Socket } from 'node:net'
import type { WebSocket } from 'ws'
import { z } from 'zod'
import { clip } from '../base/text.ts'
import { Decoder } from '../message/decoder.ts'
import { Message } from '../message/message.ts'
import { GAP, HEARTBEAT, isReserved, OUTBOX_ORIGIN } from '../message/reserved.ts'
import { type Envelope, labelled, type Outcome } from '../relay/envelope.ts'
import type { Router } from '../relay/router.ts'
import { admit, FLOODING } from './admission.ts'
import type { BatchItem, BatchReader } from './batch.ts'
import { readBurst } from './burst.ts'
import type { FrameCache } from './frame-cache.ts'
import type { Interest, Link, LinkedMember } from './linked-member.ts'
import { MemberSocket } from './member-socket.ts'
import type { Roster } from './roster.ts'
import type { ToMember } from './wire.ts'

/** What a link said of itself as it connected. */
export interface Caller {
  member: LinkedMember
  authorization: string | undefined
  address: string
  client: string | undefined
}

export interface LinkContext {
  router: Router
  frames: FrameCache
  roster(channel: string): Roster
  subscribed(connection: MemberConnection, channel: string): void
  closed(connection: MemberConnection, fault: string | undefined): void
}

const OUTBOX_GAP = new Message(GAP, OUTBOX_ORIGIN).encode()

/** Lenient where a later client may say more. */
const Control = z.object({
  op: z.unknown().optional(),
  channel: z.string().catch(''),
  heartbeats: z.enum(['all', 'roster', 'none']).catch('all'),
  responds: z.array(z.string()).optional().catch(undefined),
})

/** The relay's end of one link: what its frames mean. */
export class MemberConnection implements Link {
  readonly caller: Caller
  readonly socket: MemberSocket
  readonly interests = new Map<string, Interest>()
  hasSubscribed = false
  readonly #context: LinkContext
  /** By channel, the tracked run that it carries. */
  readonly #runs = new Map<string, string>()
  readonly #decoder = new Decoder()
  /** While it is behind, the channels on which it has missed rows. */
  #owedGaps: Set<string> | undefined
  #onPong: (() => void) | undefined
  /** As it was last told. */
  #publishOnly = false

  constructor(webSocket: WebSocket, tcp: Socket, caller: Caller, context: LinkContext) {
    this.caller = caller
    this.#context = context
    this.socket = new MemberSocket(webSocket, tcp, context.frames, {
      message: (batch, now) => this.#publish(batch, now),
      control: (frame) => this.#control(frame),
      overhead: (now) => {
        const allowed = caller.member.spend(0, now)
        if (!allowed) this.socket.cutOff(FLOODING)
        return allowed
      },
      sliceMs: (awayMs) => context.router.sliceMs(awayMs),
      pong: () => {
        this.#onPong?.()
        this.#onPong = undefined
      },
      closed: (fault) => {
        for (const channel of this.interests.keys()) context.roster(channel).forget(this.socket)
        for (const [channel, run] of this.#runs) context.roster(channel).unlinked(caller.member, run)
        context.closed(this, fault)
      },
    })
  }

  write(channel: string, data: BatchItem): Outcome {
    return this.socket.send(channel, data) ? 'sent' : 'too-slow'
  }

  /** The outbox cannot wait for the slowest member, and a bulk edit must not get that member cut off. */
  writeRow(channel: string, data: BatchItem): Outcome {
    if (!this.#owedGaps) {
      if (!this.socket.isBehind) return this.write(channel, data)
      this.#owedGaps = new Set()
      this.socket.onceCaughtUp(() => {
        for (const owed of this.#owedGaps ?? []) this.write(owed, OUTBOX_GAP)
        this.#owedGaps = undefined
      })
    }
    this.#owedGaps.add(channel)
    return 'behind'
  }

  tell(control: ToMember): void {
    this.socket.tell(JSON.stringify(control))
  }

  /** Tells the member its limits, or makes it reconnect if it has lost a channel or its roster. */
  grant(): void {
    const { grant } = this.caller.member
    const lost = ([channel, { heartbeats }]: [string, Interest]): boolean =>
      !grant.channels.includes(channel) || (heartbeats !== 'all' && grant.publishOnly !== this.#publishOnly)
    if ([...this.interests].some(lost)) this.socket.close('its channels changed')
    else this.tell({ op: 'grant', ...grant })
    this.#publishOnly = grant.publishOnly
  }

  /** A link whose machine has died looks alive for a while. This calls `then` only if it answers. */
  ifAlive(then: () => void): void {
    this.#onPong = then
    this.socket.ping()
  }

  #publish(batch: BatchReader, now: number): void {
    const { channel } = batch
    const { member } = this.caller
    const { router } = this.#context
    const result = admit(router, member, channel, batch.message, now, this.#decoder)
    if ('reason' in result) {
      const { reason, message, type } = result
      if (reason === 'flooding') this.socket.cutOff(FLOODING)
      else this.tell({ op: 'refused', channel, reason, type: type && clip(type, 100), message: clip(message, 1000) })
      return
    }
    const { label } = result
    if (label?.trailer && label.message.type === HEARTBEAT) this.#runs.set(channel, label.trailer.instance)
    const envelope = this.#withBurst(result, batch, now)
    if (member.links.length > 1) member.deliver(envelope, this)
    router.route(envelope)
  }

  /** Those like an admitted message need only the budget. A reserved type is routed by its payload, and so alone. */
  #withBurst(first: Envelope, batch: BatchReader, now: number): Envelope {
    const { member } = this.caller
    if (batch.whole || !first.label || isReserved(first.label.message.type)) return first
    const burst = this.#context.router.takesBursts && readBurst(batch, (bytes) => member.spend(bytes, now))
    return burst ? { ...labelled(batch.channel, batch.message, member, member.name, this.#decoder), burst } : first
  }

  #control(frame: Buffer): void {
    let control: z.output<typeof Control>
    try {
      control = Control.parse(JSON.parse(frame.toString()))
    } catch {
      this.socket.cutOff('it sent a malformed frame')
      return
    }
    const { op, channel, heartbeats } = control
    const responds = control.responds && new Set(control.responds)
    const interest = this.interests.get(channel)
    if (op === 'subscribe') this.#subscribe(channel, { heartbeats, responds, state: 'subscribed' })
    else if (!interest) return
    else if (op === 'responds') interest.responds = responds
    else if (op === 'leaving') interest.state = 'leaving'
    else if (op === 'unsubscribe') {
      this.interests.delete(channel)
      this.#context.roster(channel).forget(this.socket)
    }
  }

  #subscribe(channel: string, interest: Interest): void {
    const { grant } = this.caller.member
    if (!grant.channels.includes(channel)) {
      this.socket.cutOff('it asked for a channel that it may not use')
      return
    }
    this.interests.set(channel, interest)
    this.hasSubscribed = true
    if (interest.heartbeats === 'roster' && !grant.publishOnly) this.#context.roster(channel).listen(this.socket)
    this.#context.subscribed(this, channel)
  }
}
