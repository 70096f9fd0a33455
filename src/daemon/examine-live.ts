import { RECENT_MS } from '../base/timing.ts'
import type { Backend } from '../edges/proxy/backend.ts'
import type { Probe } from '../edges/proxy/probe.ts'
import { OUTBOX_ORIGIN, RELAY_ORIGIN } from '../message/reserved.ts'
import type { BackendFacts, Facts } from '../observe/facts.ts'
import { leaseReports } from '../observe/lease-troubles.ts'
import { linkFacts } from '../observe/link-facts.ts'
import type { Monitor } from '../observe/monitor.ts'
import type { OutboxStatus, ServiceStatus } from '../observe/report.ts'
import { isPresent, SETTLE_MS } from '../relay/session.ts'
import { examineConfig, knowsProtocol } from './examine.ts'
import type { RelayParts } from './parts.ts'

/** What Paper, Spigot, BungeeGuard, Minestom and our own guards say of a wrong forwarding mode or secret. */
const ABOUT_FORWARDING =
  /forwarding|connect (with|through) velocity|spigot\.yml|invalid proxy response|unable to (verify|authenticate)/i

/** The facts of a running relay. */
export async function examineLive(relay: RelayParts, probe: (backend: Backend) => Promise<Probe>): Promise<Facts> {
  const { config, proxy, monitor, bridge, links } = relay
  const backends = new Map(
    proxy.backends.map((backend) => [backend.name, { backend, listen: proxy.address(backend.name) }]),
  )
  const facts = await examineConfig(config, async (name) => {
    const found = backends.get(name)
    return found ? probe(found.backend) : {}
  })
  for (const entry of facts.backends) {
    const found = backends.get(entry.name)
    if (!found) continue
    const unknown = new Set([...entry.unknownVersions, ...found.backend.unknownVersions])
    entry.listen = found.listen
    entry.reached ??= found.backend.reached
    entry.onlineMode = found.backend.onlineMode
    entry.unknownVersions = [...unknown].filter((protocol) => !knowsProtocol(config, protocol))
    entry.live = trafficOf(found.backend, monitor)
  }
  const present = presentOn(relay)
  const isHere = (name: string): boolean => present.has(name)
  return {
    ...facts,
    relay: config.file.changed ? 'config-changed' : undefined,
    changedFiles: config.changedFiles(),
    outOfFiles: performance.now() - proxy.context.outOfFilesAt < RECENT_MS,
    unlistedChannels: relay.core.unlisted.map(({ name, sessions }) => ({
      channel: name,
      servers: [...sessions.names()].filter((server) => server !== OUTBOX_ORIGIN && server !== RELAY_ORIGIN),
    })),
    duplicateLinks: links.duplicates(),
    ...linkFacts(relay.core.events, isHere),
    missing: missingOf(relay, isHere),
    departures: relay.history.departures(isHere),
    leaseReports: leaseReports(relay.core.events),
    services: membersOf(relay, present).map(({ name, links }) => ({ name, linked: links > 0 })),
    broker: bridge && {
      down: !bridge.connected,
      malformed: monitor.of(bridge).recently('malformed'),
      conflicts: bridge.claims.conflicts(),
    },
    outbox: outboxOf(relay),
    outboxFindings: relay.outbox?.problems,
  }
}

function trafficOf(backend: Backend, monitor: Monitor): NonNullable<BackendFacts['live']> {
  const { pool, listening, announces, refusals, abandonedLogins } = backend
  const tally = monitor.of(backend)
  const aboutForwarding = ABOUT_FORWARDING.test(refusals?.reason ?? '')
  // A wrong secret does not pass by itself. Anything else counts while it is fresh, and nobody is playing there.
  const counts = refusals && (aboutForwarding || (pool.available === 0 && performance.now() - refusals.at < RECENT_MS))
  return {
    players: pool.players,
    carriers: pool.available,
    listening: [...listening],
    announces,
    origins: [...tally.origins],
    malformed: tally.recently('malformed'),
    overflow: tally.recently('overflow') || tally.recently('expired'),
    forged: tally.missed.get('from-client')?.count ?? 0,
    forgers: tally.forgers,
    abandonedLogins,
    refusals: counts ? { count: refusals.count, reason: refusals.reason, aboutForwarding } : undefined,
  }
}

/** By name, the channels that it is on. A member that has moved to another relay is here too. */
export function presentOn({ core }: RelayParts): Map<string, string[]> {
  const present = new Map<string, string[]>()
  for (const { name: channel, sessions } of core.channels.values())
    for (const name of sessions.names())
      if (sessions.named(name).some(isPresent)) present.set(name, [...(present.get(name) ?? []), channel])
  return present
}

/** Those that have left or been refused have findings of their own. */
function missingOf(relay: RelayParts, isHere: (name: string) => boolean): NonNullable<Facts['missing']> {
  const { links, core, config, bridge, monitor } = relay
  const refused = new Set(
    core.events
      .list('link-refused')
      .flatMap(({ name, kind, resolved }) => (kind === 'refused' && !resolved ? name : [])),
  )
  const isKnown = (name: string): boolean =>
    isHere(name) ||
    refused.has(name) ||
    Object.hasOwn(config.settings.servers, name) ||
    !!core.events.find('left', name)
  // Members may still be redialling a relay that has just started, and an untracked one may be at another relay.
  const wouldBeSeen = Date.now() - monitor.startedAt > SETTLE_MS && !bridge
  return links.services.all().flatMap(({ config: section, members }) =>
    (section.publishOnly ? [] : links.services.namesOf(section))
      .filter((name) => !isKnown(name) && !members.get(name)?.links && !members.get(name)?.lastUse)
      // A section with no list of names may be a store or a job, which calls only now and then.
      .map((name) => ({ name, isExpected: wouldBeSeen && section.names !== undefined })),
  )
}

export function outboxOf({ outbox }: RelayParts): OutboxStatus | undefined {
  if (!outbox) return undefined
  const { role, backlog = null, rejections, lastError, stalledMs, audit } = outbox
  const lastRejection = rejections.lastLineWithin(RECENT_MS)
  return {
    role,
    stalledMs,
    backlog,
    unannounced: audit.unannounced,
    rejected: rejections.total,
    lastRejection,
    lastError,
  }
}

/** Each name that is linked or has lately used HTTP. A section with none stands for itself. `channels` is from `presentOn`. */
export function membersOf({ links }: RelayParts, channels: Map<string, string[]>): ServiceStatus[] {
  const now = performance.now()
  return links.services.all().flatMap(({ config, members }): ServiceStatus[] => {
    const fleet = config.names && config.name
    const all = [...members.values()].map(({ name, links, lastUse }) => ({
      name,
      links,
      channels: channels.get(name) ?? [],
      fleet,
      lastUse: lastUse && { by: lastUse.by, msAgo: Math.round(now - lastUse.at) },
    }))
    const present = all.filter(
      ({ links, lastUse }) => !fleet || links > 0 || (lastUse?.by === 'http' && lastUse.msAgo < RECENT_MS),
    )
    return present.length > 0 ? present : [{ name: config.name, links: 0, channels: [], fleet }]
  })
}
