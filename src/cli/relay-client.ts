import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { request as httpRequest, type IncomingMessage } from 'node:http'
import { request as httpsRequest, type RequestOptions } from 'node:https'
import { json } from 'node:stream/consumers'
import type { Command } from 'commander'
import { formatAddress, parseAddress, reachable } from '../base/address.ts'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { connectPinned, fingerprintOf, parseFingerprints } from '../base/fingerprint.ts'
import { tlsSettings } from '../base/tls.ts'
import { addressOf, parseUrl, withoutSecrets } from '../base/url.ts'
import { ownCertificatePath } from '../daemon/certificate.ts'
import { Config } from '../daemon/config.ts'
import { readAdminToken } from '../daemon/secrets.ts'
import { readText } from '../daemon/text-file.ts'
import { requireToken } from '../protocol/link/token.ts'
import { configOption, fail } from './terminal.ts'

export interface RelayOptions {
  config: string
  url?: string
  token?: string
  fingerprint?: string
  json?: boolean
}

/** Longer than the doctor's probes of a backend that does not answer. */
const SILENCE_MS = 15_000

export class TokenRefused extends CraftbusError {}

export function withRelayOptions(command: Command): Command {
  return command
    .addOption(configOption())
    .option('--url <url>', "the relay's link port, instead of the one in the config")
    .option('--token <token>', "a token, instead of the config's admin token. With --url, CRAFTBUS_TOKEN gives it too")
    .option('--fingerprint <sha256>', "with --url, trust the relay's own certificate, as craftbus pair gives it")
    .option('--json', 'print JSON')
}

/** The commands' way to a running relay. Failing to reach it throws `NOT_SENT`. */
export class RelayClient {
  readonly #base: URL
  readonly #token: string
  readonly #tls: RequestOptions = {}

  constructor({ url, token: given, fingerprint, config: path }: RelayOptions) {
    // Beside the config, a shell that starts a plugin may hold the fleet's token there.
    const fromShell = process.env.CRAFTBUS_TOKEN || undefined
    const token = given ?? (url ? fromShell : undefined)
    const config = url && token ? undefined : new Config(path)
    const link = config?.settings.link
    if (!url && !link)
      throw new CraftbusError('INVALID_CONFIG', `${path} has no [link] section, which this command needs`)
    const scheme = link?.private || link?.['cert-file'] ? 'https' : 'http'
    const address = url ?? `${scheme}://${formatAddress(reachable(parseAddress(link?.listen ?? '')))}`
    this.#base = parseUrl('--url', address.replace(/^ws/, 'http').replace(/\/*$/, '/'), ['http', 'https'])
    const pinned = fingerprint ?? (url ? undefined : config && fingerprintIn(config))
    if (pinned !== undefined) {
      if (this.#base.protocol !== 'https:') fail('--fingerprint needs a --url that starts with https:// or wss://')
      const fingerprints = parseFingerprints(pinned)
      const { host, port } = addressOf(this.#base, 443)
      this.#tls.createConnection = () =>
        connectPinned({ ...tlsSettings(host), port, timeout: SILENCE_MS }, fingerprints)
    }
    const secret = token ?? (config && readAdminToken(config)) ?? fromShell
    if (!secret)
      throw new CraftbusError('INVALID_CONFIG', `No token. Set link.admin-token in ${path} and reload, or pass --token`)
    this.#token = requireToken(secret, 'INVALID_ARGUMENT')
  }

  async open(route: string, body?: unknown): Promise<IncomingMessage> {
    const request = (this.#base.protocol === 'https:' ? httpsRequest : httpRequest)(new URL(route, this.#base), {
      ...this.#tls,
      method: body ? 'POST' : 'GET',
      headers: { authorization: `Bearer ${this.#token}` },
      timeout: SILENCE_MS,
    })
    request.on('timeout', () => request.destroy(new Error('no answer'))).on('error', () => {})
    const [response] = (await once(request.end(body ? JSON.stringify(body) : undefined), 'response').catch((cause) => {
      const hint = /SELF_SIGNED/.test(cause.code) ? 'Give its --fingerprint' : 'Is it running?'
      const text = `Cannot reach the relay at ${withoutSecrets(this.#base)} (${reasonOf(cause)}). ${hint}`
      throw new CraftbusError('NOT_SENT', text, { cause })
    })) as [IncomingMessage]
    if (response.statusCode === 200) return response
    const { error = `HTTP ${response.statusCode}` } = await this.#read<{ error?: string }>(response)
    throw new (response.statusCode === 401 ? TokenRefused : CraftbusError)('REFUSED', `The relay refused: ${error}`)
  }

  async call<Reply>(route: string, body?: unknown): Promise<Reply> {
    return this.#read(await this.open(route, body))
  }

  async #read<Reply>(response: IncomingMessage): Promise<Reply> {
    return (await json(response).catch(() => {
      const text = `${withoutSecrets(this.#base)} answered HTTP ${response.statusCode}, but not as a craftbus relay does`
      throw new CraftbusError('REFUSED', text)
    })) as Reply
  }
}

/** The relay's certificate names its public host, not the address that a command beside the config reaches it at. */
function fingerprintIn(config: Config): string | undefined {
  const own = ownCertificatePath(config)
  const pem = own && existsSync(own) ? readText(own) : config.fileAt(['link', 'cert-file'])
  return pem && config.file.at(['link'], () => fingerprintOf(pem))
}
