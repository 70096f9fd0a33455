import { isIPv6 } from 'node:net'
import { CraftbusError } from './errors.ts'

export interface Address {
  host: string
  port: number
}

export const LOOPBACK = '127.0.0.1'
export const MINECRAFT_PORT = 25565

const HOST_AND_PORT = /^(?:\[(?<v6>[^\]]+)\]|(?<host>[\w.-]*))(?::(?<port>\d+))?$/

/** Reads `host:port`, `[v6]:port`, `:port` or a port alone. No host means loopback. */
export function parseAddress(input: string | number, defaultPort?: number): Address {
  const text = String(input).trim()
  const fail = (why: string): never => {
    throw new CraftbusError('INVALID_CONFIG', `"${text}" ${why}`)
  }
  const parts = HOST_AND_PORT.exec(/^\d+$/.test(text) ? `:${text}` : text)?.groups
  if (!parts && /^[\da-f]*:[\da-f]*:/i.test(text)) fail('needs brackets around its IPv6 address, as in "[::1]:25565"')
  if (!parts || text === '' || (parts.v6 && !isIPv6(parts.v6)))
    return fail('is not an address such as "127.0.0.1:25565"')
  const port = parts.port ? Number(parts.port) : (defaultPort ?? fail(`needs a port, as in "${text}:26001"`))
  if (port > 65535) fail('has a port above 65535')
  return { host: (parts.v6 ?? (parts.host || LOOPBACK)).toLowerCase(), port }
}

export function formatAddress({ host, port }: Address): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || /^127\.[\d.]+$/.test(host)
}

export function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::'
}

/** The address at which this machine reaches its own listener. */
export function reachable({ host, port }: Address): Address {
  return { host: isWildcard(host) ? LOOPBACK : host, port }
}

/** Whether a connection to `target`, made on this machine, arrives at `listener`. */
export function reaches(target: Address, listener: Address): boolean {
  if (target.port !== listener.port) return false
  const to = isWildcard(target.host) ? LOOPBACK : target.host
  const at = isWildcard(listener.host) ? LOOPBACK : listener.host
  return to === at || (isLoopback(to) && isLoopback(at) && (to === 'localhost' || at === 'localhost'))
}
