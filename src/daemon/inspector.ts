import { formatAddress } from '../base/address.ts'
import type { Backend } from '../edges/proxy/backend.ts'
import type { Probe } from '../edges/proxy/probe.ts'
import { deafOn } from '../observe/deaf.ts'
import { diagnose } from '../observe/doctor.ts'
import type { Facts } from '../observe/facts.ts'
import type { Gauges } from '../observe/metrics.ts'
import type { BackendStatus, Status } from '../observe/report.ts'
import { examineLive, membersOf, outboxOf, presentOn } from './examine-live.ts'
import type { RelayParts } from './parts.ts'
import { Prober } from './prober.ts'

/** Reads a running relay's state, for the metrics, the status page and the doctor. */
export class Inspector {
  readonly #relay: RelayParts
  readonly #prober = new Prober()

  constructor(relay: RelayParts) {
    this.#relay = relay
  }

  gauges(): Gauges {
    const { links, bridge, core } = this.#relay
    return {
      backends: this.#backends(),
      services: links.services.all().map(({ config, members }) => ({
        name: config.name,
        links: [...members.values()].reduce((sum, member) => sum + member.links, 0),
      })),
      broker: bridge && { connected: bridge.connected },
      outbox: outboxOf(this.#relay),
      deaf: [...core.channels.values()].flatMap(deafOn),
    }
  }

  /** For the doctor, which does not go by the last minute's check of the triggers. */
  async facts(): Promise<Facts> {
    const { outbox } = this.#relay
    // A database that gives no answer would hold up the finding that says so.
    if (outbox?.stalledMs === undefined) await outbox?.audit.check()
    return examineLive(this.#relay, (backend) => this.#prober.examine(backend))
  }

  async status(): Promise<Status> {
    const conditions = new Map<string, BackendStatus['condition']>()
    const facts = await examineLive(this.#relay, async (backend) => {
      const result = await this.#prober.glance(backend)
      conditions.set(backend.name, conditionOf(backend, result))
      return result ?? {}
    })
    const { backends, broker, outbox, deaf } = this.gauges()
    const members = new Map(membersOf(this.#relay, presentOn(this.#relay)).map((member) => [member.name, member]))
    const servers = new Set(backends.map(({ name }) => name))
    const listening = new Map(facts.backends.map(({ name, live }) => [name, live?.listening ?? []]))
    const channelsOf = (name: string): string[] => [
      ...new Set([
        ...facts.channels.filter((channel) => listening.get(name)?.includes(channel)),
        ...(members.get(name)?.channels ?? []),
      ]),
    ]
    const { core, monitor, history, links } = this.#relay
    return {
      started: { time: new Date(monitor.startedAt).toISOString(), msAgo: Date.now() - monitor.startedAt },
      stopping: !links.accepting,
      channels: [...core.channels.keys()],
      backends: backends.map((backend) => ({
        ...backend,
        condition: conditions.get(backend.name) ?? 'up',
        links: members.get(backend.name)?.links ?? 0,
        channels: channelsOf(backend.name),
      })),
      services: [...members.values()].filter(({ name }) => !servers.has(name)),
      broker,
      outbox,
      departures: facts.departures ?? [],
      leaseReports: facts.leaseReports ?? [],
      resumes: history.resumes,
      gaps: history.gaps,
      deaf,
      rates: monitor.rates,
      drops: monitor.drops(),
      findings: diagnose(facts),
    }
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
}

function conditionOf({ onlineMode }: Backend, probe: Probe | undefined): BackendStatus['condition'] {
  if (probe?.down) return 'down'
  if (probe?.frozen) return 'frozen'
  if (onlineMode) return 'online-mode'
  if (probe?.noStatus) return 'no-status'
  return probe ? 'up' : 'unchecked'
}
