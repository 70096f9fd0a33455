// The benchmarks use this too, so nothing here needs a test runner.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'

const COMMAND_PING = 14

/** Java's leases commit by turning autocommit back on. */
export const isCommit = (command) => /^(COMMIT|SET autocommit=1)$/i.test(command)

/**
 * A way to a MariaDB or MySQL server, for clients without TLS. It adds `distanceMs` to each round trip, and lists what clients
 * send in `commands`, but for pings, which are a pool's own. `loseAnswer` is asked for each command, and if it returns true
 * or a promise, that command runs and its connection is cut in place of the answer.
 */
export async function sqlRoute(port) {
  const sockets = new Set()
  const server = createServer((near) => {
    const far = connect(port, '127.0.0.1')
    const later = (work) => (route.distanceMs > 0 ? setTimeout(work, route.distanceMs) : work())
    let [unread, loss] = [Buffer.alloc(0), false]
    near.on('data', (chunk) => {
      unread = Buffer.concat([unread, chunk])
      // A packet has a length of three bytes and a sequence number, which is 0 for a command.
      for (let end; unread.length >= 4 && unread.length >= 4 + unread.readUIntLE(0, 3); unread = unread.subarray(end)) {
        end = 4 + unread.readUIntLE(0, 3)
        if (unread[3] !== 0 || unread[4] === COMMAND_PING) continue
        const command = unread.toString('latin1', 5, end).replace(/^[^A-Za-z]+/, '')
        route.commands.push(command)
        loss ||= route.loseAnswer(command)
      }
      far.write(chunk)
    })
    far.on('data', (chunk) =>
      loss ? Promise.resolve(loss).then(() => near.destroy()) : later(() => near.write(chunk)),
    )
    near.on('close', () => far.destroy())
    far.on('close', () => later(() => near.end()))
    for (const socket of [near, far]) {
      sockets.add(socket.setNoDelay().on('error', () => {}))
      socket.on('close', () => sockets.delete(socket))
    }
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const route = {
    port: server.address().port,
    distanceMs: 0,
    commands: [],
    loseAnswer: (_command) => false,
    cut() {
      for (const socket of sockets) socket.destroy()
    },
    close() {
      server.close()
      route.cut()
    },
  }
  return route
}
