import type { Grant } from '../../protocol/link/grant.ts'
import { Budget } from '../../relay/budget.ts'
import type { Publisher } from './admission.ts'

const BURST_SECONDS = 5

/** One name under one token. Its links and its HTTP requests share a budget, which a reconnect does not refill. */
export class LinkedMember implements Publisher {
  readonly kind = 'service'
  readonly name: string
  readonly group: string
  readonly budget: Budget
  readonly refusedAt = { malformed: -Infinity, 'not-allowed': -Infinity }
  grant: Grant
  /** How many are open. */
  links = 0
  /** Its last accepted post, or the end of its last link. */
  lastUse: { by: 'http' | 'link'; at: number } | undefined

  constructor(section: string, grant: Grant, perSecond: () => number) {
    this.name = grant.name
    this.group = section
    this.grant = grant
    this.budget = new Budget(() => ({ perSecond: perSecond(), burst: perSecond() * BURST_SECONDS }))
  }
}
