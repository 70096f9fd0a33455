import type { Finding } from '../../base/finding.ts'
import { Pace } from '../../base/pace.ts'

/** Of an hour's share, this part may be used at once. */
const CREDIT = 0.1

export type Resource = 'queries' | 'updates' | 'connections'

/** A share of an account's hourly limits, spread over the hour. The rest is left to the plugins that use the account. */
export class Allowance {
  /** The whole account's, as last read. */
  limits: Partial<Record<Resource, number>> = {}
  readonly #paces: Record<Resource, Pace>

  constructor(share: number) {
    const paceOf = (resource: Resource): Pace =>
      new Pace(() => {
        const perHour = (this.limits[resource] ?? 0) * share
        return { perSecond: perHour / 3600, burst: 1 + perHour * CREDIT }
      })
    this.#paces = { queries: paceOf('queries'), updates: paceOf('updates'), connections: paceOf('connections') }
  }

  get problems(): Finding[] {
    const limits = Object.entries(this.limits).filter(([, limit]) => limit > 0)
    if (limits.length === 0) return []
    const list = limits.map(([resource, limit]) => `${limit} ${resource}`).join(' and ')
    const cause = `The outbox's account may make ${list} an hour. To stay well inside that, the relay may read and check less often.`
    return [{ id: 'outbox-limited', level: 'note', cause, fix: 'Give the relay an account with no hourly limit.' }]
  }

  spend(resource: Resource): void {
    if (this.limits[resource]) this.#paces[resource].spend(1, performance.now())
  }

  /** Until what was spent is paid for. An open connection need not wait for the next one to be due. */
  waitMs(next: 'query' | 'connection'): number {
    const { queries, updates, connections } = this.#paces
    const paces = next === 'query' ? [queries, updates] : [queries, updates, connections]
    return Math.max(...paces.map((pace) => pace.waitMs(performance.now())))
  }
}

export function allowances(): Record<'reading' | 'checking', Allowance> {
  return { reading: new Allowance(0.1), checking: new Allowance(0.05) }
}
