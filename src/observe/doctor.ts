import { type Address, formatAddress, isLoopback, reachable, reaches } from '../base/address.ts'
import { clip, count } from '../base/text.ts'
import { OLDEST_PROTOCOL } from '../protocol/versions.ts'
import type { BackendFacts, Facts } from './facts.ts'
import { checkOutbox } from './outbox-checks.ts'
import type { Finding } from './report.ts'

/** A server lists every plugin's channels. These namespaces belong to the game, proxies and well-known plugins. */
const OTHER_PEOPLES = new Set(
  `minecraft bungeecord velocity legacy bukkit spigot paper purpur fabric forge fml neoforge c floodgate geyser viaversion
   vv luckperms worldedit worldguard voicechat plasmo skinsrestorer sr tab labymod3 lunar apollo wdl nuvotifier`.split(
    /\s+/,
  ),
)

/** Names each fault that the facts show, with its fix. */
export function diagnose(facts: Facts): Finding[] {
  const findings = [
    ...checkRelay(facts),
    ...facts.backends.flatMap((backend) => [...checkSetUp(backend), ...checkTraffic(backend, facts)]),
    ...checkServerIds(facts),
    ...checkVelocity(facts),
    ...checkOthers(facts),
    ...checkOutbox(facts),
  ]
  const ignored = ({ id }: Finding): boolean =>
    facts.ignore.some((entry) => (entry.endsWith('*') ? id.startsWith(entry.slice(0, -1)) : id === entry))
  return findings.filter((finding) => !ignored(finding))
}

function* checkRelay({ relay, velocity, backends, configWarnings = [] }: Facts): Generator<Finding> {
  yield* configWarnings
  if (relay === 'config-changed') {
    yield {
      id: 'config-changed',
      cause: 'The config file has changed since the relay loaded it. The other findings are about the old one.',
      fix: 'Send the relay SIGHUP, or type "reload" in its console. Its log says whether that worked.',
    }
  }
  const targets = typeof velocity === 'object' ? Object.values(velocity) : []
  if (relay === 'down' && targets.some((target) => arrives(target, backends))) {
    yield {
      id: 'relay-down',
      cause: 'Velocity points at the relay, but the relay does not answer, so nobody can join those servers.',
      fix: 'Run craftbus relay.',
    }
  }
}

/** Velocity may know this machine by a name or address that the relay cannot check. */
function arrives(target: Address, backends: BackendFacts[]): boolean {
  const direct = backends.some(({ backend }) => reaches(target, backend))
  return backends.some(
    ({ listen }) => reaches(target, listen) || (target.port === listen.port && !isLoopback(listen.host) && !direct),
  )
}

function* checkSetUp({
  name,
  listen,
  backend,
  down,
  onlineMode,
  unknownVersions,
  hasAllowList,
}: BackendFacts): Generator<Finding> {
  if (down) {
    yield {
      id: `backend-down/${name}`,
      cause: `The backend ${name} is down at ${formatAddress(backend)} (${down}).`,
      fix: `Start it, or correct servers.${name}.backend.`,
    }
  }
  if (onlineMode) {
    yield {
      id: `online-mode/${name}`,
      cause: `The backend ${name} is in online mode, so it encrypts and the relay ends every login.`,
      fix: 'Set online-mode=false in its server.properties and restart it. Velocity checks accounts.',
    }
  }
  for (const protocol of unknownVersions) {
    yield {
      id: `unknown-version/${name}/${protocol}`,
      cause: `${name} or one of its players uses an unknown game version, protocol ${protocol}. Such logins are refused.`,
      fix:
        protocol < OLDEST_PROTOCOL
          ? '1.8 is the oldest version that the relay can carry. Link this server instead.'
          : `Update craftbus, or give the packet ids under [protocols.${protocol}] and reload.`,
    }
  }
  if (!isLoopback(listen.host) && !hasAllowList) {
    yield {
      id: `open-listener/${name}`,
      cause: `The listener of ${name}, ${formatAddress(listen)}, is open to anyone who can reach it, with no allow-from.`,
      fix: `Put Velocity's address in servers.${name}.allow-from, or listen on 127.0.0.1.`,
    }
  }
}

