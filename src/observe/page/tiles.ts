// What to say of each server, service, edge and troubled lease, and which group it stands in.

import type { Finding } from '../../base/finding.ts'
import { count, duration } from '../../base/text.ts'
import { describeTrouble, localTime, PARTINGS } from '../event-text.ts'
import type { BackendStatus, Departure, LeaseReport, OutboxStatus, ServiceStatus, Status } from '../report.ts'

export interface Tile {
  name: string
  detail: string
  /** `gone` and `lost` have left, with a goodbye and without, and `past` is a lease's trouble. These are no problem now. */
  health: 'good' | 'idle' | 'gone' | 'lost' | 'past' | 'warn' | 'bad'
  group: string
  channels?: string[]
  /** How often its problem has happened. */
  times?: number | undefined
  /** For a tile that tells of an event. */
  msAgo?: number
}

/** Backends get a group of their own once this many are numbered alike. */
const MANY_ALIKE = 6
const CONDITIONS = { down: 'down', frozen: 'frozen: answers no ping', 'online-mode': 'online mode: refuses logins' }
const OUTBOX_HEALTH = { reader: 'good', standby: 'idle', connecting: 'warn', down: 'bad' } as const

const stemOf = (name: string): string => name.replace(/\d+$/, '*')

/** By name, the first finding that is about it. A note counts only where it names its members. */
function findingsByName(findings: Finding[]): Map<string, Finding> {
  // A table may have the name of a server.
  const namesOf = ({ id, level, members }: Finding): string[] =>
    members ?? (level === 'fault' && !id.startsWith('outbox-triggers/') ? id.split('/').slice(1) : [])
  return new Map(findings.toReversed().flatMap((finding) => namesOf(finding).map((name) => [name, finding] as const)))
}

/** A departure's tile says by itself that its member has died or hung. */
const LABELS: Record<string, string> = { 'member-died': '', 'member-hung': '', 'member-missing': 'missing' }

function withFinding(tile: Tile, finding: Finding | undefined): Tile {
  if (!finding || tile.health === 'bad') return tile
  const { id, level, times } = finding
  const [check = ''] = id.split('/')
  const label = `${LABELS[check] ?? check}${times && times > 1 ? `, ${times} times` : ''}`
  const detail = [tile.detail, label].filter(Boolean).join(' · ')
  return { ...tile, detail, times, health: level === 'fault' ? 'bad' : 'warn' }
}

function departureTile({ name, how, msAgo, named, back, resumed, deaths }: Departure): Tile {
  const health = named && !back ? 'warn' : how === 'goodbye' && !deaths ? 'gone' : 'lost'
  const what = resumed && how === 'closed' ? 'lost its link' : PARTINGS[how]
  const parts = [`${what} ${duration(msAgo)} ago${back ? ', linked now' : ''}`]
  if (deaths && deaths.count > 1) parts.push(`died ${deaths.count} times, last ${duration(deaths.msAgo)} ago`)
  else if (deaths && (deaths.how !== how || resumed))
    parts.push(`${PARTINGS[deaths.how]} ${duration(deaths.msAgo)} ago`)
  return { name, detail: parts.join(' · '), health, group: 'Recently left', msAgo }
}

function leaseTile(report: LeaseReport): Tile {
  const { key, lease, time, msAgo } = report
  const detail = `${lease}: ${describeTrouble(report)} · ${localTime(time)}`
  return { name: key, detail, health: 'past', group: 'Trouble with leases', msAgo }
}

function outboxState(outbox: OutboxStatus): Pick<Tile, 'detail' | 'health'> {
  const { role, stalledMs, backlog, unannounced = [], rejected, lastRejection } = outbox
  const faults = [
    ...(stalledMs === undefined ? [] : [`no answer for ${duration(stalledMs)}`]),
    ...(unannounced.length > 0 ? ['broken triggers'] : []),
    ...(lastRejection ? [`${count(rejected, 'row')} rejected`] : []),
  ]
  const detail = [role, `backlog ${backlog ?? 'unknown'}`, ...faults].join(' · ')
  return { detail, health: faults.length > 0 ? 'bad' : OUTBOX_HEALTH[role] }
}

