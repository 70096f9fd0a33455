import { asBuffer } from '../base/bytes.ts'
import { log } from '../base/logger.ts'
import { Pace } from '../base/pace.ts'
import { every } from '../base/timing.ts'
import type { Attempt, IfUnsent, Member, Subscription, Transport } from '../bus/transport.ts'
import { Decoder } from '../message/decoder.ts'
import type { Gap } from '../message/gap.ts'
import { encodedSize, MAX_MESSAGE_BYTES, type Message, tooLarge, writeMessage } from '../message/message.ts'
import {
  type Addressed,
  DEAF,
  GAP,
  isTracking,
  REQUEST,
  ROLL_CALL,
  requestOf,
  unpackAddressed,
  workerOf,
} from '../message/reserved.ts'
import { readTrailer, type Trailer } from '../message/trailer.ts'
import { DeafSpots, NOTICE_LASTS_MS, readDeafNotice } from '../protocol/tracking/deafness.ts'
import { isDoubted } from '../protocol/tracking/gap-notice.ts'
import {
  goodbye,
  HEARTBEAT_MS,
  heartbeat,
  newRun,
  numbered,
  ROLL_CALL_PAUSE_MS,
} from '../protocol/tracking/numbering.ts'
import { CHECK_MS, Tracker, twinWarning } from '../protocol/tracking/tracker.ts'
import type { Pipe, PipeSubscription, Sending } from './pipe.ts'
import { refuse } from './refusal.ts'

/** After a reconnect each sender's next heartbeat shows a hole. Those that show in this time make one gap. */
const RECOVERY_MS = HEARTBEAT_MS.min + HEARTBEAT_MS.spread + CHECK_MS
/** This leaves a carrier's own packets room under ViaVersion's limit of 200 a second. */
const RETRY_RATE = { perSecond: 50, burst: 1 }

export function overPipe(pipe: Pipe): Transport {
  const neighbours = new Set<Member>()
  return { open: (member) => new TrackedSubscription(pipe, member, neighbours) }
}

/** A bus on a pipe. Nothing there can resume, so it numbers its messages and follows the others' numbers. */
class TrackedSubscription implements Subscription {
  readonly retryPace: Pace | undefined
  readonly #pipe: PipeSubscription
  readonly #member: Member
  /** The buses on this pipe. */
  readonly #neighbours: Set<Member>
  readonly #run = newRun()
  readonly #tracker: Tracker | undefined
  readonly #decoder = new Decoder()
  readonly #deaf = new DeafSpots()
  readonly #timers: NodeJS.Timeout[] = []
  #state: 'connecting' | 'has-connected' | 'closed' = 'connecting'
  #disconnectedAt = -Infinity
  #recovery: { until: number; gaps: Gap[] } | undefined
  #rollCall = { answeredAt: -Infinity, isDue: false }

