import { isIPv6 } from 'node:net'
import { LRUCache } from 'lru-cache'

const MAX_STRANGERS = 512
const STRANGER_MS = 10_000
/** The status page loads about twenty files before it shows its token. */
const MAX_REQUESTS = 32
const MAX_KNOWN_NETWORKS = 4096

interface Connection {
  destroy(): void
}

interface Stranger {
  network: string
  requests: number
  deadline: NodeJS.Timeout
}

/**
 * The connections to a private port that have shown no token yet. They are few and brief, and the newest is always let
 * in, so that strangers can neither use up the relay nor keep a member out.
 */
export class Strangers {
  /** The oldest is first. */
  readonly #all = new Map<Connection, Stranger>()
  /** The networks from which a token has come. */
  readonly #known = new LRUCache<string, true>({ max: MAX_KNOWN_NETWORKS })

  add(connection: Connection, address: string): void {
    const deadline = setTimeout(() => this.#cut(connection), STRANGER_MS).unref()
    this.#all.set(connection, { network: networkOf(address), requests: 0, deadline })
    if (this.#all.size > MAX_STRANGERS) this.#cut(this.#mostCrowded())
  }

  /** For a connection whose caller turns out to be at another address than its socket's. */
  moved(connection: Connection, address: string): void {
    const stranger = this.#all.get(connection)
    if (stranger) stranger.network = networkOf(address)
  }

  asked(connection: Connection, hasToken: boolean): void {
    const stranger = this.#all.get(connection)
    if (!stranger) return
    if (hasToken) {
      this.#known.set(stranger.network, true)
      this.delete(connection)
    } else if (++stranger.requests > MAX_REQUESTS) this.#cut(connection)
  }

  delete(connection: Connection): void {
    clearTimeout(this.#all.get(connection)?.deadline)
    this.#all.delete(connection)
  }

  close(): void {
    for (const connection of this.#all.keys()) this.#cut(connection)
  }

  #cut(connection: Connection): void {
    this.delete(connection)
    connection.destroy()
  }

  /** The oldest connection of the network that has the most. A network that has shown a token is spared if another can be cut. */
  #mostCrowded(): Connection {
    const networks = new Map<string, { oldest: Connection; weight: number }>()
    for (const [connection, { network }] of this.#all) {
      const entry = networks.get(network) ?? {
        oldest: connection,
        weight: this.#known.has(network) ? -MAX_STRANGERS : 0,
      }
      entry.weight++
      networks.set(network, entry)
    }
    return [...networks.values()].reduce((a, b) => (b.weight > a.weight ? b : a)).oldest
  }
}

/** Whoever has one IPv6 address has its whole /64. */
function networkOf(address: string): string {
  if (!isIPv6(address) || address.includes('.')) return address.replace(/^::ffff:/, '')
  const [head = [], tail = []] = address.split('::').map((part) => part.split(':').filter(Boolean))
  const groups = [...head, ...Array(8 - head.length - tail.length).fill('0'), ...tail]
  return groups.slice(0, 4).join(':')
}
