import { writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { hostname, networkInterfaces } from 'node:os'
import { dirname, relative } from 'node:path'
import type { Command } from 'commander'
import {
  type Address,
  formatAddress,
  isLoopback,
  isWildcard,
  LOOPBACK,
  MINECRAFT_PORT,
  parseAddress,
} from '../base/address.ts'
import { CraftbusError, reasonOf, requireInRange } from '../base/errors.ts'
import { listen } from '../base/ports.ts'
import { DEFAULT_LINK_PORT } from '../daemon/config-schema.ts'
import { readVelocityFile, type VelocityFile } from '../daemon/velocity-file.ts'
import { requireChannel } from '../message/channel.ts'
import { allowList } from '../proxy/allow-list.ts'
import { planFleet, printPluginLines } from './init-fleet.ts'
import { type Plan, quote, renderConfig, tomlKey, tomlList } from './init-template.ts'
import { collect, configOption, examples, print, printJson, show } from './terminal.ts'

interface InitOptions {
  config: string
  channel: string[]
  velocity?: string
  server?: string[]
  service?: string[]
  fleet?: string[]
  host: string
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
    .requiredOption('--channel <channel>', "your plugin's channel; may be repeated", collect)
    .option(
      '--fleet <pattern>',
      'give one token to the servers whose ids match, such as "game-*"; may be repeated',
      collect,
    )
    .option('--velocity <file>', "take the servers from Velocity's config, which is only read")
    .option('--server <name=address>', 'add a backend; may be repeated', collect)
    .option('--service <name>', 'add a service with its own token; may be repeated (default: discord-bot)', collect)
    .option('--host <host>', 'where Velocity and services reach this machine or container', LOOPBACK)
    .option(
      '--first-port <port>',
      `use free ports from here on, the link's last (default: ${FIRST_PORT}, link ${DEFAULT_LINK_PORT})`,
    )
    .option('--allow-from <range>', "Velocity's IP address or range; may be repeated", collect)
    .option(
      '--gateway [server]',
      "keep StoneLib's relay, and pass only this server through (default: the first to try)",
    )
    .addOption(configOption('the file to write'))
    .option('--json', 'print JSON')
    .addHelpText(
      'after',
      examples(
        "init --channel myplugin:sync --fleet hub --fleet 'game-*'",
        'init --velocity velocity.toml --channel myplugin:sync',
        'init --velocity velocity.toml --channel myplugin:sync --gateway hub',
        'init --channel myplugin:sync --server hub=hub:25565 --host craftbus --allow-from 172.18.0.0/16',
      ),
    )
    .action(run)
}

function fail(problem: string): never {
  throw new CraftbusError('INVALID_ARGUMENT', problem)
}

function readNetwork({ velocity, server = [] }: InitOptions): VelocityFile {
  const network = velocity === undefined ? { servers: {}, tryOrder: [], port: undefined } : readVelocityFile(velocity)
  const added = server.map((entry) => {
    const [, name, address] =
      /^([^=]+)=(.+)$/.exec(entry) ?? fail(`--server takes name=address, such as hub=127.0.0.1:30066`)
    return [name, parseAddress(address as string, MINECRAFT_PORT)]
  })
  return { ...network, servers: { ...network.servers, ...Object.fromEntries(added) } }
}

function relayed({ servers, tryOrder }: VelocityFile, gateway: InitOptions['gateway']): [string, Address][] {
  const all = Object.entries(servers)
  if (gateway === undefined) return all
  const wanted = gateway === true ? (tryOrder[0] ?? all[0]?.[0]) : gateway
  const known = Object.keys(servers).join(', ') || 'none; pass --velocity or --server'
  return [all.find(([name]) => name === wanted) ?? fail(`--gateway needs one of the servers: ${known}`)]
}

/** Free now, and not a backend's or Velocity's own, though those may be stopped. */
async function freePort(host: string, from: number, taken: Set<number | undefined>): Promise<number> {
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

async function run(options: InitOptions): Promise<void> {
  const channels = options.channel.map((channel) => requireChannel(channel.toLowerCase()))
  const { allowFrom = [], service = ['discord-bot'] } = options
  allowList(allowFrom)
  const fleet = options.fleet && planFleet(options.fleet, service)
  const network = readNetwork(options)
  const host = options.host.replace(/^\[|\]$/g, '')
  if (parseAddress(formatAddress({ host, port: 1 })).host !== host.toLowerCase())
    fail('--host takes a host, without a port')
  const isOwn = Object.values(networkInterfaces()).some((list) => list?.some(({ address }) => address === host))
  const bindHost = isOwn || isLoopback(host) || isWildcard(host) ? host : '0.0.0.0'
  const seenAs = isWildcard(host) ? hostname() : host
  const firstPort = requireInRange('--first-port', Number(options.firstPort ?? FIRST_PORT), 1, 65535)
  const taken = new Set([network.port, ...Object.values(network.servers).map(({ port }) => port)])

  const servers: Plan['servers'] = []
  const forVelocity = new Map(Object.entries(network.servers).map(([name, address]) => [name, formatAddress(address)]))
  // Two of Velocity's names for one backend share a listener, or it would get each message twice.
  const ports = new Map<string, number>()
  for (const [name, address] of relayed(network, options.gateway)) {
    const backend = formatAddress(address)
    const port = ports.get(backend) ?? (await freePort(bindHost, firstPort, taken))
    if (!ports.has(backend)) servers.push({ name, backend, listen: formatAddress({ host: bindHost, port }) })
    ports.set(backend, port)
    forVelocity.set(name, formatAddress({ host: seenAs, port }))
  }
  const linkPort = await freePort(bindHost, options.firstPort ? firstPort : DEFAULT_LINK_PORT, taken)
  const velocity = options.velocity && relative(dirname(options.config), options.velocity)
  const link = formatAddress({ host: bindHost, port: linkPort })
  const gateway = options.gateway !== undefined
  write(
    options.config,
    renderConfig({ channels, servers, gateway, allowFrom, link, services: [...new Set(service)], fleet, velocity }),
  )

  if (options.velocity && Object.values(network.servers).some(({ port }) => port === firstPort)) {
    const fix = 'If that is an earlier relay, put the real servers in the backend keys before you start this one'
    console.error(`Warning: Velocity already points at port ${firstPort}. ${fix}.`)
  }
  const linkUrl = `ws://${formatAddress({ host: seenAs, port: linkPort })}`
  if (options.json)
    return printJson({ config: options.config, servers: Object.fromEntries(forVelocity), link: linkUrl, fleet })
  print(show(`Wrote ${options.config}. Services connect to ${linkUrl}, with their tokens from that file.`, 'green'))
  if (fleet) printPluginLines(fleet, linkUrl, channels[0] as string, options.config)
  if (forVelocity.size > 0) printVelocityBlock(forVelocity, network.tryOrder)
  if (servers.length > 0 && !isLoopback(bindHost) && allowFrom.length === 0) {
    print(
      show("The listeners are open to other machines. Set each server's allow-from to Velocity's address.", 'yellow'),
    )
  }
}

function write(path: string, text: string): void {
  try {
    writeFileSync(path, text, { flag: 'wx', mode: 0o600 })
  } catch (error) {
    const exists = (error as NodeJS.ErrnoException).code === 'EEXIST'
    fail(exists ? `${path} already exists and was left alone. Move it, or pass another --config` : reasonOf(error))
  }
}

function printVelocityBlock(servers: Map<string, string>, tryOrder: string[]): void {
  print('\nStart the relay, then replace the [servers] block in velocity.toml with this and restart Velocity:\n')
  print('[servers]')
  for (const [name, address] of servers) print(`${tomlKey(name)} = ${quote(address)}`)
  print(`try = ${tomlList(tryOrder.length > 0 ? tryOrder : [...servers.keys()].slice(0, 1))}\n`)
}
