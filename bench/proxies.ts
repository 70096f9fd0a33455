// The proxies under test, each in its own process, and bare 1.20.1 connections through them.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { freePort, startProgram } from '../test/support/servers.ts'
import { bytes, frame, handshake, plugin, text, varInt } from '../test/support/wire.ts'
import { here, scratchFile, startRelay } from './measure.ts'

export const THRESHOLD = 256
export const PAYLOAD_TO_CLIENT = 0x17

async function peer(backends, start) {
  const ports = new Set()
  while (ports.size < backends.length) ports.add(await freePort())
  const pairs = [...ports].map((port, i) => [port, backends[i].port])
  return Object.assign(await start(pairs), { ports: [...ports] })
}

const script = (path) => (backends) =>
  peer(backends, (pairs) =>
    startProgram(process.execPath, [here(path), ...pairs.map((pair) => pair.join(':'))], 'ready'),
  )

export const PROXIES = {
  pipe: script('peers/pipe.mjs'),
  async craftbus(backends) {
    const servers = Object.fromEntries(backends.map(({ port }, i) => [`s${i}`, { listen: 0, backend: port }]))
    const relay = await startRelay({ servers, link: { listen: 0 } })
    return Object.assign(relay, { ports: Object.keys(servers).map((name) => relay.ports[name]) })
  },
  haproxy: (backends) =>
    peer(backends, ([[listen, port]]) => {
      const config = `defaults\n mode tcp\n timeout connect 5s\n timeout client 1h\n timeout server 1h
listen game\n bind 127.0.0.1:${listen}\n server game 127.0.0.1:${port}\n`
      return startProgram(
        'sh',
        ['-c', 'echo ready; exec haproxy -db -f "$0"', scratchFile('haproxy.cfg', config)],
        'ready',
      )
    }),
  'minecraft-protocol': script('peers/protocol-proxy.mjs'),
}

export async function startBackend() {
  const server = createServer({ noDelay: true }, (socket) => socket.on('error', () => {})).listen(0, '127.0.0.1')
  await once(server, 'listening')
  return { server, port: server.address().port }
}

/** A frame that passes every proxy unchanged, to mark a place in the stream. */
export const marker = (name) => frame(plugin(PAYLOAD_TO_CLIENT, 'bench:marker', name), THRESHOLD)

/** Discards what arrives until it ends with `end`. */
export function arrival(socket, end) {
  return new Promise((resolve, reject) => {
    let tail = Buffer.alloc(0)
    const closed = () => reject(new Error('A connection closed'))
    socket.once('close', closed).on('data', function read(chunk) {
      tail = Buffer.concat([tail, chunk.subarray(-end.length)]).subarray(-end.length)
      if (!tail.equals(end)) return
      socket.off('data', read).off('close', closed)
      resolve()
    })
  })
}

async function dial(port) {
  // HAProxy does not say when it listens.
  for (let tries = 0; ; tries++) {
    const socket = connect({ host: '127.0.0.1', port, noDelay: true })
    try {
      await once(socket, 'connect')
      return socket.on('error', () => {})
    } catch (error) {
      if (tries > 100) throw error
      await new Promise((resolve) => setTimeout(resolve, 50))
    }
  }
}

export async function logIn(port, backend, playLogin = bytes(0x28)) {
  const spoke = new Promise((resolve) => {
    backend.server.on('connection', function accept(socket) {
      socket.once('data', () => {
        backend.server.off('connection', accept)
        resolve(socket)
      })
    })
  })
  const client = await dial(port)
  client.write(bytes(frame(handshake(763)), frame(bytes(0, text('Bench'), 0))))
  const server = await spoke
  const success = bytes(2, Buffer.alloc(16), text('Bench'), 0)
  server.write(
    bytes(frame(bytes(3, varInt(THRESHOLD))), frame(success, THRESHOLD), frame(playLogin, THRESHOLD), marker('in')),
  )
  await arrival(client, marker('in'))
  return { client, server, close: () => [client, server].map((socket) => socket.destroy()) }
}