function* checkTraffic({ name, down, live }: BackendFacts, { channels, services }: Facts): Generator<Finding> {
  if (!live) return
  if (live.malformed) yield malformed(name)
  if (live.overflow) {
    yield {
      id: `overflow/${name}`,
      cause: `The queue for ${name} had an overflow in the last ten minutes: messages came faster than its players could carry them.`,
      fix: 'Publish less (craftbus tap shows who is busy), or raise limits.messages-per-second if your packet limiter allows.',
    }
  }
  // A Node backend on the link needs no player, and announces no channels.
  if (down || services.some((service) => service.name === name && service.linked)) return
  if (live.carriers === 0) {
    const why =
      live.players === 0 ? 'nobody is online there' : `its ${count(live.players, 'player')} are joining or stalled`
    yield {
      id: `no-carrier/${name}`,
      cause: `The backend ${name} has no carrier: ${why}. It can neither send nor receive.`,
      fix: "This is harmless if it loads on join. If players are on it, restart Velocity with the relay's addresses.",
    }
    return
  }
  for (const channel of channels.filter((each) => !live.listening.includes(each))) {
    yield {
      id: `not-listening/${name}/${channel}`,
      cause: `The relay has the channel ${channel}, but ${name} does not listen on it.`,
      fix: `Check that the plugin on ${name} is enabled, calls register(), and spells the channel the same.`,
    }
  }
  for (const channel of live.listening) {
    const namespace = /^([^:]+):/.exec(channel)?.[1]
    if (channels.includes(channel) || !namespace || OTHER_PEOPLES.has(namespace)) continue
    yield {
      id: `not-relayed/${channel}/${name}`,
      cause: `${name} listens on the channel ${channel}, which the relay lacks. Its messages go to players, who can also forge them.`,
      fix: `If it is a bus channel, add it to channels and reload. If not, add "not-relayed/${channel}/*" to doctor.ignore.`,
    }
  }
}

function* checkServerIds({ backends, services, duplicateLinks = [] }: Facts): Generator<Finding> {
  const users = new Map<string, { id: string; names: string[] }>()
  for (const { name, gateway, live } of backends) {
    // A gateway also sees the messages of every other backend.
    for (const [channel, id] of gateway ? [] : (live?.origins ?? [])) {
      const linked = id !== name && services.some((service) => service.name === id && service.linked)
      const entry = users.get(`${channel} ${id}`) ?? { id, names: linked ? [`the service ${id}`] : [] }
      entry.names.push(name)
      users.set(`${channel} ${id}`, entry)
    }
  }
  const shared = new Map(
    [...users.values()].filter(({ names }) => names.length > 1).map(({ id, names }) => [clip(id, 64), names]),
  )
  for (const id of duplicateLinks) shared.set(id, ['One link', 'another'])
  for (const [id, names] of shared) {
    yield {
      id: `duplicate-id/${id}`,
      cause: `${names.join(' and ')} send under the same server id, "${id}", so each ignores the other's messages.`,
      fix: "Give each its own server id in its plugin's config.",
    }
  }
}

function* checkVelocity({ velocity, backends }: Facts): Generator<Finding> {
  if (typeof velocity === 'string') {
    yield { id: 'velocity-file', cause: velocity, fix: 'Correct that file, or the path in doctor.velocity.' }
    return
  }
  for (const [name, target] of Object.entries(velocity ?? {})) {
    if (arrives(target, backends)) continue
    const meant = backends.find((backend) => backend.name === name || reaches(target, backend.backend))
    if (!meant && backends.some(({ gateway }) => gateway)) continue
    const repair = meant
      ? `Point it at ${formatAddress(reachable(meant.listen))}`
      : `Add [servers.${name}] here and point Velocity at it`
    yield {
      id: `bypass/${name}`,
      cause: `Velocity's entry ${name} (${formatAddress(target)}) bypasses the relay, so that backend hears nothing from it.`,
      fix: `${repair}. If that is meant, add "bypass/${name}" to doctor.ignore.`,
    }
  }
}

function* checkOthers({ services, broker }: Facts): Generator<Finding> {
  const garbling = services.filter((service) => service.malformed).map(({ name, fleet }) => fleet ?? name)
  for (const name of new Set(garbling)) yield malformed(name)
  if (broker?.malformed) yield malformed('broker')
  if (broker?.down) {
    yield {
      id: 'broker-down',
      cause: 'The broker is down or refuses this relay, so messages stay on this relay.',
      fix: "Start the broker, or correct broker.url. The relay's log has the reason.",
    }
  }
  for (const name of broker?.conflicts ?? []) {
    yield {
      id: `duplicate-server/${name}`,
      cause: `Another relay on the broker also claims the server ${name}.`,
      fix: 'Give each backend exactly one relay, and a name of its own.',
    }
  }
}

function malformed(name: string): Finding {
  return {
    id: `malformed/${name}`,
    cause: `${name} sent malformed messages in the last ten minutes. Every receiver discards them.`,
    fix: 'Something there uses the channel for another format. craftbus tap shows the bytes, and craftbus decode explains them.',
  }
}
