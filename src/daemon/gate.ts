import type { IncomingMessage } from 'node:http'
import type { Server } from 'node:https'
import { isIP, type Socket } from 'node:net'
import { isLoopback } from '../base/address.ts'
import { Strangers } from './strangers.ts'

/** The first line of version 1 of the PROXY protocol, by which the proxy plugin says who has called. */
const HEADER = { pattern: /^PROXY TCP[46] (\S+) \S+ \d+ \d+\r\n/, maxBytes: 107 }

export interface GateOptions {
  /** Whether the proxy plugin passes connections on to this port. */
  isShared: boolean
  hasToken(authorization: string | undefined): boolean
}

/** A TCP socket and the TLS socket over it have these in common. */
const endsOf = ({ remoteAddress, remotePort, localAddress }: Socket): string =>
  `${remoteAddress} ${remotePort} ${localAddress}`

/** Stands before a private port's TLS: it learns each caller's real address, and limits the callers that have no token. */
export function guardPort(server: Server, { isShared, hasToken }: GateOptions): Pick<Strangers, 'close'> {
  const strangers = new Strangers()
  const callers = new Map<string, { tcp: Socket; address: string }>()
  const tcpOf = new WeakMap<Socket, Socket>()
  const [startTls] = server.listeners('connection') as [(socket: Socket) => void]

  server.off('connection', startTls).on('connection', async (tcp: Socket) => {
    const { remoteAddress = '', localAddress } = tcp
    const ends = endsOf(tcp)
    const caller = { tcp, address: remoteAddress }
    callers.set(ends, caller)
    tcp.on('error', () => {})
    tcp.on('close', () => {
      strangers.delete(tcp)
      if (callers.get(ends) === caller) callers.delete(ends)
    })
    strangers.add(tcp, remoteAddress)
    if (isShared && (isLoopback(remoteAddress) || remoteAddress === localAddress)) {
      caller.address = (await readHeader(tcp)) ?? remoteAddress
      strangers.moved(tcp, caller.address)
    }
    if (!tcp.destroyed) startTls.call(server, tcp)
  })
  server.prependListener('secureConnection', (socket) => {
    const caller = callers.get(endsOf(socket))
    if (!caller) return void socket.destroy()
    Object.defineProperty(socket, 'remoteAddress', { value: caller.address })
    tcpOf.set(socket, caller.tcp)
  })
  const asked = ({ socket, headers }: IncomingMessage): void =>
    strangers.asked(tcpOf.get(socket) ?? socket, hasToken(headers.authorization))
  server.prependListener('request', asked).prependListener('upgrade', asked)
  return strangers
}

/** Resolves with the address in the socket's PROXY header, if it starts with one. The bytes after that stay unread. */
function readHeader(tcp: Socket): Promise<string | undefined> {
  return new Promise((resolve) => {
    let start = Buffer.alloc(0)
    const read = (): void => {
      const chunk: Buffer | null = tcp.read()
      if (!chunk) return
      start = Buffer.concat([start, chunk])
      const text = start.toString('latin1', 0, HEADER.maxBytes)
      if (text.startsWith('P') && !text.includes('\n') && text.length < HEADER.maxBytes) return
      const [line = '', address = ''] = HEADER.pattern.exec(text) ?? []
      tcp.off('readable', read)
      if (start.length > line.length) tcp.unshift(start.subarray(line.length))
      resolve(isIP(address) ? address : undefined)
    }
    tcp.on('readable', read)
  })
}
