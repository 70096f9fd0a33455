import { setTimeout as sleep } from 'node:timers/promises'
import { type Address, formatAddress } from '../../base/address.ts'
import { CraftbusError, hasCode } from '../../base/errors.ts'
import { within } from '../../base/timing.ts'
import type { BrokerEvents } from './broker-client.ts'
import { classify, openSocket, type RedisAccess, type RedisServer, type RedisSocket } from './redis-socket.ts'
import type { Rotation } from './rotation.ts'

const POLL_MS = 1000
const ANSWER_MS = 2000

export interface Sentinels {
  access: RedisAccess
  servers: readonly Address[]
  masterName: string
  rotation: Rotation
}

/**
 * Finds the master for one connection, and keeps asking: a master that was replaced may stay up and say nothing.
 * ioredis's own Sentinel mode follows a failover too. But it calls every fault "All sentinels are unreachable", so a
 * wrong password, certificate or master name looks like an outage, and it prints a dead Sentinel's errors to stderr.
 */
export class MasterWatch {
  readonly #sentinels: Sentinels
  readonly #signal: AbortSignal
  #current: { server: Address; socket: RedisSocket } | undefined

  constructor(sentinels: Sentinels, signal: AbortSignal) {
    this.#sentinels = sentinels
    this.#signal = signal
  }

  /** Stays with one Sentinel while it answers. */
  async find(): Promise<RedisServer> {
    const { servers, rotation } = this.#sentinels
    const known = this.#current && (await this.#ask(this.#current.server, this.#current.socket).catch(() => undefined))
    return known ?? rotation.first(servers, this.#signal, async (server) => this.#ask(server, await this.#open(server)))
  }

  /** Resolves once `master` is replaced, and rejects when the signal aborts. Losing every Sentinel is no outage. */
  async follow(master: Address, events: BrokerEvents): Promise<void> {
    let latest = formatAddress(master)
    while (latest === formatAddress(master)) {
      await sleep(POLL_MS, undefined, { ref: false, signal: this.#signal })
      try {
        latest = formatAddress(await this.find())
      } catch {
        if (!this.#signal.aborted) events.warning('No Sentinel answers. Staying with the master until one does')
      }
    }
    events.replaced(`Sentinel has made ${latest} the master`)
  }

  #open(server: Address): Promise<RedisSocket> {
    return openSocket(this.#sentinels.access, server, this.#signal).catch((error) => {
      throw blameSentinel(error)
    })
  }

  async #ask(server: Address, socket: RedisSocket): Promise<RedisServer> {
    const { masterName } = this.#sentinels
    this.#current = undefined
    try {
      if (socket.role === 'master' || socket.role === 'replica')
        throw new CraftbusError('REFUSED', "That port is Redis's own, and not a Sentinel's")
      const asking = socket.client.call('sentinel', 'get-master-addr-by-name', masterName)
      const answer = await within(ANSWER_MS, 'Asking Sentinel', asking)
      if (!Array.isArray(answer)) throw new CraftbusError('REFUSED', `Sentinel knows no master called ${masterName}`)
      this.#current = { server, socket }
      return { host: String(answer[0]), port: Number(answer[1]), referrer: server.host }
    } catch (error) {
      socket.client.disconnect()
      throw blameSentinel(classify(error))
    }
  }
}

function blameSentinel(error: unknown): unknown {
  if (!hasCode(error, 'REFUSED') || !error.message.startsWith('Redis refused')) return error
  const advice = "Its own account goes in the URL's query, as sentinelUsername and sentinelPassword"
  return new CraftbusError('REFUSED', `${error.message.replace('Redis', 'Sentinel')}. ${advice}`)
}
