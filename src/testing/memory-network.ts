import { CraftbusError, MAX_DELAY_MS, requireInRange } from '../base/errors.ts'
import { atEndOfTick, type Deferred, deferred, every } from '../base/timing.ts'
import type { Transport } from '../bus/transport.ts'
import { Backends } from '../edges/pipes/backends.ts'
import { Relay, TICK_MS } from '../relay/relay.ts'
import type { Medium } from './medium.ts'
import { BackendNode } from './memory-backend.ts'
import { ServiceNode } from './memory-service.ts'
import { seededRandom } from './random.ts'

/** Each applies to every delivery by itself, so one member may get a message that another misses. */
export interface Faults {
  /** The chance, from 0 to 1, that a delivery is lost. */
  loss?: number
  /** The chance that a delivery to a backend arrives twice. */
  duplication?: number
  /** Milliseconds. A range reorders messages. */
  delay?: number | readonly [min: number, max: number]
}

/** Sends and receives only while it has a player. What is on its way through a player who leaves is lost. */
export interface MemoryBackend extends Transport {
  readonly players: string[]
  join(player?: string): void
  leave(player?: string): void
}

/** A linked program. It starts connected, holds what it publishes while it is not, and gets a gap when it is back. */
export interface MemoryService extends Transport {
  disconnect(): void
  reconnect(): void
}

/** A network in memory, with the real relay's core, for testing handlers and caches. It works with fake timers. */
export class MemoryNetwork {
  readonly #relay = new Relay(console, { now: () => performance.now(), soon: (callback) => this.#after(0, callback) })
  readonly #medium: Medium = {
    relay: this.#relay,
    backends: new Backends(this.#relay, console),
    serve: (...bus) => this.#serve(...bus),
    showsLosses: (serverId) => this.#senders.get(serverId)?.losses !== 'unnoticed',
    runHandler: (handler) => this.#runHandler(handler),
    soon: (callback) => this.#after(0, callback),
    carry: (...delivery) => this.#carry(...delivery),
  }
  readonly #names = new Set<string>()
  readonly #services: ServiceNode[] = []
  /** By server id. */
  readonly #senders = new Map<string, { node: string; losses: 'noticed' | 'unnoticed' }>()
  #buses = 0
  #timer: NodeJS.Timeout | undefined
  readonly #random: () => number
  #faults = { loss: 0, duplication: 0, min: 0, max: 0 }
  #cutOff = new Set<string>()
  #inFlight = 0
  readonly #handlers = new Set<Promise<unknown>>()
  #failure: { error: unknown } | undefined
  #idle: Deferred<void> | undefined

  /** The same `seed` gives the same faults. */
  constructor({ seed = 1, ...faults }: Faults & { seed?: number } = {}) {
    this.#random = seededRandom(seed)
    this.setFaults(faults)
  }

  backend(name: string): MemoryBackend {
    this.#names.add(name)
    return new BackendNode(name, this.#medium)
  }

  service(name: string): MemoryService {
    const node = new ServiceNode(name, this.#medium)
    this.#names.add(name)
    this.#services.push(node)
    return node
  }

  /** Replaces the faults. */
  setFaults({ loss = 0, duplication = 0, delay = 0 }: Faults): void {
    const [min, max] = typeof delay === 'number' ? [delay, delay] : delay
    this.#faults = {
      loss: requireInRange('loss', loss, 0, 1),
      duplication: requireInRange('duplication', duplication, 0, 1),
      min: requireInRange('delay', min, 0, MAX_DELAY_MS),
      max: requireInRange('delay', max, min, MAX_DELAY_MS),
    }
  }

  /** These members reach only each other, and nobody is told: `publish` still returns true. */
  partition(...names: string[]): void {
    const unknown = names.find((name) => !this.#names.has(name))
    if (unknown !== undefined) throw new CraftbusError('INVALID_ARGUMENT', `The network has no member named ${unknown}`)
    this.#cutOff = new Set(names)
  }

  /** Ends the partition and every fault. */
  heal(): void {
    this.partition()
    this.setFaults({})
  }

  /**
   * Resolves once no message is on its way, counting those that handlers publish as they run. With `handlers` it also
   * waits for those that are async, and rejects with the first error that any has thrown since the last such call.
   */
  async settle({ handlers = false }: { handlers?: boolean } = {}): Promise<void> {
    await this.#arrivals()
    if (!handlers) return
    do {
      await Promise.all([this.#arrivals(), ...this.#handlers])
      await new Promise<void>(atEndOfTick)
    } while (this.#inFlight > 0 || this.#handlers.size > 0)
    const failure = this.#failure
    this.#failure = undefined
    if (failure) throw failure.error
  }

  async #arrivals(): Promise<void> {
    for (;;) {
      for (const service of this.#services) service.flush()
      if (this.#inFlight === 0) return
      this.#idle ??= deferred()
      await this.#idle.promise
    }
  }

  #runHandler(handler: () => unknown): unknown {
    const note = (error: unknown): void => {
      this.#failure ??= { error }
    }
    try {
      const result = handler()
      if (typeof (result as PromiseLike<unknown> | undefined)?.then !== 'function') return result
      const running = Promise.resolve(result)
      const ended: Promise<unknown> = running.catch(note).then(() => this.#handlers.delete(ended))
      this.#handlers.add(ended)
      return running
    } catch (error) {
      note(error)
      throw error
    }
  }

  /** The relay has a timer only while a bus is open. */
  #serve(...[{ channel, serverId }, node, losses]: Parameters<Medium['serve']>): () => void {
    const channels = [...this.#relay.channels.keys(), channel]
    this.#relay.configure(channels)
    this.#medium.backends.carry(channels)
    this.#senders.set(serverId, { node, losses })
    if (this.#buses++ === 0)
      this.#timer = every(TICK_MS, console, 'Looking after the streams', () => this.#relay.tick())
    return () => {
      if (--this.#buses === 0) clearInterval(this.#timer)
    }
  }

  #carry(...[sender, to, most, arrive]: Parameters<Medium['carry']>): boolean {
    const { loss, duplication, min, max } = this.#faults
    const from = this.#senders.get(sender)?.node ?? sender
    if (this.#cutOff.has(from) !== this.#cutOff.has(to) || this.#random() < loss) return false
    for (let copies = this.#random() < duplication ? most : 1; copies > 0; copies--)
      this.#after(max && min + this.#random() * (max - min), arrive)
    return true
  }

  #after(ms: number, callback: () => void): void {
    const land = (): void => {
      callback()
      if (--this.#inFlight > 0) return
      this.#idle?.resolve()
      this.#idle = undefined
    }
    this.#inFlight++
    if (ms === 0) void Promise.resolve().then(land)
    else setTimeout(land, ms)
  }
}
