import { LRUCache } from 'lru-cache'
import { clip } from '../../base/text.ts'
import { RECENT_MS } from '../../base/timing.ts'
import type { Source } from '../../relay/envelope.ts'
import type { Router } from '../../relay/router.ts'

const MAX_REFUSALS = 256
const UNREAD = new Uint8Array()
const REASONS = {
  400: 'bad-request',
  401: 'wrong-token',
  403: 'not-allowed',
  413: 'oversized',
  429: 'rate-limited',
} as const
/** What a caller is counted under when its token tells nothing. */
const STRANGER = '(unknown)'

export interface Rejection {
  status: keyof typeof REASONS
  error: string
}

/** Who posted. A `retired` token was that section's until a reload, and a `stranger` is named by its address. */
export interface Poster {
  kind: 'service' | 'retired' | 'admin' | 'stranger' | 'no-token'
  name: string
}

interface RefusedPosts extends Poster, Rejection {
  times: number
  /** A post of theirs has been accepted since. */
  acceptedSince: boolean
}

/** Counts each refused `POST /publish` as a drop, and keeps the latest reasons for the doctor. */
export class PostHistory {
  readonly #router: Router
  readonly #refusals = new LRUCache<string, RefusedPosts>({ max: MAX_REFUSALS, ttl: RECENT_MS })

  constructor(router: Router) {
    this.#router = router
  }

  refused({ kind, name }: Poster, { status, error }: Rejection): void {
    // Behind a reverse proxy, a passer-by has the address of a store whose token is wrong.
    const key = `${kind === 'no-token' ? kind : status} ${name}`
    const times = (this.#refusals.get(key)?.times ?? 0) + 1
    this.#refusals.set(key, { kind, name, status, error: clip(error, 300), times, acceptedSince: false })
    const from: Source = { kind: 'service', name: kind === 'stranger' || kind === 'no-token' ? STRANGER : name }
    this.#router.settle({ channel: '', data: UNREAD, from, sender: from.name }, from, REASONS[status])
  }

  accepted({ name }: Poster): void {
    for (const status of Object.keys(REASONS)) {
      const refusal = this.#refusals.peek(`${status} ${name}`)
      if (refusal) refusal.acceptedSince = true
    }
  }

  refusals(): RefusedPosts[] {
    return [...this.#refusals.values()]
  }
}
