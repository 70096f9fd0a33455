import { createHash } from 'node:crypto'
import { CraftbusError, type ErrorCode } from '../../base/errors.ts'

/** Trims the line end that comes with a token from a file. The error never repeats the token. */
export function requireToken(token: string | undefined, code: ErrorCode): string {
  const trimmed = typeof token === 'string' ? token.trim() : ''
  if (/^[!-~]+$/.test(trimmed)) return trimmed
  throw new CraftbusError(
    code,
    trimmed ? 'The token must be printable ASCII with no spaces' : 'The token is missing or empty',
  )
}

/** Tokens are looked up by digest, so that the time a comparison takes says nothing about them. */
export function digest(token: string): string {
  return createHash('sha256').update(token).digest('base64')
}

export function bearerDigest(authorization: string | undefined): string {
  return digest(/^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1] ?? '')
}
