import { isDrop } from '../relay/delivery.ts'
import type { EventLog } from '../relay/event-log.ts'
import type { Monitor } from './monitor.ts'
import type { BackendStatus, Status } from './report.ts'

export interface Gauges extends Pick<Status, 'broker' | 'outbox' | 'deaf'> {
  backends: Omit<BackendStatus, 'condition' | 'links' | 'channels'>[]
  /** One for each `[services]` section. */
  services: { name: string; links: number }[]
}

type Sample = [value: number, labels?: Record<string, string>]

/** A counter if its name ends in `_total`. Written here because a client library would add 5 MB to the install. */
function family(suffix: string, help: string, samples: Sample[]): string {
  const name = `craftbus_${suffix}`
  const lines = samples.map(([value, labels]) => {
    // No name has a control character, so these are all the escapes that the format needs.
    const pairs = Object.entries(labels ?? {}).map(([key, text]) => `${key}="${text.replace(/["\\]/g, '\\$&')}"`)
    return `${name}${labels ? `{${pairs.join(',')}}` : ''} ${value}\n`
  })
  return `# HELP ${name} ${help}\n# TYPE ${name} ${suffix.endsWith('_total') ? 'counter' : 'gauge'}\n${lines.join('')}`
}

/** Prometheus text, built at each scrape, so that routing pays only for plain counters. */
export function renderMetrics(
  { tallies, startedAt }: Monitor,
  events: EventLog,
  { backends, services, broker, outbox, deaf }: Gauges,
): string {
  const perEndpoint = (field: 'published' | 'delivered'): Sample[] =>
    tallies.map((tally) => [tally[field], { kind: tally.kind, name: tally.name }])
  const perReason = (drops: boolean): Sample[] =>
    tallies.flatMap(({ kind, name, missed }) =>
      [...missed]
        .filter(([reason, { count }]) => count > 0 && isDrop(reason) === drops)
        .map(([reason, { count }]): Sample => [count, { kind, name, reason }]),
    )
  const perBackend = (field: 'players' | 'carriers' | 'queued'): Sample[] =>
    backends.map((backend) => [backend[field], { name: backend.name }])
  const links = services.map(({ name, links }): Sample => [links, { name }])
  return [
    family('start_time_seconds', 'When the relay started', [[startedAt / 1000]]),
    family('messages_total', 'Messages routed, by sender', perEndpoint('published')),
    family('deliveries_total', 'Messages written, by receiver', perEndpoint('delivered')),
    family('skips_total', 'Messages not meant for a receiver at the time', perReason(false)),
    family('drops_total', 'Messages lost or turned away', perReason(true)),
    family('players', 'Players connected', perBackend('players')),
    family('carriers', 'Players who could carry a message', perBackend('carriers')),
    family('queued', 'Messages waiting', perBackend('queued')),
    family('links', 'Open links of a service', links),
    ...memberFamilies(events, deaf),
    ...(broker ? [family('broker_up', 'Whether the broker is connected', [[Number(broker.connected)]])] : []),
    ...(outbox ? outboxFamilies(outbox) : []),
  ].join('\n')
}

function memberFamilies(events: EventLog, deaf: Status['deaf']): string[] {
  const left = events.list('departure').map(({ section, how, count }): Sample => [count, { name: section, how }])
  const resumed = events.list('resume').map(({ section, count }): Sample => [count, { name: section }])
  const causes = events.list('gap').map(({ cause, count }): Sample => [count, { cause }])
  const troubles = events
    .list('lease-count')
    .map(({ section, what, count }): Sample => [count, { name: section, what }])
  const unhearing = deaf.map(({ channel, cause, members }): Sample => [members, { channel, cause }])
  return [
    family('departures_total', 'Linked members that left a channel', left),
    family('resumes_total', 'Links that carried on where they left off', resumed),
    family('gaps_total', 'Times that linked members were told to re-read', causes),
    family('lease_troubles_total', 'Leases taken by force or lost, and final saves that failed', troubles),
    family('deaf_members', 'Linked members for whom the relay cannot hear everything', unhearing),
  ]
}

function outboxFamilies({
  role,
  stalledMs,
  backlog,
  unannounced = [],
  rejected,
  lastError,
}: NonNullable<Status['outbox']>): string[] {
  const isUp = (role === 'reader' || role === 'standby') && stalledMs === undefined
  const failedAt = lastError ? Date.parse(lastError.time) / 1000 : 0
  return [
    family('outbox_up', 'Whether the outbox can be read', [[Number(isUp)]]),
    family('outbox_reader', 'Whether this relay is the one that reads', [[Number(role === 'reader')]]),
    family('outbox_backlog', 'Rows that wait, as last counted', backlog === null ? [] : [[backlog]]),
    family('outbox_unannounced_types', 'Types whose triggers are missing or broken', [[unannounced.length]]),
    family('outbox_last_error_timestamp_seconds', 'When reading last failed, or 0', [[failedAt]]),
    family('outbox_rejected_total', 'Rows that could not be published', [[rejected]]),
  ]
}
