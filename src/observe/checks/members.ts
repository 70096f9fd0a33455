// Whoever is on the bus, by link or through players.
import { clip, count } from '../../base/text.ts'
import { type Facts, isLinked } from '../facts.ts'
import type { Finding } from '../report.ts'

export function* checkMembers(facts: Facts): Generator<Finding> {
  yield* checkLinks(facts)
  yield* checkMessages(facts)
  yield* checkServerIds(facts)
}

function* checkLinks({ refusedLinks = [], unsteadyLinks = [] }: Facts): Generator<Finding> {
  for (const { name, address, reason, times, kind } of refusedLinks) {
    const who = `${name ? `${name} at ` : 'A caller at '}${address}`
    yield {
      id: `link-refused/${name ?? address}`,
      // Anyone who can reach the port can call with no token.
      level: kind === 'refused' ? 'fault' : 'note',
      cause: `${who} failed to link ${count(times, 'time')}, last within ten minutes. ${reason}.`,
      fix: "Correct its token, server id or channel, or the relay's [services] and reload. This clears when it links.",
    }
  }
  for (const { name, times, kind, lastFault } of unsteadyLinks) {
    const what = kind === 'reconnecting' ? 'lost its link and reconnected' : 'started and ended a link'
    const why = lastFault ? ` The relay last cut it off because ${lastFault}.` : ''
    yield {
      id: `link-unsteady/${name}`,
      level: kind === 'reconnecting' ? 'fault' : 'note',
      cause: `${name} has ${what} ${times} times in the last ten minutes.${why}`,
      fix:
        kind === 'reconnecting'
          ? 'Each time is a gap, and its caches re-read. Check its log, its pauses, and any proxy between it and the relay.'
          : 'That is right for a short job. Otherwise see why its process keeps restarting.',
    }
  }
}

function* checkMessages({ backends, services, broker }: Facts): Generator<Finding> {
  const sectionsWith = (fault: 'malformed' | 'notAllowed'): Set<string> =>
    new Set(services.filter((service) => service[fault]).map(({ name, fleet }) => fleet ?? name))
  const garbling = sectionsWith('malformed')
  for (const { name, live } of backends) if (live?.malformed) garbling.add(name)
  if (broker?.malformed) garbling.add('broker')
  for (const name of garbling) {
    yield {
      id: `malformed/${name}`,
      level: 'fault',
      cause: `${name} sent malformed messages in the last ten minutes. Every receiver discards them.`,
      fix: 'Something there uses the channel for another format. craftbus tap shows the bytes, and craftbus decode explains them.',
    }
  }
  for (const name of sectionsWith('notAllowed')) {
    yield {
      id: `not-allowed/${name}`,
      level: 'fault',
      cause: `In the last ten minutes, ${name} published with a channel, type or origin that its token does not allow.`,
      fix: `craftbus tap shows such messages. Correct the sender, or services.${name}.`,
    }
  }
}

function* checkServerIds(facts: Facts): Generator<Finding> {
  const users = new Map<string, { id: string; names: string[] }>()
  for (const { name, gateway, live } of facts.backends) {
    // A gateway also sees the messages of every other backend.
    for (const [channel, id] of gateway ? [] : (live?.origins ?? [])) {
      const linked = id !== name && isLinked(facts, id)
      const entry = users.get(`${channel} ${id}`) ?? { id, names: linked ? [`the service ${id}`] : [] }
      entry.names.push(name)
      users.set(`${channel} ${id}`, entry)
    }
  }
  const shared = new Map(
    [...users.values()].filter(({ names }) => names.length > 1).map(({ id, names }) => [clip(id, 64), names]),
  )
  for (const id of facts.duplicateLinks ?? []) shared.set(id, ['One link', 'another'])
  for (const [id, names] of shared) {
    yield {
      id: `duplicate-id/${id}`,
      level: 'fault',
      cause: `${names.join(' and ')} send under the same server id, "${id}", so each ignores the other's messages.`,
      fix: "Give each its own server id in its plugin's config.",
    }
  }
}
