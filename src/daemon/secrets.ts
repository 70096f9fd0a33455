import { createSecureContext } from 'node:tls'
import type { TlsOptions } from '../base/tls.ts'
import { openBroker } from '../edges/broker/open.ts'
import type { ServiceConfig } from '../edges/link/services.ts'
import { openDatabase } from '../edges/outbox/open.ts'
import type { OutboxDatabase } from '../edges/outbox/table.ts'
import { bearerDigest, digest, requireToken } from '../protocol/link/token.ts'
import type { Pipe } from '../transports/pipe.ts'
import type { Certificate } from './certificate.ts'
import type { Config } from './config.ts'

/** What the config keeps in other files and the environment, read all at once so that a reload is all or nothing. */
export interface Secrets {
  adminToken: string | undefined
  services: ServiceConfig[]
  /** From `link.cert-file` and `link.key-file`. */
  tls: Certificate | undefined
  /** `identity` changes when anything about the connection does. */
  broker: { identity: string; pipe: Pipe } | undefined
  outbox: { identity: string; database: OutboxDatabase } | undefined
}

const token = (value: string): string => requireToken(value, 'INVALID_CONFIG')

export function readAdminToken(config: Config): string | undefined {
  return config.secret(['link'], 'admin-token', token)
}

export function isAdmin({ adminToken }: Secrets, authorization: string | undefined): boolean {
  return adminToken !== undefined && bearerDigest(authorization) === digest(adminToken)
}

export function readSecrets(config: Config): Secrets {
  const adminToken = readAdminToken(config)
  const owners = new Map([[adminToken, 'link.admin-token']])
  const services = Object.entries(config.settings.services).map(([name, service]): ServiceConfig => {
    const key = ['services', name]
    const secret = config.secret(key, 'token', token)
    if (!secret) throw config.file.error(key, 'needs a token, token-file or token-env')
    const previous = config.secret(key, 'previous-token', token)
    const tokens = [...new Set([secret, previous ?? secret])]
    for (const each of tokens) {
      if (owners.has(each))
        throw config.file.error(key, `has the same token as ${owners.get(each)}. Each needs its own`)
      owners.set(each, key.join('.'))
    }
    const { names, channels = config.settings.channels, types, 'publish-only': publishOnly } = service
    return { name, tokens, names, channels, types, publishOnly }
  })
  return { adminToken, services, tls: readLinkTls(config), broker: readBroker(config), outbox: readOutbox(config) }
}

function readLinkTls(config: Config): Secrets['tls'] {
  const cert = config.fileAt(['link', 'cert-file'])
  const key = config.fileAt(['link', 'key-file'])
  if (cert === undefined && key === undefined) return undefined
  if (!cert || !key) throw config.file.error(['link'], 'TLS needs both cert-file and key-file, in PEM')
  config.file.at(['link', 'cert-file'], () => createSecureContext({ cert, key }))
  return { cert, key }
}

function readBroker(config: Config): Secrets['broker'] {
  const { broker } = config.settings
  if (!broker) return undefined
  const credentials = config.fileAt(['broker', 'credentials-file'])
  const options = { prefix: broker.prefix, credentials, tls: readClientTls(config, 'broker') }
  return readUrl(config, 'broker', (url) => ({
    identity: JSON.stringify([url, options]),
    pipe: openBroker(url, options),
  }))
}

export function readOutbox(config: Config): Secrets['outbox'] {
  if (!config.settings.outbox) return undefined
  const tls = readClientTls(config, 'outbox')
  return readUrl(config, 'outbox', (url) => ({
    identity: JSON.stringify([url, tls]),
    database: openOutboxAs(config, url),
  }))
}

/** With the config's folder and TLS files. */
export function openOutboxAs(config: Config, url: string): OutboxDatabase {
  return openDatabase(url, { tls: readClientTls(config, 'outbox'), resolve: (path) => config.resolve(path) })
}

function readUrl<Opened>(config: Config, section: string, open: (url: string) => Opened): Opened {
  const opened = config.secret([section], 'url', open)
  if (!opened) throw config.file.error([section], 'needs a url, url-file or url-env')
  return opened
}

function readClientTls(config: Config, section: string): TlsOptions | undefined {
  const [ca, cert, key] = ['ca', 'cert', 'key'].map((name) => config.fileAt([section, `${name}-file`]))
  return ca || cert || key ? { ca, cert, key } : undefined
}
