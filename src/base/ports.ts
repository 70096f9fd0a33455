import { once } from 'node:events'
import { type AddressInfo, connect, type Server } from 'node:net'
import { type Address, formatAddress, reachable } from './address.ts'
import { CraftbusError, reasonOf } from './errors.ts'
import type { QuietLog } from './logger.ts'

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

export async function isListening(address: Address): Promise<boolean> {
  const socket = connect({ ...reachable(address), signal: AbortSignal.timeout(1000) })
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy())
}

/** A listener, bound or not. */
export class Port {
  /** Once bound, with the port that the system chose. */
  address: Address
  readonly #server: Server
  readonly #key: string

  /** `key` is the setting that a failure names. */
  constructor(server: Server, address: Address, key: string, log: QuietLog) {
    this.address = address
    this.#server = server
    this.#key = key
    server.on(
      'error',
      (error) => server.listening && log.warn('accept', `Failed to accept a connection on ${key}`, error),
    )
  }

  async open(): Promise<void> {
    this.address = await listen(this.#server, this.address, this.#key)
  }

  close(): void {
    if (this.#server.listening) this.#server.close()
  }
}

/** A checked change to one part of the relay. Only binding its ports can still fail. */
export interface Plan {
  current: readonly Port[]
  wanted: readonly Port[]
  apply(): void
}

/** Applies every plan, or throws and leaves everything as it was. */
export async function applyPlans(plans: readonly Plan[]): Promise<void> {
  const current = new Set(plans.flatMap((plan) => plan.current))
  const wanted = new Set(plans.flatMap((plan) => plan.wanted))
  const added = [...wanted].filter((port) => !current.has(port))
  const removed = [...current].filter((port) => !wanted.has(port))
  // A listener that changes its host, owner or TLS must give up its port first, so those go last.
  const held = new Set(removed.map(({ address }) => address.port))
  const blocked = ({ address }: Port): number => Number(held.has(address.port))
  const displaced = new Set<Port>()
  try {
    for (const port of added.toSorted((a, b) => blocked(a) - blocked(b))) {
      for (const old of removed.filter(({ address }) => address.port === port.address.port)) {
        old.close()
        displaced.add(old)
      }
      await port.open()
    }
  } catch (error) {
    for (const port of added) port.close()
    for (const port of displaced) await port.open()
    throw error
  }
  for (const port of removed) port.close()
  for (const plan of plans) plan.apply()
}
