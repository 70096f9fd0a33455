import { type Address, isLoopback } from '../../base/address.ts'
import { CraftbusError } from '../../base/errors.ts'
import type { TlsOptions } from '../../base/tls.ts'
import { addressOf, parseUrl } from '../../base/url.ts'

export const MYSQL_SCHEMES = ['mysql', 'mariadb']
const DEFAULT_PORT = 3306

/** What of the server's certificate is checked. `if-offered` checks nothing, and goes without TLS if there is none. */
type Verify = 'identity' | 'issuer' | 'nothing' | 'if-offered'

/** As hosted databases, Connector/J and MariaDB's driver spell them, without dashes and underscores. */
const SSL_MODES = new Map<string, Verify | 'plain'>([
  ['disabled', 'plain'],
  ['disable', 'plain'],
  ['preferred', 'if-offered'],
  ['trust', 'nothing'],
  ['required', 'identity'],
  ['verifyca', 'issuer'],
  ['verifyidentity', 'identity'],
  ['verifyfull', 'identity'],
])
const FLAGS = new Map([
  ['true', true],
  ['yes', true],
  ['false', false],
  ['no', false],
])
/** Any other option that bears on who is at the other end is refused. The rest tune a Java driver, and are ignored. */
const ABOUT_TRUST = /ssl|tls|cert|keystore|truststore|rsa|socketfactory|localsocket|socketpath|socks|pipe$/

export interface MysqlTarget extends Address {
  user: string
  password: string
  database: string
  /** Without TLS, MySQL's login encrypts the password to a key that it sends, which nothing vouches for. */
  allowPublicKeyRetrieval: boolean
  tls: (TlsOptions & { verify: Verify }) | undefined
}

/** It never repeats a part of the URL, since any part may be the rest of a password. */
function fail(problem: string): never {
  throw new CraftbusError('INVALID_ARGUMENT', `The outbox's URL ${problem}`)
}

const folded = (text: string): string => text.toLowerCase().replace(/[-_]/g, '')

/** Plugins' configs often have a password as it is, so a "%" that starts no escape stands for itself. */
function decoded(text: string): string {
  try {
    return decodeURIComponent(text)
  } catch {
    return text
  }
}

/** A URL's options, each of which is taken once. */
class Options {
  readonly #left = new Map<string, string>()

  constructor(query: string) {
    for (const option of query.split('&').filter(Boolean)) {
      const [, name = '', text = ''] = /^([\w.-]+)(?:=(.*))?$/s.exec(option) ?? fail(BAD_OPTION)
      const [key, value] = [folded(name), decoded(text)]
      if ((this.#left.get(key) ?? value) !== value) fail('gives one option twice, with different values')
      this.#left.set(key, value)
    }
  }

  take(name: string): string | undefined {
    const value = this.#left.get(folded(name))
    this.#left.delete(folded(name))
    return value
  }

  flag(name: string): boolean | undefined {
    const value = this.take(name)
    return value === undefined ? undefined : (FLAGS.get(value.toLowerCase()) ?? fail(`needs ${name}=true or false`))
  }

  get hasUnknownTrust(): boolean {
    return [...this.#left.keys()].some((name) => ABOUT_TRUST.test(name))
  }
}

const BAD_OPTION = 'has an option that is not name=value. Special characters in a password must be percent-encoded'

export function readMysqlUrl(text: string, files: TlsOptions | undefined): MysqlTarget {
  const [start = '', ...rest] = text.split('?')
  const options = new Options(rest.join('?'))
  const url = parseUrl("The outbox's address", start, MYSQL_SCHEMES)
  const path = /^\/((?:[^/%]|%[\da-f]{2})+)\/?$/i.exec(url.pathname)?.[1]
  const user = options.take('user') ?? decoded(url.username)
  if (!user || !path) fail('needs a user and a database, as in mysql://relay:password@host/network')
  const password = options.take('password') ?? decoded(url.password)
  const asked = tlsAskedFor(options) ?? (files ? 'identity' : 'plain')
  const address = addressOf(url, DEFAULT_PORT)
  const allowPublicKeyRetrieval = options.flag('allowPublicKeyRetrieval') === true || isLoopback(address.host)
  if (options.hasUnknownTrust)
    fail('has a TLS or socket option that is not known here. Use ssl-mode, and outbox.ca-file, cert-file and key-file')
  if (asked === 'plain' && files) fail('turns TLS off, but a TLS file is given')
  if (asked === 'issuer' && !files?.ca) fail('has VERIFY_CA, which needs outbox.ca-file')
  if (files?.ca && (asked === 'nothing' || asked === 'if-offered'))
    fail('turns the check of the certificate off, but outbox.ca-file is given')
  const tls = asked === 'plain' ? undefined : { ...files, verify: asked }
  return { ...address, allowPublicKeyRetrieval, user, password, database: decoded(path), tls }
}

function tlsAskedFor(options: Options): Verify | 'plain' | undefined {
  const [mode, protocols] = [options.take('ssl-mode'), options.take('enabledTLSProtocols')]
  const [ssl, useSsl, required] = ['ssl', 'useSSL', 'requireSSL'].map((name) => options.flag(name))
  const [verify, trust] = ['verifyServerCertificate', 'trustServerCertificate'].map((name) => options.flag(name))
  // Node speaks TLS 1.2 and later.
  if (protocols && !protocols.includes('1.2')) fail('needs TLSv1.2 among its enabledTLSProtocols')
  const wanted = ssl ?? useSsl ?? (required || verify || undefined)
  const byFlags = wanted === undefined ? undefined : wanted ? 'identity' : 'plain'
  const asked = mode === undefined ? byFlags : SSL_MODES.get(folded(mode))
  if (mode !== undefined && !asked) fail('needs ssl-mode=REQUIRED, VERIFY_IDENTITY, VERIFY_CA, PREFERRED or DISABLED')
  if (asked === 'plain' && (ssl || useSsl || (required && mode === undefined))) fail('turns TLS both on and off')
  const isOptedOut = (verify === false || trust === true) && !folded(mode ?? '').startsWith('verify')
  return asked === 'identity' && isOptedOut ? 'nothing' : asked
}
