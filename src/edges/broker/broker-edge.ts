import { createHash } from 'node:crypto'
import type { Gap } from '../../message/gap.ts'
import { Message } from '../../message/message.ts'
import { type Addressed, DEAF, RELAY_ORIGIN, REQUEST, ROLL_CALL, workerOf } from '../../message/reserved.ts'
import { type Deafness, NOTICE_LASTS_MS, readDeafNotice } from '../../protocol/tracking/deafness.ts'
import { relayGap } from '../../protocol/tracking/gap-notice.ts'
import { goodbye, heartbeat } from '../../protocol/tracking/numbering.ts'
import type { Run } from '../../protocol/tracking/tracker.ts'
import type { Channel } from '../../relay/channel.ts'
import type { Envelope } from '../../relay/envelope.ts'
import { SETTLE_MS, type Session } from '../../relay/session.ts'
import { chooseWorker, fittest } from '../../relay/workers.ts'
import { PipeEdge } from '../pipes/pipe-edge.ts'
import type { Receivers } from '../pipes/receivers.ts'
import { nextBeat } from '../pipes/runs.ts'

/** For the answers to a roll call, whose numbers show what was sent before it. */
const ROLL_CALL_MS = 500
/** The causes of deafness that keep other relays' members from hearing too. */
const SHARED_DEAFNESS = ['outbox', 'triggers']

/** While the edge `recovers`, it waits for the relays and members that lost the broker too, so that all is one gap. */
type Connection =
  | { state: 'up' }
  | { state: 'down'; awaited: Set<string> }
  | { state: 'recovers'; awaited: Set<string>; since: number; lostAt: number; when: 'starting' | 'later' }

/** One channel's end of the broker. Beyond what every pipe needs, it sees to outages, and to the other relays there. */
export class BrokerEdge extends PipeEdge {
  /** Whether the members beyond the broker may have missed something that they have not been told of. */
  owesGap: boolean
  #connection: Connection = { state: 'up' }
  #ownBeatAt = 0
  #turn = 0

  constructor(channel: Channel, receivers: Receivers, owesGap: boolean) {
    super(channel, 'broker', receivers)
    this.owesGap = owesGap
    this.#down()
  }

  /** What the relay sent as the broker went down may be lost. */
  lost(): void {
    this.owesGap = true
    this.#down()
  }

  /**
   * Sends the members' heartbeats before the gap notice, so that other relays report one gap for the whole outage. The
   * relay's own heartbeat comes last, and tells them that it has said all.
   */
  up(when: 'starting' | 'later'): void {
    const now = this.channel.clock()
    const awaited = this.#connection.state === 'up' ? new Set<string>() : this.#connection.awaited
    this.#connection = { state: 'recovers', awaited, since: now, lostAt: now, when }
    super.beat(now, 'all')
    if (this.owesGap) this.say(relayGap())
    this.owesGap = false
    this.say(new Message(ROLL_CALL, RELAY_ORIGIN).encode())
    this.#beatOwn(now)
  }

  override receive(envelope: Envelope): void {
    const { message, trailer, addressed } = envelope.label ?? {}
    const connection = this.#connection
    const now = this.channel.clock()
    if (
      trailer &&
      connection.state !== 'up' &&
      connection.awaited.delete(trailer.run) &&
      connection.state === 'recovers'
    )
      connection.lostAt = now
    const notice = message?.type === DEAF ? readDeafNotice(message.payload) : undefined
    if (notice) this.channel.setDeaf(`relay ${notice.from}`, notice.deaf, now + NOTICE_LASTS_MS)
    if (!addressed || message?.type !== REQUEST) super.receive(envelope)
    else super.receive({ ...envelope, elect: (name, workers) => this.#elect(addressed, name, workers) })
  }

  override check(now: number): void {
    super.check(now)
    const connection = this.#connection
    if (connection.state !== 'recovers') return
    if (now - connection.since >= (connection.awaited.size > 0 ? SETTLE_MS : ROLL_CALL_MS))
      this.#recover(connection.lostAt, connection.when)
  }

  /** The relay's members say no goodbye, since they will be back with the next relay. */
  stop(): void {
    super.beat(this.channel.clock(), 'last')
    this.say(goodbye(this.runs.own, RELAY_ORIGIN))
  }

  /** For a broker that a reload has removed or replaced. */
  override close(): void {
    super.close()
    this.#recover(this.channel.clock(), 'later')
  }

  /** The gap at the end of an outage covers all that is found missing until then. */
  protected override heardGap(gap: Gap, doubted = false): void {
    if (this.#connection.state === 'up') super.heardGap(gap, doubted)
    else if (this.#connection.state === 'recovers') this.#connection.lostAt = this.channel.clock()
  }

  protected override deafToTell(now: number): Deafness[] {
    return this.channel.deaf.list(now, SHARED_DEAFNESS)
  }

  protected override beat(now: number, which: 'due' | 'all' | 'last'): void {
    super.beat(now, which)
    if (which === 'all' || now >= this.#ownBeatAt) this.#beatOwn(now)
  }

  #down(): void {
    const awaited = new Set(this.#connection.state === 'up' ? [] : this.#connection.awaited)
    const isOnBroker = ({ state, traits }: Run): boolean => state === 'alive' && traits !== undefined && !traits.relayed
    for (const run of this.senders.tracker.runs()) if (isOnBroker(run)) awaited.add(run.id)
    this.#connection = { state: 'down', awaited }
    this.channel.setDeaf('broker', [{ cause: 'broker', ms: 0 }])
  }

  #beatOwn(now: number): void {
    this.#ownBeatAt = nextBeat(now)
    this.say(heartbeat(this.runs.own, RELAY_ORIGIN, { shared: true }))
  }

  /** The backends of a relay that is starting have had no players, and so get a gap by themselves. */
  #recover(lostAt: number, when: 'starting' | 'later'): void {
    this.#connection = { state: 'up' }
    this.senders.tracker.forgive()
    this.channel.gap({ reason: 'announced' }, { cause: 'broker', lostAt }, when === 'later' ? this.otherEdges() : [])
    this.channel.setDeaf('broker', [])
  }

  /**
   * The caller's own relay chooses the worker, and names its choice. A caller on the broker itself has no relay, so
   * every relay makes the same choice from the request's id.
   */
  #elect(request: Addressed, name: string, workers: Session[]): Session | undefined {
    const named = workerOf(request, name)
    const here = workers.filter(({ via }) => via !== 'broker')
    if (named) return here.find((worker) => this.runOf(worker) === named)
    const known = workers.filter((worker) => this.runOf(worker))
    if (known.length === here.length) return chooseWorker(here, request.type, this.#turn++)
    const runs = fittest(known, request.type).map((worker) => this.runOf(worker))
    const elected = runs.sort()[createHash('sha1').update(`${request.id}`).digest().readUInt16BE() % runs.length]
    return here.find((worker) => this.runOf(worker) === elected)
  }
}