  constructor(pipe: Pipe, member: Member, neighbours: Set<Member>) {
    const { channel, serverId, logger } = member
    this.retryPace = pipe.ridesOnPlayers && new Pace(() => RETRY_RATE)
    this.#member = member
    this.#neighbours = pipe.echoes ? new Set() : neighbours.add(member)
    this.#pipe = pipe.open({
      channel,
      serverId,
      logger,
      track: member.track,
      receive: (data) => this.#receive(asBuffer(data)),
      connected: () => this.#onConnected(),
      disconnected: () => {
        this.#disconnectedAt = performance.now()
      },
    })
    if (this.#pipe.connected) this.#state = 'has-connected'
    if (!member.track) return
    this.#tracker = new Tracker(
      {
        gap: (gap) => this.#onGap(gap),
        join: (id) => member.join(id),
        leave: (id) => member.leave(id, this.connected ? 'gone' : 'unheard'),
        duplicate: (id) => log(logger, 'warn', twinWarning(id, channel)),
      },
      { serverId, run: this.#run.run, since: performance.now() },
    )
    this.#timers = [
      every(CHECK_MS, logger, 'Checking for gaps', () => this.#check(performance.now())),
      every(HEARTBEAT_MS.min + Math.random() * HEARTBEAT_MS.spread, logger, 'A heartbeat', () => this.#heartbeat()),
    ]
    if (this.#pipe.connected) this.#heartbeat()
  }

  get confirmed(): Promise<void> {
    return this.#pipe.confirmed
  }

  get connected(): boolean {
    return this.#pipe.connected
  }

  members(): string[] {
    return this.#tracker?.members() ?? []
  }

  heardUntil(type: string): number {
    return Math.min(this.connected ? Infinity : this.#disconnectedAt, this.#deaf.since(type))
  }

  send(message: Message, ifUnsent: IfUnsent): Attempt {
    const size = encodedSize(message)
    if (size > MAX_MESSAGE_BYTES) return refuse(this.#member, message, tooLarge(size))
    for (const other of this.#neighbours)
      if (other !== this.#member && other.channel === this.#member.channel) other.overhear(message)
    const { sequence } = this.#run
    const tracked = this.#tracker && message.origin === this.#member.serverId
    const data = tracked ? numbered(this.#run, message, size) : writeMessage(message, size)
    if (this.#write(data, { handled: ifUnsent === 'handled' })) return 'sent'
    // A lost message keeps its number, so that receivers learn of it.
    if (ifUnsent === 'handled') this.#run.sequence = sequence
    return 'unsent'
  }

  request(request: Addressed, deadline: number): Attempt {
    return this.send(requestOf(this.#member.serverId, request, deadline - performance.now()), 'handled')
  }

  close(flushMs: number): Promise<void> {
    this.#state = 'closed'
    this.#neighbours.delete(this.#member)
    for (const timer of this.#timers) clearInterval(timer)
    if (this.#tracker) this.#write(goodbye(this.#run, this.#member.serverId))
    return this.#pipe.close(flushMs)
  }

  #heartbeat(): void {
    if (this.#tracker) this.#write(heartbeat(this.#run, this.#member.serverId, { shared: false }))
  }

  #write(data: Uint8Array, sending?: Sending): boolean {
    try {
      return this.#pipe.send(data, sending)
    } catch (error) {
      log(this.#member.logger, 'warn', `Failed to publish on ${this.#member.channel}`, error)
      return false
    }
  }

  #receive(data: Buffer): void {
    if (this.#state === 'closed') return
    const message = this.#decoder.decode(data)
    if (!message) log(this.#member.logger, 'warn', `Discarded a malformed message on ${this.#member.channel}`)
    else if (message.type === GAP && isDoubted(data))
      this.#member.gap({ reason: 'announced', ...(message.payload && { type: message.payload }) }, true)
    else if (this.#tracker && !this.#track(this.#tracker, message, readTrailer(data))) return
    else if (!isTracking(message.type) && !this.#isForAnotherWorker(message)) this.#member.receive(message)
  }

  /** False for a message that was handled before. */
  #track(tracker: Tracker, message: Message, trailer: Trailer | undefined): boolean {
    const now = performance.now()
    if (message.type === ROLL_CALL) {
      this.#rollCall.isDue = true
      this.#answerRollCall(now)
    }
    const notice = message.type === DEAF ? readDeafNotice(message.payload) : undefined
    if (notice) this.#deaf.set(notice.from, notice.deaf, now, now + NOTICE_LASTS_MS)
    if (trailer && !tracker.hear(message, trailer, now)) return false
    if (message.type === GAP && message.payload === '') tracker.forgive()
    return true
  }

  #answerRollCall(now: number): void {
    const { isDue, answeredAt } = this.#rollCall
    if (!isDue || now - answeredAt < ROLL_CALL_PAUSE_MS) return
    this.#rollCall = { answeredAt: now, isDue: false }
    this.#heartbeat()
  }

  #isForAnotherWorker({ type, payload }: Message): boolean {
    const request = type === REQUEST ? unpackAddressed(payload) : undefined
    return request !== undefined && (workerOf(request, this.#member.serverId) ?? this.#run.run) !== this.#run.run
  }

  /** While it is cut off, the gap that it will have on reconnecting covers all. */
  #onGap(gap: Gap): void {
    if (this.#recovery) this.#recovery.gaps.push(gap)
    else if (this.connected) this.#member.gap(gap)
  }

  #check(now: number): void {
    this.#tracker?.check(now)
    this.#answerRollCall(now)
    this.#deaf.expire(now)
    if (!this.#recovery || now < this.#recovery.until) return
    const { gaps } = this.#recovery
    this.#recovery = undefined
    if (this.#tracker?.forgive() || gaps.length > 1) this.#onGap({ reason: 'missed' })
    else if (gaps[0]) this.#onGap(gaps[0])
  }

  #onConnected(): void {
    if (this.#state === 'closed') return
    const again = this.#state === 'has-connected'
    this.#state = 'has-connected'
    this.#heartbeat()
    this.#member.ready()
    if (!again) return
    this.#tracker?.forgive()
    if (this.#tracker) this.#recovery = { until: performance.now() + RECOVERY_MS, gaps: [] }
    this.#member.gap({ reason: 'reconnected' })
  }
}
