import { X509Certificate } from 'node:crypto'
import { isIP } from 'node:net'
import { type ConnectionOptions, checkServerIdentity, createSecureContext } from 'node:tls'
import { CraftbusError, reasonOf } from './errors.ts'

/** The part of Node's TLS options that every transport passes on. Certificates and keys are PEM contents. */
export interface TlsOptions {
  ca?: string | Buffer | undefined
  cert?: string | Buffer | undefined
  key?: string | Buffer | undefined
}

export const SERVER_IS_PLAIN = 'The URL asks for TLS, but the server does not speak TLS on that port'
const SERVER_CERTIFICATE = "The server's TLS certificate was not accepted"
const OWN_PEM = "This client's TLS certificate or key cannot be used. Give a matching, unencrypted pair as PEM contents"

/**
 * Matched against an error's codes, in order. An alert is the server's verdict on this client, so alerts come before
 * this client's verdicts on the server, whose codes have the same words in them.
 */
const FAULTS: readonly (readonly [RegExp, string])[] = [
  [/ALERT_CERTIFICATE_REQUIRED/, 'The server requires a client certificate, and this client has no cert and key'],
  [/ALERT_CERTIFICATE_EXPIRED/, "The server rejected this client's certificate, which has expired"],
  [/ALERT_(UNKNOWN_CA|\w*CERTIFICATE|DECRYPT_ERROR)/, "The server rejected this client's certificate, or it has none"],
  [/ALERT_UNRECOGNIZED_NAME/, 'The server does not serve TLS for the host name in the URL'],
  [/ALERT_HANDSHAKE_FAILURE/, 'The server ended the TLS handshake. It wants a client certificate, or other ciphers'],
  [/ALERT_PROTOCOL_VERSION|UNSUPPORTED_PROTOCOL/, 'The server offers no TLS version that this client allows'],
  [/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/, SERVER_IS_PLAIN],
  [/ERR_OSSL_|EE_KEY_TOO_SMALL/, OWN_PEM],
  [/CERT_HAS_EXPIRED|CERT_NOT_YET_VALID/, `${SERVER_CERTIFICATE}. Renew it, or check this machine's clock`],
  [/CERT_ALTNAME/, `${SERVER_CERTIFICATE}. It is for another host name`],
  [/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/, `${SERVER_CERTIFICATE}. Give this client its issuer as the ca`],
  [/CERT|INVALID_(CA|PURPOSE)/, SERVER_CERTIFICATE],
]

/** A TLS failure that retrying cannot mend becomes `REFUSED`, and says which side is at fault. Others are unchanged. */
export function explainTls(error: unknown): unknown {
  if (!(error instanceof Error) || error instanceof CraftbusError) return error
  const source: NodeJS.ErrnoException = 'code' in error || !(error.cause instanceof Error) ? error : error.cause
  // OpenSSL's own text starts with a thread's id. A failed write has that text, and only EPROTO for a code.
  const reason = /error:[\dA-F]+:[^:]*:[^:]*:([^:\n]+)/.exec(source.message)?.[1]
  const codes = `${source.code} ${reason?.toUpperCase().replaceAll(' ', '_')}`
  const fault = FAULTS.find(([pattern]) => pattern.test(codes))?.[1]
  return fault ? new CraftbusError('REFUSED', `${fault} (${reason ?? reasonOf(source)})`, { cause: error }) : error
}

/**
 * Node's options for a connection to `host`, with the server name that hosted brokers route by. Servers name each other
 * by IP address, so one that `referrer` named may have a certificate for either. Throws `REFUSED` for a bad PEM.
 */
export function tlsSettings(host: string, options: TlsOptions = {}, referrer = host): ConnectionOptions {
  requireUsable(options)
  const servername = [host, referrer].find((name) => !isIP(name))
  return {
    host,
    ...(servername && { servername }),
    ...(referrer !== host && {
      checkServerIdentity: (_, cert) => checkServerIdentity(referrer, cert) && checkServerIdentity(host, cert),
    }),
    ...options,
  }
}

export function requireUsable({ ca, cert, key }: TlsOptions): void {
  // Node passes over a ca that it cannot read, and the server's certificate would then take the blame.
  const checks = [
    [() => ca && new X509Certificate(String(ca)), "This client's TLS ca is not the contents of a PEM certificate"],
    [() => (cert || key) && createSecureContext({ cert, key }), OWN_PEM],
  ] as const
  for (const [check, fault] of checks) {
    try {
      check()
    } catch (cause) {
      throw new CraftbusError('REFUSED', fault, { cause })
    }
  }
}
