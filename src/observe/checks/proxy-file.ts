import { type Address, formatAddress, isLoopback, reachable, reaches } from '../../base/address.ts'
import type { Finding } from '../../base/finding.ts'
import { matches } from '../../base/text.ts'
import { type BackendFacts, type Facts, isLinked, PROXY_NAMES } from '../facts.ts'

export function* checkProxyFile(facts: Facts): Generator<Finding> {
  const { proxyEntries: entries, unixEntries = [], proxy, relay, backends } = facts
  if (typeof entries === 'string') {
    yield { id: 'velocity-file', level: 'fault', cause: entries, fix: 'Correct that file, or its path under [doctor].' }
    return
  }
  const program = PROXY_NAMES[proxy?.ofFile ?? 'velocity']
  const isUsed = Object.values(entries ?? {}).some((target) => arrives(target, backends))
  if (relay === 'down' && isUsed) {
    yield {
      id: 'relay-down',
      level: 'fault',
      cause: `${program} points at the relay, but the relay does not answer, so nobody can join those servers.`,
      fix: 'Run craftbus relay.',
    }
  }
  if (isUsed && proxy?.ofFile === 'bungeecord' && proxy.configured !== 'bungeecord') {
    yield {
      id: 'wrong-proxy',
      level: 'note',
      cause: 'The relay is not set up for BungeeCord, so a player whose first lobby is down does not reach the next.',
      fix: 'Put proxy = "bungeecord" at the top of the config, and reload.',
    }
  }
  for (const [name, target] of Object.entries(entries ?? {})) {
    if (!arrives(target, backends)) yield* checkDirectEntry(facts, program, name, target)
  }
  for (const name of unixEntries) yield* checkDirectEntry(facts, program, name)
  if (entries && Object.keys(entries).length + unixEntries.length === 0) {
    yield {
      id: 'no-entries',
      level: 'note',
      cause: `${program}'s file lists no server, so none was checked for bypassing the relay.`,
      fix: 'That is right if a plugin registers them. Otherwise, check that it is the right file.',
    }
  }
}

/** An entry that does not point at the relay. A Unix socket has no `target`. */
function* checkDirectEntry(facts: Facts, program: string, name: string, target?: Address): Generator<Finding> {
  const { backends, services, linkNames = [], missing = [] } = facts
  const meant = backends.find((backend) => backend.name === name || (target && reaches(target, backend.backend)))
  if (isLinked(facts, meant?.name ?? name) || (!meant && backends.some(({ gateway }) => gateway))) return
  const id = `bypass/${name}`
  const entry = `${program}'s entry ${name} (${target ? formatAddress(target) : 'a Unix socket'})`
  if (meant || !linkNames.some((pattern) => matches(pattern, name))) {
    const repair = meant
      ? `Point it at ${formatAddress(reachable(meant.listen))}`
      : `Let it link under [services], or add [servers.${name}] here and point ${program} at it`
    const cause = `${entry} bypasses the relay, so that backend hears nothing from it.`
    yield { id, level: 'fault', cause, fix: `${repair}. If that is meant, add "${id}" to doctor.ignore.` }
    // Only a running relay lists its services, and knows who is linked.
  } else if (services.length > 0 && !missing.some((member) => member.name === name)) {
    const cause = `${entry} may link, but has no link now.`
    yield { id, level: 'note', cause, fix: "If that server is running, its plugin's log says why." }
  }
}

/** The proxy may know this machine by a name or address that the relay cannot check. */
function arrives(target: Address, backends: BackendFacts[]): boolean {
  const direct = backends.some(({ backend }) => reaches(target, backend))
  return backends.some(
    ({ listen }) => reaches(target, listen) || (target.port === listen.port && !isLoopback(listen.host) && !direct),
  )
}
