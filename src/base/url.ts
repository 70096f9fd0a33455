import type { Address } from './address.ts'
import { CraftbusError } from './errors.ts'

/** A query value that is a credential, where an "@" cannot be taken for the end of one before the host. */
const QUERY_CREDENTIAL = /[?&](?:sentinel)?(?:username|password)=[^&]*/gi
const SERVER_LIST = /^(?<start>[^/]*\/\/(?:[^/?#]*@)?)(?<hosts>[^/?#]*)(?<end>.*)$/s

/** The error never repeats the URL, which may hold a password. */
export function parseUrl(what: string, text: string, schemes: string[]): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (url?.host && schemes.includes(url.protocol.slice(0, -1)) && readAsMeant(url, String(text))) return url
  throw invalidUrl(what, schemes)
}

/** Several servers, as whole URLs joined by commas or as hosts joined by commas within one URL. */
export function parseUrls(what: string, text: string, schemes: string[]): [URL, ...URL[]] {
  const urls = String(text)
    .split(/,\s*(?=[\w+]+:\/\/)/)
    .flatMap((part) => {
      const { start = '', hosts = part, end = '' } = SERVER_LIST.exec(part)?.groups ?? {}
      return hosts.split(',').map((host) => parseUrl(what, `${start}${host.trim()}${end}`, schemes))
    }) as [URL, ...URL[]]
  // Credentials that start only in a later URL are more likely the end of a password with ",nats://" in it.
  if (!hasCredentials(urls[0]) && urls.some(hasCredentials)) throw invalidUrl(what, schemes)
  return urls
}

export function invalidUrl(what: string, schemes: string[]): CraftbusError {
  const starts = schemes.map((scheme) => `${scheme}://`).join(' or ')
  const advice = 'with any special characters in a password percent-encoded, such as %23 for "#"'
  return new CraftbusError('INVALID_ARGUMENT', `${what} must be a URL that starts with ${starts}, ${advice}`)
}

/** A bare "/", "?" or "#" in a password ends the host early, so that the password's start passes for a host or port. */
function readAsMeant(url: URL, text: string): boolean {
  const query = url.search.replace(QUERY_CREDENTIAL, '')
  if (`${url.pathname}${query}${url.hash}`.includes('@') || url.host.includes(',')) return false
  if (query !== url.search && text.includes('#')) return false
  // The parser drops tabs and line ends wherever they are.
  return !/[\t\r\n]/.test(text.trim()) && decodes(`${url.username}:${url.password}`)
}

function hasCredentials(url: URL): boolean {
  return url.username !== '' || url.password !== ''
}

function decodes(text: string): boolean {
  try {
    decodeURIComponent(text)
    return true
  } catch {
    return false
  }
}

export function addressOf({ hostname, port }: URL, defaultPort: number): Address {
  return { host: hostname.replace(/^\[|\]$/g, ''), port: port ? Number(port) : defaultPort }
}

/** Safe for a log. */
export function withoutSecrets(url: URL): string {
  return `${url.protocol}//${url.host}`
}
