import { once } from 'node:events'
import type { AddressInfo, Server } from 'node:net'
import { type Address, formatAddress } from './address.ts'
import { CraftbusError, reasonOf } from './errors.ts'

const FIXES: Record<string, string> = {
  EADDRINUSE: 'the port is in use. Stop the program that has it, or choose another port',
  EADDRNOTAVAIL: 'this machine does not have that address. Use one of its own, or 0.0.0.0 for all of them',
  EACCES: 'this user may not use that port. Choose one above 1023',
  ENOTFOUND: 'that host name does not resolve. Use an IP address of this machine',
}

/** Binds `server` and returns its real address. A failure names the config `key` and the fix. */
export async function listen(server: Server, address: Address, key: string): Promise<Address> {
  try {
    await once(server.listen({ ...address, backlog: 4096 }), 'listening')
  } catch (cause) {
    const fix = FIXES[(cause as NodeJS.ErrnoException).code ?? ''] ?? reasonOf(cause)
    throw new CraftbusError('LISTEN_FAILED', `${key}: cannot listen on ${formatAddress(address)}: ${fix}`, { cause })
  }
  return { host: address.host, port: (server.address() as AddressInfo).port }
}
