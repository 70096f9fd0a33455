import { type Address, formatAddress, isLoopback, reachable, reaches } from '../../base/address.ts'
import { type BackendFacts, type Facts, isLinked, PROXY_NAMES } from '../facts.ts'
import type { Finding } from '../report.ts'

export function* checkProxyFile(facts: Facts): Generator<Finding> {
  const { velocity: entries, proxy, relay, backends } = facts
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
    if (arrives(target, backends)) continue
    const meant = backends.find((backend) => backend.name === name || reaches(target, backend.backend))
    if (!meant && backends.some(({ gateway }) => gateway)) continue
    // It has moved to the link.
    if (isLinked(facts, meant?.name ?? name)) continue
    const repair = meant
      ? `Point it at ${formatAddress(reachable(meant.listen))}`
      : `Add [servers.${name}] here and point ${program} at it`
    yield {
      id: `bypass/${name}`,
      level: 'fault',
      cause: `${program}'s entry ${name} (${formatAddress(target)}) bypasses the relay, so that backend hears nothing from it.`,
      fix: `${repair}. If that is meant, add "bypass/${name}" to doctor.ignore.`,
    }
  }
}

/** The proxy may know this machine by a name or address that the relay cannot check. */
function arrives(target: Address, backends: BackendFacts[]): boolean {
  const direct = backends.some(({ backend }) => reaches(target, backend))
  return backends.some(
    ({ listen }) => reaches(target, listen) || (target.port === listen.port && !isLoopback(listen.host) && !direct),
  )
}
