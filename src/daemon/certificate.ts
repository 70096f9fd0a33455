// The certificate that a private relay makes for itself, and keeps beside its config.
import { existsSync, renameSync, writeFileSync } from 'node:fs'
import { hostname, networkInterfaces } from 'node:os'
import { basename } from 'node:path'
import { createSecureContext } from 'node:tls'
import { parseAddress } from '../base/address.ts'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import type { Config } from './config.ts'
import { readText } from './text-file.ts'

export interface Certificate {
  cert: string
  key: string
}

/** Where the relay's own certificate is, if the config asks for one. For craftbus.toml it is craftbus.crt. */
export function ownCertificatePath(config: Config): string | undefined {
  const { link } = config.settings
  return link?.private && !link['cert-file'] ? config.resolve(`${basename(config.file.path, '.toml')}.crt`) : undefined
}

/** Makes the certificate if the config asks for one and there is none yet. */
export async function ownCertificate(config: Config): Promise<Certificate | undefined> {
  const certPath = ownCertificatePath(config)
  if (!certPath) return undefined
  const keyPath = certPath.replace(/crt$/, 'key')
  if (!existsSync(certPath)) {
    // Only a first start needs the library.
    const { selfSign } = await import('./self-sign.ts')
    save(selfSign(hostsOf(config)), certPath, keyPath)
  }
  try {
    const certificate = { cert: readText(certPath), key: readText(keyPath) }
    createSecureContext(certificate)
    if (!certificate.cert || !certificate.key) throw new Error('one of them is empty')
    return certificate
  } catch (cause) {
    const fix = `Restore them, or delete ${basename(certPath)} to get a new certificate, and pair each server again`
    throw new CraftbusError('INVALID_CONFIG', `Cannot use ${certPath} and its key: ${reasonOf(cause)}. ${fix}`, {
      cause,
    })
  }
}

/** A member that has the certificate as its `ca-file` can dial only a host that the certificate names. */
function hostsOf({ settings }: Config): string[] {
  const own = Object.values(networkInterfaces()).flatMap((list) => list?.map(({ address }) => address) ?? [])
  const given = settings.link?.address && parseAddress(settings.link.address, 0).host
  const hosts = [given, process.env.SERVER_IP, 'localhost', hostname(), '127.0.0.1', '::1', ...own]
  return [...new Set(hosts)].filter((host): host is string => /^[\w.:-]+$/.test(host ?? ''))
}

/** The certificate comes last and whole, so that a crash leaves no certificate without its key. */
function save({ cert, key }: Certificate, certPath: string, keyPath: string): void {
  try {
    writeFileSync(keyPath, key, { mode: 0o600, flush: true })
    writeFileSync(`${certPath}.new`, cert, { flush: true })
    renameSync(`${certPath}.new`, certPath)
  } catch (cause) {
    const fix = 'Let the relay write to that folder once, or give it link.cert-file and link.key-file'
    throw new CraftbusError('INVALID_CONFIG', `Cannot save ${certPath}: ${reasonOf(cause)}. ${fix}`, { cause })
  }
}
