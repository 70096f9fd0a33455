import { formatAddress, isLoopback } from '../../base/address.ts'
import type { Finding } from '../../base/finding.ts'
import { count } from '../../base/text.ts'
import { OLDEST_PROTOCOL } from '../../protocol/versions.ts'
import { type BackendFacts, type Facts, isLinked } from '../facts.ts'

type Live = NonNullable<BackendFacts['live']>

/** A server lists every plugin's channels. These namespaces belong to the game, proxies and well-known plugins. */
const OTHER_PEOPLES = new Set(
  `minecraft bungeecord velocity legacy bukkit spigot paper purpur fabric forge fml neoforge c floodgate geyser viaversion
   vv luckperms worldedit worldguard voicechat plasmo skinsrestorer sr tab labymod3 lunar apollo wdl nuvotifier`.split(
    /\s+/,
  ),
)
/** Fewer refusals in a row may be one banned player, or one who quit. */
const MANY_REFUSALS = 3

export function* checkBackends(facts: Facts): Generator<Finding> {
  for (const backend of facts.backends) {
    yield* checkSetUp(backend)
    yield* checkTwin(backend, facts.backends)
    if (!backend.live) continue
    yield* checkTraffic(backend.name, backend.live)
    // A backend on the link needs no player, and announces no channels.
    if (!backend.down && !backend.frozen && !isLinked(facts, backend.name))
      yield* checkCarriers(backend.name, backend.live, facts.channels)
  }
}

function* checkSetUp(facts: BackendFacts): Generator<Finding> {
  const { name, listen, backend, down, frozen, noStatus, onlineMode, unknownVersions, hasAllowList } = facts
  if (down) {
    yield {
      id: `backend-down/${name}`,
      level: 'fault',
      cause: `The backend ${name} is down at ${formatAddress(backend)} (${down}).`,
      fix: `Start it, or correct servers.${name}.backend.`,
    }
  }
  if (frozen) {
    yield {
      id: `backend-frozen/${name}`,
      level: 'fault',
      cause: `The backend ${name} takes connections at ${formatAddress(backend)}, but answers no ping.`,
      fix: `Restart it if it has hung, or check that servers.${name}.backend is a Minecraft server.`,
    }
  }
  if (noStatus) {
    yield {
      id: `no-status/${name}`,
      level: 'note',
      cause: `The backend ${name} takes connections at ${formatAddress(backend)}, but hangs up on a ping or answers with something else.`,
      fix: `That is right with enable-status=false or the PROXY protocol. Otherwise it has stopped behind a forwarded port, such as Docker's, or servers.${name}.backend is not a Minecraft server.`,
    }
  }
  if (onlineMode && !down) {
    yield {
      id: `online-mode/${name}`,
      level: 'fault',
      cause: `The backend ${name} is in online mode, so it encrypts and the relay ends every login.`,
      fix: 'Set online-mode=false in its server.properties and restart it. The proxy checks accounts.',
    }
  }
  for (const protocol of unknownVersions) {
    yield {
      id: `unknown-version/${name}/${protocol}`,
      level: 'fault',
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
      level: 'fault',
      cause: `The listener of ${name}, ${formatAddress(listen)}, is open to anyone who can reach it, with no allow-from.`,
      fix: `Put the proxy's address in servers.${name}.allow-from, or listen on 127.0.0.1.`,
    }
  }
}

/** The config's check compares spellings, and cannot know where a host name leads. */
function* checkTwin({ name, reached }: BackendFacts, backends: BackendFacts[]): Generator<Finding> {
  const first = reached && backends.find((other) => other.reached === reached)?.name
  if (!first || first === name) return
  yield {
    id: `same-backend/${name}`,
    level: 'fault',
    cause: `${name} and ${first} are one server, at ${reached}. It gets each message twice, and its own back.`,
    fix: `Remove [servers.${name}], and point both of the proxy's entries at the listener of ${first}.`,
  }
}

function* checkTraffic(
  name: string,
  { carriers, refusals, abandonedLogins, overflow, forged, forgers }: Live,
): Generator<Finding> {
  if (refusals) {
    const { count: logins, reason, aboutForwarding } = refusals
    const how = reason ? `It last said: ${reason}` : 'It hung up without a reason.'
    yield {
      id: `logins-refused/${name}`,
      level: aboutForwarding || logins >= MANY_REFUSALS ? 'fault' : 'note',
      cause: `The backend ${name} has refused ${count(logins, 'login')} in a row, and accepted none since. ${how}`,
      fix: aboutForwarding
        ? "Give it the proxy's forwarding mode and secret, and restart it. This clears when a player gets in."
        : "If no ban or whitelist explains that, check its log, and that it has the proxy's forwarding mode and secret.",
    }
  }
  if (abandonedLogins >= MANY_REFUSALS && carriers === 0) {
    yield {
      id: `logins-abandoned/${name}`,
      level: 'fault',
      cause: `The proxy has hung up on ${count(abandonedLogins, 'login')} in a row as soon as ${name} accepted them. It does that when it uses modern forwarding and the backend does not.`,
      fix: `Give ${name} the proxy's forwarding mode and secret, and restart it. This clears when a player gets in.`,
    }
  }
  if (overflow) {
    yield {
      id: `overflow/${name}`,
      level: 'fault',
      cause: `The queue for ${name} had an overflow in the last ten minutes: messages came faster than its players could carry them.`,
      fix: 'Publish less (craftbus tap shows who is busy), or raise limits.messages-per-second if your packet limiter allows.',
    }
  }
  // No more than a note, or any player could set off the operator's alarms.
  if (forged) {
    yield {
      id: `forged/${name}`,
      level: 'note',
      cause: `Players on ${name} have sent ${count(forged, 'message')} on a bus channel since the relay started. None got through.${forgers.length > 0 ? ` The latest came from ${forgers.join(', ')}.` : ''}`,
      fix: 'An ordinary client never does that. Make sure that no backend can be reached around the relay.',
    }
  }
}

function* checkCarriers(name: string, live: Live, channels: string[]): Generator<Finding> {
  const { players, carriers, listening, announces } = live
  if (carriers === 0) {
    const why = players === 0 ? 'nobody is online there' : `its ${count(players, 'player')} cannot carry yet`
    yield {
      id: `no-carrier/${name}`,
      level: 'note',
      cause: `The backend ${name} has no carrier: ${why}. It can neither send nor receive.`,
      fix: "This is harmless if it loads on join. If players are on it, restart the proxy with the relay's addresses.",
    }
    return
  }
  for (const channel of channels.filter((each) => !listening.includes(each))) {
    yield {
      id: `not-listening/${name}/${channel}`,
      level: announces ? 'fault' : 'note',
      cause: announces
        ? `The relay has the channel ${channel}, but ${name} does not listen on it.`
        : `${name} announces no channels, as Minestom never does, and has not sent on ${channel}. So it may not listen.`,
      fix: `Check that the plugin on ${name} is enabled, calls register(), and spells the channel the same.`,
    }
  }
  for (const channel of listening) {
    const namespace = /^([^:]+):/.exec(channel)?.[1]
    if (channels.includes(channel) || !namespace || OTHER_PEOPLES.has(namespace)) continue
    yield {
      id: `not-relayed/${channel}/${name}`,
      level: 'note',
      cause: `${name} listens on the channel ${channel}, which the relay lacks. Its messages go to players, who can also forge them.`,
      fix: `If it is a bus channel, add it to channels and reload. If not, add "not-relayed/${channel}/*" to doctor.ignore.`,
    }
  }
}
