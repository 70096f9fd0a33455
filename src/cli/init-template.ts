import { randomBytes } from 'node:crypto'
import { quote, tomlKey, tomlList } from '../daemon/toml-text.ts'
import type { ProxyKind } from '../edges/proxy/context.ts'
import { namedChannels } from '../message/channel.ts'

export interface Fleet {
  section: string
  names: string[]
}

/** The backends whose players pass through the relay. */
export interface InPath {
  servers: { name: string; listen: string; backend: string }[]
  proxy: ProxyKind
  gateway: boolean
  allowFrom: string[]
  /** From the config's folder. */
  proxyConfig: string | undefined
}

export interface Plan {
  channels?: string[]
  link: { listen?: string; private: boolean; address?: string | undefined }
  fleet?: Fleet | undefined
  services?: string[]
  inPath?: InPath | undefined
}

const freshToken = (): string => quote(randomBytes(24).toString('hex'))

export function renderConfig({ channels = [], link, fleet, services = [], inPath }: Plan): string {
  const parts = [
    `# The craftbus relay. This file holds tokens: keep it private.
# After a change, type "craftbus reload" in the console, or send the relay SIGHUP.`,
    channels.length > 0 && `channels = ${tomlList(channels)}  # add "*" to allow every other channel too`,
    inPath && renderInPath(inPath),
    `[link]  # where servers, bots, stores and the status page connect
${link.listen ? `listen = ${quote(link.listen)}` : '# listen = "0.0.0.0:25580"  # a port of its own'}
private = ${link.private}  # TLS with the relay's own certificate, and a token for everything
${link.address ? `address = ${quote(link.address)}` : '# address = "play.example.com"'}  # the host that "craftbus pair" gives to servers
admin-token = ${freshToken()}  # for the status page and the commands`,
    fleet &&
      `[services.${fleet.section}]  # one token for many members
token = ${freshToken()}  # or token-file, token-env
names = ${tomlList(fleet.names)}  # the server ids that it may take; * stands for any text
# A server that is named there in full is a fault in the doctor while it is not linked.
# previous-token = "..."  # accepted too, while you roll out a new token`,
    ...services.map(
      (name) => `[services.${tomlKey(name)}]  # the name is the service's server id
token = ${freshToken()}  # or token-file, token-env
# types = ["selection-changed"]  # all that it may publish
# publish-only = true`,
    ),
    `# [outbox]  # lets the database announce its own changes. After a change here, run: craftbus outbox install
# url = "mysql://user:password@127.0.0.1/network"  # or jdbc:mysql://
# [[outbox.tables]]
# table = "selections"
# key = "uuid"
# type = "selection-changed"
# channel = ${quote(namedChannels(channels)[0] ?? 'myplugin:sync')}`,
    `[doctor]
${inPath?.proxyConfig ? `proxy-config = ${quote(inPath.proxyConfig)}  # checked for entries that bypass the relay\n` : ''}ignore = []  # the ids of findings that are meant, such as "link-unsteady/backup"`,
  ]
  return `${parts.filter(Boolean).join('\n\n')}\n`
}

function renderInPath({ servers, proxy, gateway, allowFrom }: InPath): string {
  const tables = servers.map(
    ({ name, listen, backend }) => `[servers.${tomlKey(name)}]
listen = ${quote(listen)}  # the proxy connects here
backend = ${quote(backend)}  # the real server
${allowFrom.length > 0 ? `allow-from = ${tomlList(allowFrom)}` : '# allow-from = ["172.18.0.0/16"]'}  # who may connect to listen
${gateway ? "gateway = true  # StoneLib's relay stays on Velocity\n" : ''}`,
  )
  return `proxy = ${quote(proxy)}  # velocity, bungeecord or gate

${tables.join('\n')}
[limits]
messages-per-second = 100  # through one player's connection`
}
