import { formatAddress } from '../base/address.ts'
import { diagnose } from '../observe/doctor.ts'
import type { Facts } from '../observe/facts.ts'
import type { Gauges } from '../observe/metrics.ts'
import { RECENT_MS } from '../observe/monitor.ts'
import type { Status } from '../observe/report.ts'
import type { Backend } from '../proxy/backend.ts'
import { type Probe, probe } from '../proxy/probe.ts'
import { examineConfig, knowsProtocol } from './examine.ts'
import type { RelayParts } from './parts.ts'

/** However many status pages are open, a backend is pinged no more often than this. */
const PROBE_EVERY_MS = 5000

/** Reads a running relay's state, for the metrics, the status page and the doctor. */
export class Inspector {
  readonly #relay: RelayParts
  readonly #probes = new WeakMap<Backend, { at: number; result: Promise<Probe> }>()

  constructor(relay: RelayParts) {
    this.#relay = relay
  }

  gauges(): Gauges {
    const { links, bridge } = this.#relay
    return {
      backends: this.#backends(),
      services: links.services.all().map(({ config, members }) => ({
        name: config.name,
        links: [...members.values()].reduce((sum, member) => sum + member.links.length, 0),
      })),
      broker: bridge && { connected: bridge.connected },
      outbox: this.#outbox(),
    }
  }

  async status(): Promise<Status> {
    const facts = await this.facts(false)
    const { backends, broker } = this.gauges()
    const members = new Map(this.#members().map((member) => [member.name, member]))
    const down = new Set(facts.backends.filter((backend) => backend.down).map(({ name }) => name))
    const servers = new Set(backends.map(({ name }) => name))
    return {
      channels: facts.channels,
      backends: backends.map((backend) => ({
        ...backend,
        up: !down.has(backend.name),
        links: members.get(backend.name)?.links ?? 0,
      })),
      services: [...members.values()].filter(({ name }) => !servers.has(name)),
      broker,
      outbox: facts.outbox,
      rates: this.#relay.monitor.rates,
      findings: diagnose(facts),
    }
  }

  /** `thorough` probes afresh, and tries a login on each backend that has no player to prove it right. */
  async facts(thorough: boolean): Promise<Facts> {
    const { config, proxy, monitor, bridge } = this.#relay
    const backends = new Map(
      proxy.backends.map((backend) => [backend.name, { backend, listen: proxy.address(backend.name) }]),
    )
    const facts = await examineConfig(config, (name) => this.#probe(backends.get(name)?.backend, thorough))
    for (const entry of facts.backends) {
      const found = backends.get(entry.name)
      if (!found) continue
      const { pool, listening, onlineMode, unknownVersions } = found.backend
      const tally = monitor.of(found.backend)
      const unknown = [...new Set([...entry.unknownVersions, ...unknownVersions])]
      entry.listen = found.listen
      entry.onlineMode = onlineMode
      entry.unknownVersions = unknown.filter((protocol) => !knowsProtocol(config, protocol))
      entry.live = {
        players: pool.players,
        carriers: pool.available,
        listening: [...listening],
        origins: [...tally.origins],
        malformed: tally.recently('malformed'),
        overflow: tally.recently('overflow') || tally.recently('expired'),
      }
    }
    facts.relay = config.file.changed ? 'config-changed' : undefined
    facts.duplicateLinks = this.#relay.links.duplicates()
    facts.services = this.#members().map(({ name, links, fleet }) => ({
      name,
      linked: links > 0,
      malformed: monitor.of({ kind: 'service', name, group: fleet }).recently('malformed'),
      fleet,
    }))
    facts.broker = bridge && {
      down: !bridge.connected,
      malformed: monitor.of(bridge).recently('malformed'),
      conflicts: bridge.presence.conflicts(),
    }
    facts.outbox = this.#outbox()
    return facts
  }

  /** A server that a reload removed or moved is shown for as long as it has players. */
  #backends(): Gauges['backends'] {
    const { proxy } = this.#relay
    const shown = new Map<string, Gauges['backends'][number]>()
    const listening = new Set(proxy.backends)
    for (const backend of [...listening, ...proxy.retired]) {
      const { name, address, gateway, pool } = backend
      const listen = listening.has(backend) ? formatAddress(proxy.address(name)) : ''
      const entry = shown.get(name) ?? {
        name,
        listen,
        backend: formatAddress(address),
        gateway,
        players: 0,
        carriers: 0,
        queued: 0,
      }
      entry.players += pool.players
      entry.carriers += pool.available
      entry.queued += pool.queued
      shown.set(name, entry)
    }
    return [...shown.values()]
  }

  #outbox(): Status['outbox'] {
    if (!this.#relay.outbox) return undefined
    const { role, backlog, rejections, lastError } = this.#relay.outbox
    return { role, backlog, rejected: rejections.total, lastRejection: rejections.lastLineWithin(RECENT_MS), lastError }
  }

  #members(): Status['services'] {
    return this.#relay.links.services.all().flatMap(({ config, members }) => {
      const linked = [...members.values()].filter(({ links }) => links.length > 0)
      const fleet = config.names && config.name
      if (linked.length === 0) return { name: config.name, links: 0, fleet }
      return linked.map(({ name, links }) => ({ name, links: links.length, fleet }))
    })
  }

  async #probe(backend: Backend | undefined, thorough: boolean): Promise<Probe> {
    if (!backend || backend.pool.available > 0) return {}
    const last = this.#probes.get(backend)
    if (!thorough && last && performance.now() - last.at < PROBE_EVERY_MS) return last.result
    const result = probe(backend.address, thorough)
    this.#probes.set(backend, { at: performance.now(), result })
    backend.onlineMode = (await result).onlineMode ?? backend.onlineMode
    return result
  }
}
