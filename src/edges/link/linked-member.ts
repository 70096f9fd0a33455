import { Pace } from '../../base/pace.ts'
import type { Grant } from '../../protocol/link/grant.ts'
import type { Publisher } from './admission.ts'

const BURST_SECONDS = 5

/** One name under one token. Its links and its HTTP requests share a rate limit, which a reconnect does not reset. */
export class LinkedMember implements Publisher {
  readonly kind = 'service'
  readonly name: string
  readonly group: string
  readonly pace: Pace
  grant: Grant
  /** Since when the token has allowed what it allows now, by the relay's clock. */
  grantedAt: number
  /** How many of the member's links are open. */
  links = 0
  /** The member's last accepted post, or the end of its last link. */
  lastUse: { by: 'http' | 'link'; at: number } | undefined

  constructor(section: string, grant: Grant, grantedAt: number, perSecond: () => number) {
    this.name = grant.name
    this.group = section
    this.grant = grant
    this.grantedAt = grantedAt
    this.pace = new Pace(() => ({ perSecond: perSecond(), burst: perSecond() * BURST_SECONDS }))
  }
}
