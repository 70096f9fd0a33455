import { LRUCache } from 'lru-cache'
import { clip } from '../../base/text.ts'
import { RECENT_MS } from '../../base/timing.ts'
import type { Caller } from './member-connection.ts'

const MAX_REFUSALS = 256
const MAX_MEMBERS = 8192
/** A relay's move or a network's hiccup makes for one or two. */
const MANY = { reconnecting: 3, restarting: 5 }
const MAX_TIMES = 1000

interface Refusal {
  /** As the caller gave it, and so unproven. */
  name: string | undefined
  address: string
  reason: string
  /** `no-token` is anyone on the network. `left` got in, and went without subscribing. */
  kind: 'refused' | 'no-token' | 'left'
  times: number
  /** That name has subscribed from that address since. */
  linkedSince: boolean
}

interface Unsteady {
  name: string
  kind: keyof typeof MANY
  times: number
  lastFault: string | undefined
}

/** When something happened to a name's links, within the last ten minutes. */
interface Occasions {
  name: string
  at: number[]
}

const recent = ({ at }: Occasions): number[] => at.filter((time) => performance.now() - time < RECENT_MS)

/** What has gone wrong with links lately, for the doctor. */
export class LinkHistory {
  readonly #refusals = new LRUCache<string, Refusal>({ max: MAX_REFUSALS, ttl: RECENT_MS })
  /** By name and client: one process keeps its client id through reconnects. */
  readonly #openings = new LRUCache<string, Occasions>({ maxSize: MAX_MEMBERS, sizeCalculation: () => 1 })
  readonly #closings = new LRUCache<string, Occasions & { lastFault?: string | undefined }>({
    maxSize: MAX_MEMBERS,
    sizeCalculation: () => 1,
  })

  refused({ name: given, address, reason, kind }: Omit<Refusal, 'times' | 'linkedSince'>): void {
    const name = given && clip(given, 64)
    const key = `${address} ${name}`
    const times = (this.#refusals.get(key)?.times ?? 0) + 1
    this.#refusals.set(key, { name, address, reason, kind, times, linkedSince: false })
  }

  /** A plain client may give neither a client id nor a name. */
  subscribed({ member, address, client }: Caller): void {
    for (const name of client ? [member.name] : [member.name, undefined]) {
      const refusal = this.#refusals.peek(`${address} ${name}`)
      if (refusal) refusal.linkedSince = true
    }
  }

  opened(name: string, client: string | undefined): void {
    if (!client) return
    const key = `${name} ${clip(client, 64)}`
    this.#openings.set(key, withNow(this.#openings.get(key) ?? { name, at: [] }))
  }

  closed(name: string, fault: string | undefined): void {
    const closings = this.#closings.get(name) ?? { name, at: [] }
    this.#closings.set(name, { ...withNow(closings), lastFault: fault ?? closings.lastFault })
  }

  refusals(): Refusal[] {
    return [...this.#refusals.values()]
  }

  unsteady(): Unsteady[] {
    const found = new Map<string, Unsteady>()
    const add = (name: string, kind: Unsteady['kind'], times: number): void => {
      if (times >= MANY[kind]) found.set(name, { name, kind, times, lastFault: this.#closings.peek(name)?.lastFault })
    }
    for (const closings of this.#closings.values()) add(closings.name, 'restarting', recent(closings).length)
    for (const openings of this.#openings.values()) add(openings.name, 'reconnecting', recent(openings).length - 1)
    return [...found.values()]
  }
}

function withNow(occasions: Occasions): Occasions {
  return { name: occasions.name, at: [...recent(occasions), performance.now()].slice(-MAX_TIMES) }
}
