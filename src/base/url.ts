import { CraftbusError } from './errors.ts'

/** The error never repeats the URL, which may hold a password. */
export function parseUrl(what: string, text: string, schemes: string[]): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (url?.host && schemes.includes(url.protocol.slice(0, -1)) && decodes(`${url.username}:${url.password}`)) return url
  const starts = schemes.map((scheme) => `${scheme}://`).join(' or ')
  throw new CraftbusError(
    'INVALID_ARGUMENT',
    `${what} must be a URL that starts with ${starts}, with any special characters in a password percent-encoded`,
  )
}

function decodes(text: string): boolean {
  try {
    decodeURIComponent(text)
    return true
  } catch {
    return false
  }
}

/** Safe for a log. */
export function withoutSecrets(url: URL): string {
  return `${url.protocol}//${url.host}`
}
