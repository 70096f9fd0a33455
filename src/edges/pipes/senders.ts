import type { Gap } from '../../message/gap.ts'
import { HEARTBEAT, RELAY_ORIGIN, REPLY } from '../../message/reserved.ts'
import { RESUME_MS } from '../../protocol/link/control.ts'
import { type Run, Tracker } from '../../protocol/tracking/tracker.ts'
import type { Channel } from '../../relay/channel.ts'
import type { Edge } from '../../relay/edge.ts'
import type { Label } from '../../relay/envelope.ts'
import { type Parting, SETTLE_MS, type Session, type Traits } from '../../relay/session.ts'
import type { Receiver } from './receivers.ts'

const MAX_UNTRACKED = 16_384
/** A sender with a longer server id gets no session, and so is not among the links' members. */
const MAX_ID_LENGTH = 256
/** An untracked sender says no goodbye, so it counts as there for this long after its last message. */
const UNTRACKED_MS = RESUME_MS + SETTLE_MS
const UNTRACKED: Traits = { track: false, publishOnly: false, shared: true, leaving: false }

export interface Sender {
  readonly session: Session
  /** An untracked sender has none. */
  readonly run: Run | undefined
  /** Where and when the sender was last heard. */
  place: Receiver
  heardAt: number
}

/** Follows those who send on one edge's pipes, and gives the channel a session for each. */
export class Senders {
  readonly tracker: Tracker
  readonly #channel: Channel
  readonly #kind: Edge['kind']
  /** By run, or for an untracked sender by place and name. */
  readonly #byId = new Map<Run | string, Sender>()
  readonly #bySession = new WeakMap<Session, Sender>()

  constructor(channel: Channel, kind: Edge['kind'], events: { gap(gap: Gap): void; duplicate(name: string): void }) {
    this.tracker = new Tracker(events)
    this.#channel = channel
    this.#kind = kind
  }

  of(session: Session): Sender | undefined {
    return this.#bySession.get(session)
  }

  /** Returns the sender's session if it has one, or `repeat` for a message that was heard before. */
  hear({ message, trailer }: Label, place: Receiver, now: number): Session | 'repeat' | undefined {
    const { type, origin } = message
    if (trailer && !this.tracker.hear(message, trailer, now)) return 'repeat'
    // A relay replies in the name of a member that is not there.
    if (origin === RELAY_ORIGIN || origin.length > MAX_ID_LENGTH || type === REPLY) return undefined
    const run = trailer && this.tracker.find(trailer.run, origin)
    const id = run ?? `${place.name}\n${origin}`
    const known = this.#byId.get(id)
    if (run && run.state !== 'alive') return void this.#end(id, 'goodbye')
    const sender = known ?? this.#add(id, origin, run, place)
    if (!sender) return undefined
    sender.place = place
    sender.heardAt = now
    if (run && (!known || type === HEARTBEAT)) this.#describe(origin)
    return sender.session
  }

  check(now: number): void {
    this.tracker.check(now)
    for (const [id, { run, heardAt }] of this.#byId)
      if (run ? run.state !== 'alive' : now - heardAt > UNTRACKED_MS) this.#end(id, 'silent')
  }

  close(): void {
    for (const id of this.#byId.keys()) this.#end(id, 'cut-off')
  }

  #add(id: Run | string, origin: string, run: Run | undefined, place: Receiver): Sender | undefined {
    // A tracked member too sends a message with no trailer, if the message leaves no room for one.
    if (!run && (this.#byId.size >= MAX_UNTRACKED || this.tracker.isMember(origin))) return undefined
    const session = this.#channel.join(this.#kind, origin, run?.id ?? place.name, run ? traitsOf(run) : UNTRACKED)
    const sender = { session, run, place, heardAt: 0 }
    this.#byId.set(id, sender)
    this.#bySession.set(session, sender)
    return sender
  }

  /** A new run changes the traits of the older ones with its name. */
  #describe(name: string): void {
    for (const run of this.tracker.runsOf(name)) {
      const session = this.#byId.get(run)?.session
      if (session) this.#channel.connect(session, traitsOf(run))
    }
  }

  #end(id: Run | string, how: Parting): void {
    const sender = this.#byId.get(id)
    this.#byId.delete(id)
    if (sender) this.#channel.leave(sender.session, how)
  }
}

/** Of two runs that each claim a server id, the older has most likely been restarted, so it is given no requests. */
function traitsOf({ traits, succeededAt }: Run): Traits {
  const { shared = false, responds } = traits ?? {}
  return { track: true, publishOnly: false, shared, leaving: !shared && succeededAt !== undefined, responds }
}
