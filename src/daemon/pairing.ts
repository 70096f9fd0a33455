// What a server needs to link to this relay: its craftbus.properties.
import { X509Certificate } from 'node:crypto'
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { hostname, networkInterfaces } from 'node:os'
import { dirname } from 'node:path'
import { type Address, formatAddress, isLoopback, isWildcard, parseAddress } from '../base/address.ts'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { fingerprintOf } from '../base/fingerprint.ts'
import { clip } from '../base/text.ts'
import { Services } from '../edges/link/services.ts'
import { ownCertificate } from './certificate.ts'
import type { Config } from './config.ts'
import { readSecrets, type Secrets } from './secrets.ts'

/** The id names a folder too. */
const SERVER_ID = /^\w(?:[\w.-]{0,62}\w)?$/

/** How others reach the relay. `host` says how the host was found. */
export interface PublicAddress {
  address: string
  host: 'given' | 'guessed' | 'loopback'
}

export interface Pairing {
  path: string
  url: string
  host: PublicAddress['host']
  fingerprint: string | undefined
}

/** `bound` is the port that callers come in by. No outside service is asked. */
export function publicAddress({ settings }: Config, bound: Address, given = settings.link?.address): PublicAddress {
  if (given) return { address: formatAddress(parseAddress(given, bound.port)), host: 'given' }
  if (!isWildcard(bound.host))
    return { address: formatAddress(bound), host: isLoopback(bound.host) ? 'loopback' : 'given' }
  // A game panel sets SERVER_IP to the address that it has given this server.
  const ofPanel = [process.env.SERVER_IP ?? ''].find((host) => /^[\w.:-]+$/.test(host) && !isWildcard(host))
  const own = Object.values(networkInterfaces())
    .flat()
    .find((entry) => entry?.family === 'IPv4' && !entry.internal)
  return { address: formatAddress({ host: ofPanel ?? own?.address ?? hostname(), port: bound.port }), host: 'guessed' }
}

/** Writes servers/<id>/craftbus.properties beside the config. */
export async function pair(config: Config, id: string, { address, host }: PublicAddress): Promise<Pairing> {
  if (!SERVER_ID.test(id)) {
    const rule = 'up to 64 letters, digits, "_", "." and "-", as in "hub" or "game-1"'
    throw new CraftbusError('INVALID_ARGUMENT', `Cannot pair "${clip(id, 80)}": a server id for pair has ${rule}`)
  }
  const secrets = readSecrets(config)
  const token = tokenFor(id, secrets)
  if (!token) {
    const fix = `Add it to the names of a [services] section in ${config.file.path}, and reload`
    throw new CraftbusError('INVALID_CONFIG', `No token admits the server id ${id}. ${fix}`)
  }
  const cert = (secrets.tls ?? (await ownCertificate(config)))?.cert
  // A certificate that an authority has signed is renewed, and its fingerprint with it.
  const fingerprint = cert && isSelfSigned(cert) ? fingerprintOf(cert) : undefined
  const url = `${cert ? 'wss' : 'ws'}://${address}`
  const lines = [
    "# Put this file in the server's own folder, beside server.properties. It holds a token: keep it private.",
    `url=${url}`,
    `token=${token.replaceAll('\\', '\\\\')}`,
    `server-id=${id}`,
    ...(fingerprint ? [`fingerprint=${fingerprint}`] : []),
  ]
  const path = config.resolve(`servers/${id}/craftbus.properties`)
  try {
    mkdirSync(dirname(path), { recursive: true })
    rmSync(path, { force: true })
    writeFileSync(path, `${lines.join('\n')}\n`, { mode: 0o600 })
  } catch (cause) {
    throw new CraftbusError('INVALID_CONFIG', `Cannot write ${path}: ${reasonOf(cause)}`, { cause })
  }
  return { path, url, host, fingerprint }
}

/** A section that gives the id itself comes before one whose pattern matches it. */
function tokenFor(id: string, { services: sections }: Secrets): string | undefined {
  const services = new Services()
  services.configure({ services: sections, servers: [], messagesPerSecond: 0 }, 0)
  const admitting = sections.filter(({ name }) => services.grantOf(name, id))
  return (admitting.find((section) => services.namesOf(section).includes(id)) ?? admitting[0])?.tokens[0]
}

function isSelfSigned(pem: string): boolean {
  const certificate = new X509Certificate(pem)
  return certificate.verify(certificate.publicKey)
}
