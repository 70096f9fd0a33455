import { BlockList, isIP } from 'node:net'
import { CraftbusError } from '../../base/errors.ts'

const familyOf = (ip: string): 'ipv4' | 'ipv6' => (isIP(ip) === 6 ? 'ipv6' : 'ipv4')

/** A test for addresses, from entries such as `10.0.0.5` and `172.18.0.0/16`. */
export function allowList(entries: readonly string[]): (ip: string) => boolean {
  const list = new BlockList()
  for (const entry of entries) {
    const [, ip = '', prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(entry.trim()) ?? []
    const width = isIP(ip) === 6 ? 128 : 32
    if (!isIP(ip) || Number(prefix ?? 0) > width) {
      throw new CraftbusError('INVALID_CONFIG', `"${entry}" is not an IP address or a range such as "172.18.0.0/16"`)
    }
    list.addSubnet(ip, Number(prefix ?? width), familyOf(ip))
  }
  return (ip) => list.check(ip, familyOf(ip))
}