function backendState({ condition, players, carriers, queued, links }: BackendStatus): Pick<Tile, 'detail' | 'health'> {
  if (condition === 'unchecked') return { detail: 'checking', health: 'idle' }
  if (condition === 'no-status') return { detail: 'hangs up on a ping', health: 'warn' }
  if (condition !== 'up') return { detail: CONDITIONS[condition], health: 'bad' }
  const notes = [`${links > 0 ? 'linked, ' : ''}${players === 0 ? 'empty' : count(players, 'player')}`]
  if (players > 0 && carriers + links === 0) notes.push('no carrier')
  if (queued > 0) notes.push(`${queued} queued`)
  return { detail: notes.join(' · '), health: notes.length > 1 ? 'warn' : players + links === 0 ? 'idle' : 'good' }
}

function serviceState({ links, lastUse, fleet }: ServiceStatus): Pick<Tile, 'detail' | 'health'> {
  if (links > 0) return { detail: links > 1 ? `${links} links` : 'linked', health: 'good' }
  if (!lastUse) return { detail: fleet ? 'no member now' : 'not seen yet', health: 'idle' }
  const ago = `${duration(lastUse.msAgo)} ago`
  return lastUse.by === 'http'
    ? { detail: `HTTP, ${ago}`, health: 'good' }
    : { detail: `link ended ${ago}`, health: 'warn' }
}

export function tilesOf(status: Status): Tile[] {
  const { backends, services, broker, outbox, departures, leaseReports, deaf, findings } = status
  const stems = new Map<string, number>()
  for (const { name } of backends) stems.set(stemOf(name), (stems.get(stemOf(name)) ?? 0) + 1)
  const members: Tile[] = [
    ...backends.map((backend) => {
      const stem = stemOf(backend.name)
      const group = `In the players' path${(stems.get(stem) ?? 0) < MANY_ALIKE ? '' : `: ${stem}`}`
      return { name: backend.name, ...backendState(backend), channels: backend.channels, group }
    }),
    ...services.map((service) => ({
      name: service.name,
      ...serviceState(service),
      channels: service.channels,
      group: service.fleet ? `Fleet: ${service.fleet}` : 'Services',
    })),
  ]
  if (broker) {
    const state = broker.connected
      ? ({ detail: 'connected', health: 'good' } as const)
      : ({ detail: 'down', health: 'bad' } as const)
    members.push({ name: 'broker', ...state, group: 'Services' })
  }
  // A service that has left, and has not posted since, is shown by how it left.
  const absent = new Set(departures.filter(({ back }) => !back).map(({ name }) => name))
  for (const { name, links, lastUse } of services) if (links > 0 || lastUse?.by === 'http') absent.delete(name)
  const about = findingsByName(findings)
  const tiles = [
    ...members
      .filter(({ name, group }) => group !== 'Services' || !absent.has(name))
      .map((tile) => withFinding(tile, about.get(tile.name))),
    ...departures
      .map(departureTile)
      .map((tile) => (absent.has(tile.name) ? withFinding(tile, about.get(tile.name)) : tile)),
  ]
  // A fleet's member that is missing or cannot get in is in no list but the doctor's.
  const known = new Set(tiles.map(({ name }) => name))
  for (const [name, finding] of about) {
    if (finding.members && !known.has(name))
      tiles.push(withFinding({ name, detail: '', health: 'idle', group: 'Services' }, finding))
  }
  if (outbox) {
    const fault = findings.find(({ id, level }) => level === 'fault' && id.startsWith('outbox-'))
    tiles.push(withFinding({ name: 'outbox', ...outboxState(outbox), group: 'Services' }, fault))
  }
  for (const { channel, cause, members } of deaf.filter(({ members }) => members > 0))
    tiles.push({
      name: channel,
      detail: `${count(members, 'deaf member')}: ${cause}`,
      health: 'warn',
      group: 'Services',
    })
  return [...tiles, ...leaseReports.map(leaseTile)]
}
