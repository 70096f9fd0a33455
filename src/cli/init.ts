import { writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { hostname, networkInterfaces } from 'node:os'
import { dirname, relative } from 'node:path'
import type { Command } from 'commander'
import { formatAddress, isLoopback, isWildcard, LOOPBACK, parseAddress, reaches } from '../base/address.ts'
import { reasonOf, requireInRange } from '../base/errors.ts'
import { fingerprintOf } from '../base/fingerprint.ts'
import { listen } from '../base/ports.ts'
import { ownCertificate } from '../daemon/certificate.ts'
import { Config } from '../daemon/config.ts'
import { DEFAULT_LINK_PORT } from '../daemon/config-schema.ts'
import { allowList } from '../edges/proxy/allow-list.ts'
import { listedChannel, namedChannels } from '../message/channel.ts'
import { PROXY_NAMES } from '../observe/facts.ts'
import { planFleet, printPluginLines } from './init-fleet.ts'
import { changedAddresses, javaHostWarning, type Network, printBlock, readNetwork, relayed } from './init-network.ts'
import { type InPath, renderConfig } from './init-template.ts'
import { collect, configOption, examples, fail, print, printJson, show } from './terminal.ts'

interface InitOptions {
  config: string
  channel?: string[]
  proxyConfig?: string
  server?: string[]
  service?: string[]
  fleet?: string[]
  host?: string
  tls: boolean
  firstPort?: string
  allowFrom?: string[]
  gateway?: string | true
  json?: boolean
}

const FIRST_PORT = 26001

export function addInit(program: Command): void {
  program
    .command('init')
    .description('write a new config, and print what to put in the plugin or the proxy')
    .option('--channel <channel>', 'allow only this channel; may be repeated (default: any)', collect)
    .option(
      '--fleet <pattern>',
      'give one token to the servers whose ids match, such as "game-*"; may be repeated',
      collect,
    )
    .option('--service <name>', 'add a service with its own token; may be repeated (default: discord-bot)', collect)
    .option('--host <host>', 'where other machines reach this one. The link then has TLS (default: this machine only)')
    .option('--no-tls', 'with --host, leave the link without TLS, for a network that you trust')
    .option(
      '--first-port <port>',
      `use free ports from here on, the link's last (default: link ${DEFAULT_LINK_PORT}, backends ${FIRST_PORT})`,
    )
    .addOption(configOption('the file to write'))
    .option('--json', 'print JSON')
    .optionsGroup('Only for StoneLib plugins that cannot be rebuilt (docs/relay.md):')
    .option(
      '--proxy-config <file>',
      "take the servers from Velocity's, BungeeCord's or Gate's config, which is only read",
    )
    .option('--server <name=address>', 'add a backend; may be repeated', collect)
    .option('--allow-from <range>', "the proxy's IP address or range; may be repeated", collect)
    .option(
      '--gateway [server]',
      "keep StoneLib's relay, and pass only this server through (default: the first to try)",
    )
    .addHelpText(
      'after',
      examples(
        "init --fleet hub --fleet 'game-*'",
        "init --fleet '*' --host relay.example.com",
        'init --channel myplugin:sync --proxy-config velocity.toml',
      ),
    )
    .action(run)
}

/** Free now, and not a backend's or the proxy's own, though those may be stopped. */
async function freePort(host: string, from: number, taken: Set<number>): Promise<number> {
  for (let port = from; port <= Math.min(65535, from + 1000); port++) {
    if (taken.has(port)) continue
    const server = createServer()
    try {
      await listen(server, { host, port }, '--host')
    } catch (error) {
      if (((error as Error).cause as NodeJS.ErrnoException).code === 'EADDRINUSE') continue
      throw error
    }
    server.close()
    taken.add(port)
    return port
  }
  return fail(`No free port from ${from} on. Choose another --first-port`)
}

/** `bind` is where the relay listens, and `seen` is how others reach it. */
function hostsOf(given: string): { bind: string; seen: string } {
  const host = given.replace(/^\[|\]$/g, '')
  if (parseAddress(formatAddress({ host, port: 1 })).host !== host.toLowerCase())
    fail('--host takes a host, without a port')
  const isOwn = Object.values(networkInterfaces()).some((list) => list?.some(({ address }) => address === host))
  return {
    bind: isOwn || isLoopback(host) || isWildcard(host) ? host : '0.0.0.0',
    seen: isWildcard(host) ? hostname() : host,
  }
}

async function run(options: InitOptions): Promise<void> {
  const channels = options.channel?.map(listedChannel) ?? []
  const { allowFrom = [], service = ['discord-bot'], proxyConfig } = options
  allowList(allowFrom)
  const fleet = options.fleet && planFleet(options.fleet, service)
  const network = readNetwork(proxyConfig, options.server ?? [])
  const hosts = hostsOf(options.host ?? LOOPBACK)
  const firstPort = requireInRange('--first-port', Number(options.firstPort ?? FIRST_PORT), 1, 65535)
  const taken = new Set([...network.proxy.ports, ...[...network.servers.values()].map(({ port }) => port)])

  const servers: InPath['servers'] = []
  const forProxy = new Map([...network.servers].map(([name, address]) => [name, formatAddress(address)]))
  for (const [name, address] of relayed(network, options.gateway)) {
    // Two of the proxy's names for one backend share a listener, or it would get each message twice.
    const twin = servers.find(({ backend }) => reaches(address, parseAddress(backend)))
    const port = twin ? parseAddress(twin.listen).port : await freePort(hosts.bind, firstPort, taken)
    if (!twin)
      servers.push({ name, backend: formatAddress(address), listen: formatAddress({ host: hosts.bind, port }) })
    forProxy.set(name, formatAddress({ host: hosts.seen, port }))
  }
  const linkPort = await freePort(hosts.bind, options.firstPort ? firstPort : DEFAULT_LINK_PORT, taken)
  const block = network.proxy.block(changedAddresses(network, forProxy))
  const inPath: InPath = {
    servers,
    proxy: network.proxy.kind,
    gateway: options.gateway !== undefined,
    allowFrom,
    proxyConfig: proxyConfig && relative(dirname(options.config), proxyConfig),
  }
  if (servers.length > 0 && namedChannels(channels).length === 0)
    fail("Give the plugin's --channel, since players' connections carry only the channels that are named")
  const isPrivate = options.host !== undefined && options.tls
  const address = formatAddress({ host: hosts.seen, port: linkPort })
  const text = renderConfig({
    channels,
    link: {
      listen: formatAddress({ host: hosts.bind, port: linkPort }),
      private: isPrivate,
      address: hosts.bind === hosts.seen ? undefined : address,
    },
    fleet,
    services: [...new Set(service)],
    inPath: servers.length > 0 ? inPath : undefined,
  })
  const certificate = await ownCertificate(write(options.config, text))
  const fingerprint = certificate && fingerprintOf(certificate.cert)

  const warnings = [...warningsFor(network, inPath, hosts, firstPort)]
  for (const warning of warnings) console.error(`Warning: ${show(warning)}.`)
  const link = `${isPrivate ? 'wss' : 'ws'}://${address}`
  if (options.json) {
    const forJson = { config: options.config, proxy: inPath.proxy, servers: Object.fromEntries(forProxy) }
    return printJson({ ...forJson, link, fingerprint, fleet, warnings })
  }
  print(show(`Wrote ${options.config}. Services connect to ${link}, with their tokens from that file.`, 'green'))
  if (fingerprint) print(`They trust the relay by its fingerprint, which is ${fingerprint}.`)
  if (fleet) printPluginLines(fleet, { url: link, fingerprint }, namedChannels(channels)[0] ?? 'myplugin:sync')
  if (forProxy.size > 0) printBlock(network.proxy, proxyConfig ?? 'velocity.toml', block)
}

function* warningsFor(
  { proxy }: Network,
  { servers, allowFrom }: InPath,
  hosts: { bind: string; seen: string },
  firstPort: number,
): Generator<string> {
  const name = PROXY_NAMES[proxy.kind]
  const badHost = javaHostWarning(hosts.seen)
  if (badHost) yield badHost
  if ([...proxy.servers.values()].some(({ port }) => port === firstPort))
    yield `${name} already points at port ${firstPort}. If that is an earlier relay, put the real servers in the backend keys before you start this one`
  for (const entry of proxy.unixEntries)
    yield `${entry} is a Unix socket, which the relay cannot stand in for, so it was left out. Link that server instead`
  if (isLoopback(hosts.bind)) return
  const local = [...proxy.servers].filter(([, { host }]) => isLoopback(host)).map(([entry]) => entry)
  if (local.length > 0)
    yield `${name} reaches ${local.join(', ')} by loopback. If the relay runs on another machine or in another container, correct the backend keys`
  if (servers.length > 0 && allowFrom.length === 0)
    yield `The listeners are open to other machines. Set each server's allow-from to ${name}'s address`
}

function write(path: string, text: string): Config {
  let config: Config
  try {
    config = new Config(path, text)
  } catch (error) {
    fail(`Wrote nothing, since the relay would refuse it: ${reasonOf(error).replace(/^.*?, line \d+: /, '')}`)
  }
  try {
    writeFileSync(path, text, { flag: 'wx', mode: 0o600 })
  } catch (error) {
    const exists = (error as NodeJS.ErrnoException).code === 'EEXIST'
    fail(exists ? `${path} already exists and was left alone. Move it, or pass another --config` : reasonOf(error))
  }
  return config
}
