// The in-path side of `init`: which backends there are, and what to tell their proxy.
import { isIP } from 'node:net'
import { type Address, formatAddress, MINECRAFT_PORT, parseAddress } from '../base/address.ts'
import type { ProxyFile } from '../daemon/proxy-files/proxy-file.ts'
import { readProxyFile } from '../daemon/proxy-files/read.ts'
import { velocityFile } from '../daemon/proxy-files/velocity.ts'
import { tomlList } from '../daemon/toml-text.ts'
import { PROXY_NAMES } from '../observe/facts.ts'
import { fail, print, show } from './terminal.ts'

export interface Network {
  /** With no file given, a blank one of Velocity's. */
  proxy: ProxyFile
  /** The file's, and those of `--server`. */
  servers: Map<string, Address>
}

export function readNetwork(path: string | undefined, entries: string[]): Network {
  const added = entries.map((entry) => {
    const [, name = '', address = ''] =
      /^([^=]+)=(.+)$/.exec(entry) ?? fail('--server takes name=address, such as hub=127.0.0.1:30066')
    return [name, parseAddress(address, MINECRAFT_PORT)] as const
  })
  const firstAdded = added.slice(0, 1).map(([name]) => name)
  const proxy =
    path === undefined ? velocityFile('velocity.toml', `[servers]\ntry = ${tomlList(firstAdded)}`) : readProxyFile(path)
  const servers = new Map([...proxy.servers, ...added])
  if (path !== undefined && servers.size === 0)
    fail(`Found no server in ${path}. Add one there or with --server, or leave the file out for a link set-up`)
  return { proxy, servers }
}

/** The servers that go through the relay. */
export function relayed({ proxy, servers }: Network, gateway: string | true | undefined): [string, Address][] {
  const all = [...servers]
  if (gateway === undefined) return all
  if (proxy.kind !== 'velocity') fail("--gateway needs StoneLib's relay, which runs only on Velocity")
  const wanted = gateway === true ? (proxy.first ?? all[0]?.[0]) : gateway
  const known = [...servers.keys()].join(', ') || 'none; pass --proxy-config or --server'
  return [all.find(([name]) => name === wanted) ?? fail(`--gateway needs one of the servers: ${known}`)]
}

/** Velocity, BungeeCord and the Java client all read an address with `java.net.URI`. */
export function javaHostWarning(host: string): string | undefined {
  if (isIP(host) || !/_|(^|\.)-|-(\.|$)|\.\d[^.]*\.?$/.test(host)) return undefined
  const why = host.includes('_') ? 'allows no underscore in a host' : 'takes it for no valid host'
  const fix = 'Give the relay another name, such as a Docker network alias, and use that in the addresses'
  return `Velocity, BungeeCord and Java members will refuse the host ${host}, since Java's URI ${why}. ${fix}`
}

/** Only those that differ from the file's, so that the others keep their spelling. */
export function changedAddresses({ proxy }: Network, addresses: Map<string, string>): Map<string, string> {
  const isKept = (name: string, address: string): boolean => {
    const own = proxy.servers.get(name)
    return own !== undefined && formatAddress(own) === address
  }
  return new Map([...addresses].filter(([name, address]) => !isKept(name, address)))
}

export function printBlock({ kind }: ProxyFile, path: string, block: string): void {
  const name = kind === 'velocity' ? '[servers]' : 'servers'
  print(
    `\n${show(`Start the relay, then replace the ${name} block in ${path} with this and restart ${PROXY_NAMES[kind]}:`)}\n`,
  )
  // A tab may indent TOML, and is harmless.
  for (const line of block.split('\n'))
    print(
      line
        .split('\t')
        .map((part) => show(part))
        .join('\t'),
    )
  print()
}
