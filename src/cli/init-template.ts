import { randomBytes } from 'node:crypto'
import { quote, tomlKey, tomlList } from '../daemon/toml-text.ts'
import type { ProxyKind } from '../edges/proxy/context.ts'

export interface Fleet {
  section: string
  names: string[]
}

export interface Plan {
  channels: string[]
  servers: { name: string; listen: string; backend: string }[]
  proxy: ProxyKind
  gateway: boolean
  allowFrom: string[]
  link: string
  services: string[]
  fleet: Fleet | undefined
  /** From the config's folder. */
  proxyConfig: string | undefined
}

const freshToken = (): string => quote(randomBytes(24).toString('hex'))

const NO_SERVERS = `# For a plugin that cannot be changed to use the link, put the relay in its players' path:
# [servers.hub]
# listen = "127.0.0.1:26001"
# backend = "127.0.0.1:30066"
`

export function renderConfig(plan: Plan): string {
  const { channels, servers, proxy, gateway, allowFrom, link, services, fleet, proxyConfig } = plan
  const serverTables = servers.map(
    ({ name, listen, backend }) => `[servers.${tomlKey(name)}]
listen = ${quote(listen)}  # the proxy connects here
backend = ${quote(backend)}  # the real server
${allowFrom.length > 0 ? `allow-from = ${tomlList(allowFrom)}` : '# allow-from = ["172.18.0.0/16"]'}  # who may connect to listen
${gateway ? "gateway = true  # StoneLib's relay stays on Velocity\n" : ''}`,
  )
  const serviceTables = services.map(
    (name) => `[services.${tomlKey(name)}]  # the name is the service's server id
token = ${freshToken()}  # or token-file, token-env
# types = ["selection-changed"]  # all that it may publish
# publish-only = true
`,
  )
  if (fleet) {
    serviceTables.unshift(`[services.${fleet.section}]  # one token for many members
token = ${freshToken()}  # or token-file, token-env
names = ${tomlList(fleet.names)}  # the server ids that it may take; * stands for any text
# previous-token = "..."  # accepted too, while you roll out a new token
`)
  }
  return `# The craftbus relay. This file holds tokens: keep it private.
# After a change, send the relay SIGHUP or type "reload" in its console.

# The plugin channels that carry a bus. Players can neither see nor send on these.
channels = ${tomlList(channels)}
${servers.length > 0 ? `proxy = ${quote(proxy)}  # velocity, bungeecord or gate\n` : ''}
${serverTables.join('\n') || NO_SERVERS}
[link]  # services, the HTTP API, metrics and the status page
listen = ${quote(link)}
admin-token = ${freshToken()}  # for the status page and the commands

${serviceTables.join('\n')}
# [broker]  # joins several relays into one bus
# url = "redis://127.0.0.1:6379"  # or nats://

# [outbox]  # lets the database announce its own changes. After a change here, run: craftbus outbox install
# url = "mysql://user:password@127.0.0.1/network"  # or jdbc:mysql://, sqlite:network.db
# [[outbox.tables]]
# table = "selections"
# key = "uuid"
# type = "selection-changed"
${channels.length > 1 ? `# channel = ${quote(channels[0] as string)}\n` : ''}
[limits]
messages-per-second = 100  # through one player's connection

[doctor]
${proxyConfig ? `proxy-config = ${quote(proxyConfig)}` : '# proxy-config = "velocity.toml"'}  # checked for entries that bypass the relay
ignore = []  # findings that are meant, such as "bypass/limbo" or "no-carrier/*"
`
}
