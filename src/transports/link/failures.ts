// Why a dial failed, in words that name the cause. An HTTP answer is `REFUSED` only if it is the relay's own.
import type { IncomingMessage } from 'node:http'
import { CraftbusError, reasonOf } from '../../base/errors.ts'
import { clip, printable } from '../../base/text.ts'
import { explainTls, SERVER_IS_PLAIN } from '../../base/tls.ts'
import { decodeHeader, HEADERS } from '../../protocol/link/control.ts'

const USE_TLS = 'If that port has TLS, use wss://'

function withHints(text: string, url: URL, mayBeTls: boolean): string {
  const isPlain = url.protocol === 'ws:'
  const noPort = `The URL has no port, so it used ${isPlain ? 80 : 443}. Give the relay's [link] port`
  return [text, ...(isPlain && mayBeTls ? [USE_TLS] : []), ...(url.port === '' ? [noPort] : [])].join('. ')
}

export function explainResponse({ statusCode = 0, headers }: IncomingMessage, url: URL): Error {
  const status = `HTTP ${statusCode}`
  const given = decodeHeader(headers[HEADERS.reason])
  const reason = given && printable(clip(given, 1000))
  if (reason && (statusCode === 401 || statusCode === 403))
    return new CraftbusError('REFUSED', `The relay refused the link with ${status}: ${reason}`)
  if (reason) return new Error(`${status}: ${reason}`)
  if (statusCode >= 300 && statusCode < 400 && headers.location) {
    // A query may hold a login's secrets.
    const target = printable(clip(headers.location.replace(/[?#].*/s, ''), 200))
    return new Error(`${status} redirects to ${target}. Links follow no redirect, so use that address`)
  }
  const text = `${status} came from something that is not a relay. If a reverse proxy is in front, the relay may be down, or the path is wrong`
  return new Error(withHints(text, url, statusCode === 400))
}

export function explainFailure(error: unknown, url: URL): unknown {
  const explained = explainTls(error)
  if (reasonOf(explained).startsWith(SERVER_IS_PLAIN)) {
    const fix = `Use ws://${url.host}, or set link.private in the relay's config`
    return new CraftbusError('REFUSED', `The relay speaks plain ws://, not TLS. ${fix}`, { cause: error })
  }
  if ((error as NodeJS.ErrnoException).code === 'DEPTH_ZERO_SELF_SIGNED_CERT') {
    const text =
      "The server's TLS certificate was not accepted. It is self-signed, so give this client its fingerprint, or the certificate as the ca"
    return new CraftbusError('REFUSED', text, { cause: error })
  }
  if (explained instanceof CraftbusError) return explained
  const isReset = (error as NodeJS.ErrnoException).code === 'ECONNRESET'
  const text = isReset ? 'it hung up without an answer' : reasonOf(explained)
  return new Error(withHints(text, url, isReset), { cause: error })
}
