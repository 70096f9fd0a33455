import { Budget } from '../relay/budget.ts'
import { bearerDigest, digest } from './token.ts'
import type { Grant } from './wire.ts'

export interface ServiceConfig extends Grant {
  token: string
}

const BURST_SECONDS = 5

/** One `[services]` entry. Its links and its HTTP requests share a budget, which a reconnect does not refill. */
export class Service {
  grant: Grant
  readonly #budget: Budget

  constructor(grant: Grant, perSecond: () => number) {
    this.grant = grant
    this.#budget = new Budget(() => ({ perSecond: perSecond(), burst: perSecond() * BURST_SECONDS }))
  }

  /** False if the budget is spent. */
  spend(bytes: number, now: number): boolean {
    if (this.#budget.wait(now) > 0) return false
    this.#budget.spend(bytes)
    return true
  }
}

/** Who may enter, by token. */
export class Services {
  #byDigest = new Map<string, Service>()
  #perSecond = 0

  /** A service keeps its identity while its name and token stay the same. */
  configure(configs: readonly ServiceConfig[], messagesPerSecond: number): void {
    this.#perSecond = messagesPerSecond
    this.#byDigest = new Map(
      configs.map(({ token, ...grant }) => {
        const known = this.#byDigest.get(digest(token))
        const service = known?.grant.name === grant.name ? known : new Service(grant, () => this.#perSecond)
        service.grant = grant
        return [digest(token), service]
      }),
    )
  }

  find(authorization: string | undefined): Service | undefined {
    return this.#byDigest.get(bearerDigest(authorization))
  }

  all(): Service[] {
    return [...this.#byDigest.values()]
  }
}
