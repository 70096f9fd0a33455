import { encodedSize, Message } from '../message/message.ts'
import { EVERYONE, OUTBOX_ORIGIN, REPLY, REQUEST, SKIPPED } from '../message/reserved.ts'
import { withTrailer } from '../message/trailer.ts'
import { Budget } from '../relay/budget.ts'
import type { Envelope, Label, Outcome, Receiver } from '../relay/envelope.ts'
import type { Publisher } from './admission.ts'
import type { BatchItem } from './batch.ts'
import { isRostered } from './roster.ts'
import type { Grant } from './wire.ts'

/** What one link has asked for on one channel. */
export interface Interest {
  heartbeats: 'all' | 'roster' | 'none'
  /** The types of request that it handles. A client may not say. */
  responds: ReadonlySet<string> | undefined
  state: 'subscribed' | 'leaving'
}

/** One of a member's connections. */
export interface Link {
  readonly interests: ReadonlyMap<string, Interest>
  write(channel: string, data: BatchItem): Outcome
  /** Like `write`, but a link that is far behind gets a gap instead. */
  writeRow(channel: string, data: BatchItem): Outcome
}

const BURST_SECONDS = 5

/** One name under one token. Its links and its HTTP requests share a budget, which a reconnect does not refill. */
export class LinkedMember implements Receiver, Publisher {
  readonly kind = 'service'
  readonly takesBursts = true
  readonly name: string
  readonly group: string
  grant: Grant
  /** Several are workers. Replaced, never changed, as a write may end one. */
  links: readonly Link[] = []
  /** Its last HTTP request, or the end of its last link. */
  lastUse: { by: 'http' | 'link'; at: number } | undefined
  readonly #budget: Budget
  #turn = 0

  constructor(section: string, grant: Grant, perSecond: () => number) {
    this.name = grant.name
    this.group = section
    this.grant = grant
    this.#budget = new Budget(() => ({ perSecond: perSecond(), burst: perSecond() * BURST_SECONDS }))
  }

  spend(bytes: number, now: number): boolean {
    if (this.#budget.wait(now) > 0) return false
    this.#budget.spend(bytes)
    return true
  }

  /** `except` is the link that it came from, if that is one of these. */
  deliver({ channel, data, label, burst }: Envelope, except?: Link): Outcome | undefined {
    if (label?.message.type === REPLY) {
      if (label.addressed?.to !== this.name) return undefined
    } else if (this.grant.publishOnly) return 'publish-only'
    const worker = this.links.length > 1 && label ? this.#workerFor(channel, label) : undefined
    const rostered = isRostered(label)
    let outcome: Outcome | undefined = rostered ? undefined : 'not-subscribed'
    for (const link of this.links) {
      const interest = link.interests.get(channel)
      if (!interest || link === except || (rostered && interest.heartbeats !== 'all')) continue
      if (!worker || link === worker) {
        const item = burst ?? data
        const written =
          label?.message.origin === OUTBOX_ORIGIN ? link.writeRow(channel, item) : link.write(channel, item)
        if (outcome !== 'sent') outcome = written
      } else if (label?.trailer) {
        // The request's number, so that the other workers see no hole.
        const notice = new Message(SKIPPED, label.message.origin)
        link.write(channel, withTrailer(notice, encodedSize(notice), label.trailer))
      }
    }
    return outcome
  }

  /** The one link that gets a request for this name. The fittest take turns. */
  #workerFor(channel: string, { message, addressed }: Label): Link | undefined {
    if (message.type !== REQUEST || (addressed?.to !== this.name && addressed?.to !== EVERYONE)) return undefined
    const fitness = ({ interests }: Link): number => {
      const interest = interests.get(channel)
      if (interest?.state !== 'subscribed') return 0
      return !interest.responds ? 2 : interest.responds.has(addressed.type) ? 3 : 1
    }
    const best = Math.max(...this.links.map(fitness))
    const fittest = this.links.filter((link) => fitness(link) === best)
    return fittest[this.#turn++ % fittest.length]
  }
}
