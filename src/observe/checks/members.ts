// Whoever is on the bus, by link or through players.

import type { Finding } from '../../base/finding.ts'
import { clip, count, duration } from '../../base/text.ts'
import { RECENT_MS } from '../../base/timing.ts'
import { TWIN_FIX } from '../../protocol/tracking/tracker.ts'
import { type Facts, isLinked } from '../facts.ts'
import { isCrashLooping } from './departures.ts'

export function* checkMembers(facts: Facts): Generator<Finding> {
  yield* checkRefusals(facts)
  yield* checkSteadiness(facts)
  yield* checkPosts(facts)
  yield* checkMessages(facts)
  yield* checkServerIds(facts)
}

function* checkRefusals({ refusedLinks = [] }: Facts): Generator<Finding> {
  for (const { name, address, reason, times, kind, msAgo, resolved, isHere } of refusedLinks) {
    const who = `${name ? `${name} at ` : 'A caller at '}${address}`
    const isOver = resolved || (isHere && msAgo >= RECENT_MS)
    // The relay cannot tell a bus that was put right from another plugin's bus on the same server.
    const since = isOver ? ' A bus with that name has linked, but it may be that of another plugin.' : ''
    // Anyone who can reach the port can call with no token.
    const isFault = kind === 'refused' && !isOver
    yield {
      id: `link-refused/${name ?? address}`,
      level: isFault ? 'fault' : 'note',
      members: isFault ? [name ?? address] : [],
      cause: `${who} failed to link ${count(times, 'time')}, last ${duration(msAgo)} ago. ${reason}.${since}`,
      fix:
        kind === 'unsubscribed'
          ? 'A bus dials again by itself. If this repeats, check the network and any proxy between it and the relay.'
          : "Correct its token, server id or channel, or the relay's [services] and reload.",
    }
  }
}

function* checkSteadiness({ unsteadyLinks = [], departures = [] }: Facts): Generator<Finding> {
  const looping = new Set(departures.filter(isCrashLooping).map(({ name }) => name))
  for (const { name, times, kind, lastFault } of unsteadyLinks) {
    if (looping.has(name)) continue
    const what = kind === 'reconnecting' ? 'lost its link and reconnected' : 'started and ended a link'
    const why = lastFault ? ` The relay last cut it off because ${lastFault}.` : ''
    yield {
      id: `link-unsteady/${name}`,
      level: kind === 'reconnecting' ? 'fault' : 'note',
      members: [name],
      times,
      cause: `${name} has ${what} ${times} times in the last ten minutes.${why}`,
      fix:
        kind === 'reconnecting'
          ? 'Its messages wait each time, and requests to it can fail. Check its log, its pauses, and any proxy between it and the relay.'
          : 'That is right for a short job. Otherwise see why its process keeps restarting.',
    }
  }
}

function* checkPosts({ refusedPosts = [] }: Facts): Generator<Finding> {
  for (const { kind, name, status, error, times, msAgo, resolved, recurs } of refusedPosts) {
    // Anyone who can reach the port can call with no token, and the admin has seen the answer.
    const isMember = kind !== 'no-token' && kind !== 'admin'
    // An accepted post proves nothing if refusals have followed one before, or if it only came from the same address.
    const isFault = isMember && (!resolved || recurs || kind === 'stranger')
    const who = kind === 'stranger' || kind === 'no-token' ? `A caller at ${name}` : name
    const why = kind === 'retired' ? 'It uses a token that a reload has removed' : error.replace(/\.$/, '')
    yield {
      id: `post-refused/${name}/${status}`,
      level: isFault ? 'fault' : 'note',
      members: isFault ? [name] : [],
      times,
      cause: `${who} had ${count(times, 'post')} refused with ${status}, last ${duration(msAgo)} ago. ${why}.${resolved ? ' A later post was accepted.' : ''}`,
      fix: `Those messages were not published. ${status === 401 ? 'Give it its current token.' : 'Correct the sender.'}`,
    }
  }
}

function* checkMessages({ backends, refusedMessages = [], broker }: Facts): Generator<Finding> {
  const refused = (wanted: string): [string, string[]][] =>
    refusedMessages.filter(({ reason }) => reason === wanted).map(({ section, members }) => [section, members])
  const garbling = new Map(refused('malformed'))
  for (const { name, live } of backends) if (live?.malformed && !garbling.has(name)) garbling.set(name, [name])
  if (broker?.malformed) garbling.set('broker', ['broker'])
  for (const [name, members] of garbling) {
    yield {
      id: `malformed/${name}`,
      level: 'fault',
      members,
      cause: `${clip(members.join(', '), 300)} sent malformed messages in the last ten minutes. Every receiver discards them.`,
      fix: 'Something there uses the channel for another format. craftbus tap shows the bytes, and craftbus decode explains them.',
    }
  }
  for (const [name, members] of refused('not-allowed')) {
    yield {
      id: `not-allowed/${name}`,
      level: 'fault',
      members,
      cause: `In the last ten minutes, ${clip(members.join(', '), 300)} used a channel, type or origin that its token does not allow.`,
      fix: `craftbus tap shows such messages. Correct the sender, or services.${name}.`,
    }
  }
  for (const [name, members] of refused('over-quota')) {
    yield {
      id: `over-quota/${name}`,
      level: 'fault',
      members,
      cause: `In the last ten minutes, ${clip(members.join(', '), 300)} had more requests or saves open than the relay keeps.`,
      fix: 'Look there for requests that are never answered, or saves that never end.',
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
      fix: `${TWIN_FIX}.`,
    }
  }
}
