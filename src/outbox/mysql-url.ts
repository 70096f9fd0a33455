import { type Address, isLoopback } from '../base/address.ts'
import { CraftbusError } from '../base/errors.ts'
import type { TlsOptions } from '../base/tls.ts'
import { addressOf, parseUrl } from '../base/url.ts'

export const MYSQL_SCHEMES = ['mysql', 'mariadb']
const DEFAULT_PORT = 3306
const TRUST_KEY = 'allowpublickeyretrieval=true'

/** What of the server's certificate is checked. There is no way to check nothing. */
type Verify = 'issuer' | 'identity'

/** As hosted databases write them in their URLs. */
const SSL_MODES = new Map<string, Verify | 'plain'>([
  ['ssl-mode=disabled', 'plain'],
  ['ssl-mode=required', 'identity'],
  ['ssl-mode=verify_identity', 'identity'],
  ['ssl-mode=verify_ca', 'issuer'],
  ['ssl=false', 'plain'],
  ['ssl=true', 'identity'],
])

export interface MysqlTarget extends Address {
  user: string
  password: string
  database: string
  /** Without TLS, MySQL's login encrypts the password to a key that it sends, which nothing vouches for. */
  allowPublicKeyRetrieval: boolean
  tls: (TlsOptions & { verify: Verify }) | undefined
}

export function readMysqlUrl(text: string, files: TlsOptions | undefined): MysqlTarget {
  const fail = (problem: string): never => {
    throw new CraftbusError('INVALID_ARGUMENT', `The outbox's URL ${problem}`)
  }
  const url = parseUrl("The outbox's address", text, MYSQL_SCHEMES)
  const path = /^\/((?:[^/%]|%[\da-f]{2})+)\/?$/i.exec(url.pathname)?.[1]
  if (!url.username || !path) return fail('needs a user and a database, as in mysql://relay:password@host/network')
  const parameters = url.search.slice(1).toLowerCase().split('&').filter(Boolean)
  const [mode, ...others] = parameters.filter((parameter) => parameter !== TRUST_KEY)
  const asked = mode ? SSL_MODES.get(mode) : files ? 'identity' : 'plain'
  if (!asked || others.length > 0) {
    return fail(
      'takes only ssl-mode=REQUIRED, VERIFY_IDENTITY, VERIFY_CA or DISABLED, and allowPublicKeyRetrieval=true',
    )
  }
  if (asked === 'plain' && files) fail('turns TLS off, but a TLS file is given')
  if (asked === 'issuer' && !files?.ca) fail('has VERIFY_CA, which needs outbox.ca-file')
  const address = addressOf(url, DEFAULT_PORT)
  return {
    ...address,
    allowPublicKeyRetrieval: parameters.includes(TRUST_KEY) || isLoopback(address.host),
    user: decodeURIComponent(url.username),
    password: decodeURIComponent(url.password),
    database: decodeURIComponent(path),
    tls: asked === 'plain' ? undefined : { ...files, verify: asked },
  }
}
