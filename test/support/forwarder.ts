import { once } from 'node:events'
import { connect, createServer } from 'node:net'

/** A TCP forwarder that can fail as a network does. `onDown` sees all that it carries toward its callers. */
export async function forwarder(port, onDown = (_chunk) => {}) {
  const pairs = new Set()
  let refusing = false
  const server = createServer((near) => {
    if (refusing) return void near.resetAndDestroy()
    const pair = { near, far: connect(port, '127.0.0.1'), swallows: false }
    pairs.add(pair)
    for (const [from, to] of [
      [near, pair.far],
      [pair.far, near],
    ]) {
      from.setNoDelay().on('error', () => {})
      from.on('data', (chunk) => pair.swallows || to.write(chunk))
      from.on('close', () => pair.swallows || to.end())
    }
    pair.far.on('data', onDown)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const cut = () => {
    for (const { near, far } of pairs) for (const socket of [near, far]) socket.destroy()
    pairs.clear()
  }
  return {
    port: server.address().port,
    url: `ws://127.0.0.1:${server.address().port}`,
    cut,
    close() {
      server.close()
      cut()
    },
    /** Its open connections stay open and carry nothing. New ones work. */
    swallow() {
      for (const pair of pairs) pair.swallows = true
    },
    /** New connections, until `resume`. */
    refuse() {
      refusing = true
    },
    /** All of them, until `resume`. */
    block() {
      refusing = true
      cut()
    },
    pauseDownstream() {
      for (const { far } of pairs) far.pause()
    },
    resume() {
      refusing = false
      for (const { far } of pairs) far.resume()
    },
  }
}
