import type { Logger } from '../base/logger.ts'
import type { Pace } from '../base/pace.ts'
import type { Gap } from '../message/gap.ts'
import type { Message } from '../message/message.ts'
import type { Addressed } from '../message/reserved.ts'

/** Moves messages on channels. Several buses may share one, and it holds nothing open without a subscription. */
export interface Transport {
  open(member: Member): Subscription
  /** @internal Runs each of a bus's handlers, so that a test network can wait for them. */
  runHandler?(handler: () => unknown): unknown
}

/** A bus, as its transport sees it. The transport calls nothing from inside `open`. */
export interface Member {
  readonly channel: string
  readonly serverId: string
  readonly logger: Logger
  readonly track: boolean
  /** The types of request that it has handlers for. */
  requestTypes(): string[]
  /** Another member's message, which may have this one's id. */
  receive(message: Message): void
  /** A message that another bus of this process has sent, and that will not come back. Only caches need it. */
  overhear(message: Message): void
  /** The subscription's `connected` has turned true. */
  ready(): void
  /** `doubted` says that caches have re-read already, so only handlers need the gap. */
  gap(gap: Gap, doubted?: boolean): void
  join(serverId: string): void
  /** `unheard`: it is no longer counted, but only because this member is cut off. */
  leave(serverId: string, how: 'gone' | 'unheard'): void
}

/** What became of a message: only `unsent` is worth another try. */
export type Attempt = 'sent' | 'unsent' | 'refused'

/** What a message that could not be sent amounts to. Only one that is `lost` is a gap for the others. */
export type IfUnsent = 'lost' | 'handled'

/** A save that the relay knows of, and will announce if this member dies. */
export interface Write {
  /** Resolves once the relay has been told, or soon after if it cannot be. */
  readonly told: Promise<unknown> | undefined
  announce(): Attempt
}

export interface Subscription {
  /** Resolves once the other side has confirmed it. Waits through an outage, and rejects on a refusal. */
  readonly confirmed: Promise<void>
  /** Whether messages can move now. */
  readonly connected: boolean
  /** @internal How fast the bus's caches together may retry their announcements, if there is a limit. */
  readonly retryPace?: Pace | undefined
  members(): string[]
  /** The time, by `performance.now`, up to which messages of this type can be trusted to have come. */
  heardUntil(type: string): number
  send(message: Message, ifUnsent: IfUnsent): Attempt
  /** It is not delivered after `deadline`, or once it is withdrawn. */
  request(request: Addressed & { id: string }, deadline: number): Attempt
  /** `pending` says that it may still be on its way. */
  withdraw?(id: string, pending: boolean): void
  beginWrite?(announcement: Message): Write
  /** The member's `requestTypes` have changed. */
  requestTypesChanged?(): void
  /** Asks for no more requests. Resolves once the last has arrived; undefined if nobody can be asked. */
  stopRequests?(): Promise<unknown> | undefined
  /** Resolves once what was sent has left, or has made no progress for `flushMs`. Never rejects. */
  close(flushMs: number): Promise<void>
}
