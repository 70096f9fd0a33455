// What to say of each server, service and edge, and which group it stands in.
import { count, duration } from '../../base/text.ts'
import type { BackendStatus, Finding, ServiceStatus, Status } from '../report.ts'

export interface Tile {
  name: string
  detail: string
  health: 'good' | 'idle' | 'warn' | 'bad'
  group: string
}

/** Backends get a group of their own once this many are numbered alike. */
const MANY_ALIKE = 6
const CONDITIONS = { down: 'down', frozen: 'frozen: answers no ping', 'online-mode': 'online mode: refuses logins' }
const OUTBOX_HEALTH = { reader: 'good', standby: 'idle', connecting: 'warn', down: 'bad' } as const

const stemOf = (name: string): string => name.replace(/\d+$/, '*')

/** By name, the check of the first fault that is about it. */
function faultsByName(findings: Finding[]): Map<string, string> {
  const faults = findings.filter(({ level }) => level === 'fault').map(({ id }) => id.split('/'))
  return new Map(faults.reverse().flatMap(([check = '', ...names]) => names.map((name) => [name, check] as const)))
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

export function tilesOf({ backends, services, broker, outbox, findings }: Status): Tile[] {
  const stems = new Map<string, number>()
  for (const { name } of backends) stems.set(stemOf(name), (stems.get(stemOf(name)) ?? 0) + 1)
  const members: Tile[] = [
    ...backends.map(({ name, ...backend }) => ({
      name,
      ...backendState({ name, ...backend }),
      group:
        (stems.get(stemOf(name)) ?? 0) < MANY_ALIKE ? "In the players' path" : `In the players' path: ${stemOf(name)}`,
    })),
    ...services.map((service) => ({
      name: service.name,
      ...serviceState(service),
      group: service.fleet ? `Fleet: ${service.fleet}` : 'Services',
    })),
  ]
  const faults = faultsByName(findings)
  const tiles = members.map((tile): Tile => {
    const fault = faults.get(tile.name)
    return fault && tile.health !== 'bad' ? { ...tile, detail: `${fault}: see the doctor`, health: 'bad' } : tile
  })
  // A fleet's member that cannot get in is in no list but the doctor's.
  const known = new Set(tiles.map(({ name }) => name))
  for (const [name, fault] of faults) {
    if (fault.startsWith('link-') && !known.has(name))
      tiles.push({ name, detail: `${fault}: see the doctor`, health: 'bad', group: 'Services' })
  }
  if (broker) {
    const { connected } = broker
    tiles.push({
      name: 'broker',
      detail: connected ? 'connected' : 'down',
      health: connected ? 'good' : 'bad',
      group: 'Services',
    })
  }
  if (outbox) {
    const { role, backlog } = outbox
    tiles.push({
      name: 'outbox',
      detail: `${role} · backlog ${backlog}`,
      health: OUTBOX_HEALTH[role],
      group: 'Services',
    })
  }
  return tiles
}
