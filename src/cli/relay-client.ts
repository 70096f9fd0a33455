import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { request as httpRequest, type IncomingMessage } from 'node:http'
import { request as httpsRequest, type RequestOptions } from 'node:https'
import { json } from 'node:stream/consumers'
import { rootCertificates } from 'node:tls'
import type { Command } from 'commander'
import { formatAddress, parseAddress, reachable } from '../base/address.ts'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { parseUrl, withoutSecrets } from '../base/url.ts'
import { Config } from '../daemon/config.ts'
import { readAdminToken } from '../daemon/secrets.ts'
import { requireToken } from '../protocol/link/token.ts'
import { configOption } from './terminal.ts'

export interface RelayOptions {
  config: string
  url?: string
  token?: string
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
    .option('--json', 'print JSON')
}

/** The commands' way to a running relay. Failing to reach it throws `NOT_SENT`. */
export class RelayClient {
  readonly #base: URL
  readonly #token: string
  readonly #tls: RequestOptions = {}

  constructor({ url, token: given, config: path }: RelayOptions) {
    // Beside the config, a shell that starts a plugin may hold the fleet's token there.
    const fromShell = process.env.CRAFTBUS_TOKEN || undefined
    const token = given ?? (url ? fromShell : undefined)
    const config = url && token ? undefined : new Config(path)
    const link = config?.settings.link
    if (!url && !link)
      throw new CraftbusError('INVALID_CONFIG', `${path} has no [link] section, which this command needs`)
    const cert = url ? undefined : config?.fileAt(['link', 'cert-file'])
    if (cert) this.#tls = trusting(cert)
    const address = url ?? `http${cert ? 's' : ''}://${formatAddress(reachable(parseAddress(link?.listen ?? '')))}`
    this.#base = parseUrl('--url', address.replace(/^ws/, 'http').replace(/\/*$/, '/'), ['http', 'https'])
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
      const text = `Cannot reach the relay at ${withoutSecrets(this.#base)} (${reasonOf(cause)}). Is it running?`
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

/** The relay's own certificate names its public host, not the address that the command reaches it at. */
function trusting(pem: string): RequestOptions {
  return {
    ca: [pem, ...rootCertificates],
    allowPartialTrustChain: true,
    checkServerIdentity: (_, { fingerprint256 }) =>
      fingerprint256 === new X509Certificate(pem).fingerprint256
        ? undefined
        : new Error('its certificate is not link.cert-file'),
  } as RequestOptions
}
