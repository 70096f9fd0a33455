import type { Finding } from '../../base/finding.ts'

const HOUR_MS = 3_600_000
/** This much of what was not used may be used at once. */
const CREDIT_MS = HOUR_MS / 10

export type Resource = 'queries' | 'updates' | 'connections'

/** A share of an account's hourly limits, spread over the hour. The rest is left to the plugins that use the account. */
export class Allowance {
  /** The whole account's, as last read. */
  limits: Partial<Record<Resource, number>> = {}
  readonly #share: number
  readonly #paidAt: Record<Resource, number> = { queries: -Infinity, updates: -Infinity, connections: -Infinity }

  constructor(share: number) {
    this.#share = share
  }

  get problems(): Finding[] {
    const limits = Object.entries(this.limits).filter(([, limit]) => limit > 0)
    if (limits.length === 0) return []
    const list = limits.map(([resource, limit]) => `${limit} ${resource}`).join(' and ')
    const cause = `The outbox's account may make ${list} an hour. To stay well inside that, the relay may read and check less often.`
    return [{ id: 'outbox-limited', level: 'note', cause, fix: 'Give the relay an account with no hourly limit.' }]
  }

  spend(resource: Resource): void {
    const limit = this.limits[resource]
    if (!limit) return
    const from = Math.max(this.#paidAt[resource], performance.now() - CREDIT_MS)
    this.#paidAt[resource] = from + HOUR_MS / (limit * this.#share)
  }

  /** Until what was spent is paid for. An open connection need not wait for the next one to be due. */
  waitMs(next: 'query' | 'connection'): number {
    const { queries, updates, connections } = this.#paidAt
    return Math.max(0, Math.max(queries, updates, next === 'query' ? -Infinity : connections) - performance.now())
  }
}

export function allowances(): Record<'reading' | 'checking', Allowance> {
  return { reading: new Allowance(0.1), checking: new Allowance(0.05) }
}
