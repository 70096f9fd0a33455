// Brokers that end with their test, and the paths and files around them.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { Redis } from 'ioredis'
import { onTestFinished } from 'vitest'
import { openBroker } from '../../src/edges/broker/open.ts'
import { overPipe } from '../../src/transports/over-pipe.ts'
import { freePort, member, tempDir, until, watchedBus } from './basics.ts'
import { startProgram } from './servers.ts'

export async function managed(starting) {
  const server = await starting
  onTestFinished(() => server.kill())
  return server
}

export function tempFile(name, text) {
  const path = join(tempDir(), name)
  writeFileSync(path, text)
  return path
}

export const natsConfig = (text) => ['-c', tempFile('nats.conf', text)]

/** Runs commands on a server of the test's own. */
export function redisAdmin(port, options = {}) {
  const client = new Redis({ host: '127.0.0.1', port, ...options }).on('error', () => {})
  onTestFinished(() => client.disconnect())
  return client
}

export async function startSentinel(masterPort, lines = [], portKey = 'port') {
  const port = await freePort()
  const config = [
    'port 0',
    `${portKey} ${port}`,
    'bind 127.0.0.1',
    `sentinel monitor mymaster 127.0.0.1 ${masterPort} 1`,
    'sentinel down-after-milliseconds mymaster 1500',
    'sentinel failover-timeout mymaster 5000',
    ...lines,
  ]
  const args = [tempFile('sentinel.conf', config.join('\n')), '--sentinel']
  return Object.assign(await managed(startProgram('redis-server', args, '+monitor')), { port })
}

export const brokerTransport = (url, options) => overPipe(openBroker(url, options))
export const joinBroker = (url, id, options) => member(brokerTransport(url, options), id)

/** What `register()` rejects with. */
export const refusalOf = (url, options) =>
  watchedBus(brokerTransport(url, options), 'refused')
    .bus.register()
    .catch((error) => error)

/** Publishes until one arrives, as a subscription takes a moment to cross a cluster. */
export function reaches(from, to, payload) {
  return until(() => {
    from.bus.publish('t', payload)
    return to.heard.includes(payload)
  })
}

/** A TCP forwarder that passes `up` and `down` bytes a second on each connection. `far` are its sockets to the server. */
export async function slowPath(port, rates = {}) {
  const path = { rates, far: [] }
  const forward = (from, to, direction) => {
    const timer = setInterval(() => {
      const allowed = (path.rates[direction] ?? Number.POSITIVE_INFINITY) / 50
      const chunk = allowed > 0 && from.read(Math.min(allowed, from.readableLength) || undefined)
      if (chunk) to.write(chunk)
    }, 20)
    const end = () => {
      clearInterval(timer)
      to.destroy()
    }
    from
      .on('readable', () => {})
      .on('error', end)
      .on('close', end)
  }
  const server = createServer((near) => {
    const far = connect(port, '127.0.0.1')
    path.far.push(far)
    forward(near, far, 'up')
    forward(far, near, 'down')
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => {
    server.close()
    for (const socket of path.far) socket.destroy()
  })
  return Object.assign(path, { port: server.address().port })
}
