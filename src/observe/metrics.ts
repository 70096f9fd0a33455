import { Counter, Gauge, Registry } from 'prom-client'
import { isDrop } from '../relay/envelope.ts'
import type { Monitor } from './monitor.ts'
import type { BackendStatus, Status } from './report.ts'

export interface Gauges extends Pick<Status, 'broker' | 'outbox'> {
  backends: Omit<BackendStatus, 'up' | 'condition' | 'links'>[]
  /** One for each `[services]` section. */
  services: { name: string; links: number }[]
}

/** Prometheus text, built at each scrape, so that routing pays only for plain counters. */
export function renderMetrics(monitor: Monitor, { backends, services, broker, outbox }: Gauges): Promise<string> {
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
    for (const [reason, { count }] of tally.missed) {
      if (count > 0) (isDrop(reason) ? dropped : skipped).inc({ ...labels, reason }, count)
    }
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
  if (outbox) {
    const { role, backlog, rejected, lastError } = outbox
    const gauge = (name: string, help: string, value: number): void => new Gauge(options(name, help, [])).set(value)
    gauge('outbox_up', 'Whether the outbox can be read', Number(role === 'reader' || role === 'standby'))
    gauge('outbox_reader', 'Whether this relay is the one that reads', Number(role === 'reader'))
    gauge('outbox_backlog', 'Rows that wait, as last counted', backlog)
    const failedAt = lastError ? Date.parse(lastError.time) / 1000 : 0
    gauge('outbox_last_error_timestamp_seconds', 'When reading last failed, or 0', failedAt)
    new Counter(options('outbox_rejected_total', 'Rows that could not be published', [])).inc(rejected)
  }
  return registry.metrics()
}
