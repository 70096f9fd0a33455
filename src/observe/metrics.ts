import { Counter, Gauge, Registry } from 'prom-client'
import { isDrop } from '../relay/envelope.ts'
import type { Monitor } from './monitor.ts'
import type { BackendStatus, Status } from './report.ts'

export interface Gauges extends Pick<Status, 'broker'> {
  backends: Omit<BackendStatus, 'up' | 'links'>[]
  /** One for each `[services]` section. */
  services: { name: string; links: number }[]
}

/** Prometheus text, built at each scrape, so that routing pays only for plain counters. */
export function renderMetrics(monitor: Monitor, { backends, services, broker }: Gauges): Promise<string> {
  const registry = new Registry()
  const options = (name: string, help: string, labelNames: string[]) => ({
    name: `craftbus_${name}`,
    help,
    labelNames,
    registers: [registry],
  })
  const endpoint = ['kind', 'name']
  const published = new Counter(options('messages_total', 'Messages routed, by sender', endpoint))
  const delivered = new Counter(options('deliveries_total', 'Messages written, by receiver', endpoint))
  const skipped = new Counter(
    options('skips_total', 'Messages not meant for a receiver at the time', [...endpoint, 'reason']),
  )
  const dropped = new Counter(options('drops_total', 'Messages lost or turned away', [...endpoint, 'reason']))
  for (const tally of monitor.tallies) {
    const labels = { kind: tally.kind, name: tally.name }
    published.inc(labels, tally.published)
    delivered.inc(labels, tally.delivered)
    for (const [reason, count] of tally.missed) (isDrop(reason) ? dropped : skipped).inc({ ...labels, reason }, count)
  }

  const perBackend = {
    players: 'Players connected',
    carriers: 'Players who could carry a message',
    queued: 'Messages waiting',
  }
  for (const [field, help] of Object.entries(perBackend)) {
    const gauge = new Gauge(options(field, help, ['name']))
    for (const backend of backends) gauge.set({ name: backend.name }, backend[field as keyof typeof perBackend])
  }
  const links = new Gauge(options('links', 'Open links of a service', ['name']))
  for (const service of services) links.set({ name: service.name }, service.links)
  if (broker) new Gauge(options('broker_up', 'Whether the broker is connected', [])).set(Number(broker.connected))
  return registry.metrics()
}
