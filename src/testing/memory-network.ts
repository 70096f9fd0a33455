import { CraftbusError, MAX_DELAY_MS, requireInRange } from '../base/errors.ts'
import { atEndOfTick, type Deferred, deferred } from '../base/timing.ts'
import type { Transport } from '../bus/transport.ts'
import type { Envelope } from '../relay/envelope.ts'
import { Router } from '../relay/router.ts'
import { MemoryNode } from './memory-node.ts'
import { seededRandom } from './random.ts'

/** Each applies to every delivery by itself, so one member may get a message that another misses. */
export interface Faults {
  /** The chance, from 0 to 1, that a delivery is lost. */
  loss?: number
  /** The chance that it arrives twice. */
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

/** Starts connected. */
export interface MemoryService extends Transport {
  disconnect(): void
  reconnect(): void
}

/** A network in memory, with the real relay's routing, for testing handlers and caches. It works with fake timers. */
export class MemoryNetwork {
  readonly #router = new Router(console)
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
    return this.#add(name, 'backend')
  }

  service(name: string): MemoryService {
    const node = this.#add(name, 'service')
    node.reconnect()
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
    const unknown = names.find((name) => ![...this.#router.receivers].some((node) => node.name === name))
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
    while (this.#inFlight > 0) {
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

  #add(name: string, kind: MemoryNode['kind']): MemoryNode {
    const router = this.#router
    const node = new MemoryNode(name, kind, {
      serve: (channel) => router.channels.add(channel),
      route: (envelope) => router.route(envelope),
      runHandler: (handler) => this.#runHandler(handler),
      carry: (envelope, to, arrive) => this.#carry(envelope, to, arrive),
    })
    router.receivers.add(node)
    return node
  }

  #carry({ sender }: Envelope, to: MemoryNode, arrive: () => void): void {
    const { loss, duplication, min, max } = this.#faults
    if (this.#cutOff.has(sender) !== this.#cutOff.has(to.name) || this.#random() < loss) return
    const land = (): void => {
      arrive()
      if (--this.#inFlight > 0) return
      this.#idle?.resolve()
      this.#idle = undefined
    }
    for (let copies = this.#random() < duplication ? 2 : 1; copies > 0; copies--) {
      this.#inFlight++
      if (max === 0) void Promise.resolve().then(land)
      else setTimeout(land, min + this.#random() * (max - min))
    }
  }
}
