// Both ends of a connection as plain sockets, with a frame codec that shares no code with the relay's.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { deflateSync, inflateSync } from 'node:zlib'
import { onTestFinished } from 'vitest'
import { InlineProxy, ProxyMessageRelay } from '../../src/edges/proxy/index.ts'
import { BUILT_IN_IDS } from '../../src/protocol/versions.ts'
import { CHANNEL, recorder } from './basics.ts'
import { bytes, frame, handshake, readVarInt, text, varInt } from './wire.ts'

export class Peer {
  threshold = -1
  received = Buffer.alloc(0)
  #chunks = []
  #read = 0
  #wake = () => {}
  ended = false

  constructor(socket) {
    this.socket = socket.setNoDelay(true)
    socket.on('error', () => {})
    socket.on('data', (chunk) => {
      this.#chunks.push(chunk)
      this.#wake()
    })
    this.closed = new Promise((resolve) =>
      socket.on('close', () => {
        this.ended = true
        this.#wake()
        resolve()
      }),
    )
    onTestFinished(() => void socket.destroy())
  }

  send(...packets) {
    this.socket.write(Buffer.concat(packets.map((packet) => frame(packet, this.threshold, deflateSync))))
  }

  /** The next `count` bytes, or null if the connection closes first. */
  async bytes(count) {
    for (;;) {
      const waiting = this.#chunks.reduce((sum, chunk) => sum + chunk.length, 0)
      if (this.received.length - this.#read < count && this.received.length - this.#read + waiting >= count) {
        this.received = Buffer.concat([this.received.subarray(this.#read), ...this.#chunks.splice(0)])
        this.#read = 0
      }
      if (this.received.length - this.#read >= count) {
        this.#read += count
        return this.received.subarray(this.#read - count, this.#read)
      }
      if (this.ended) return null
      await new Promise((resolve) => {
        this.#wake = resolve
      })
    }
  }

  /** The next packet, or null at the close. It checks the threshold as Velocity does. */
  async next() {
    let length = 0
    for (let shift = 0, more = true; more; shift += 7) {
      const byte = await this.bytes(1)
      if (!byte) return null
      length |= (byte[0] & 0x7f) << shift
      more = byte[0] >= 0x80
    }
    const body = await this.bytes(length)
    if (!body || this.threshold < 0 || length === 0) return body
    const [size, at] = readVarInt(body)
    const packet = size === 0 ? body.subarray(at) : inflateSync(body.subarray(at))
    if (size === 0 ? packet.length >= this.threshold : size < this.threshold || size !== packet.length) {
      throw new Error(`A packet of ${packet.length} bytes breaks the threshold of ${this.threshold}`)
    }
    return packet
  }

  async take(count) {
    const packets = []
    while (packets.length < count) packets.push(await this.next())
    return packets
  }

  /** Every packet until the close. */
  async rest() {
    const packets = []
    for (let packet = await this.next(); packet; packet = await this.next()) packets.push(packet)
    return packets
  }
}

export async function rawBackend(port = 0) {
  const waiting = []
  const peers = []
  const server = createServer((socket) => {
    const peer = new Peer(socket)
    if (waiting.length > 0) waiting.shift()(peer)
    else peers.push(peer)
  }).listen(port, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => void server.close())
  const accept = () =>
    peers.length > 0 ? Promise.resolve(peers.shift()) : new Promise((resolve) => waiting.push(resolve))
  return { port: server.address().port, accept, peers, server }
}

export const dial = (port) => new Peer(connect(port, '127.0.0.1'))

export const LOGIN_START = bytes(0, text('Alice'))

/** Takes a connection through the relay as far as `upTo`: login, configuration, world (before the play Login) or play. */
export async function rawJoin(
  port,
  backend,
  { protocol = 769, threshold = 256, upTo = 'play', name = 'Alice', ids = BUILT_IN_IDS.get(protocol) } = {},
) {
  const client = dial(port)
  client.send(handshake(protocol), bytes(0, text(name)))
  const server = await backend.accept()
  await server.take(2)
  const pair = { client, server, ids, registered: undefined }
  const down = async (packet) => {
    server.send(packet)
    await client.next()
  }
  const up = async (packet) => {
    client.send(packet)
    await server.next()
  }
  const configures = ids.finishConfiguration >= 0
  const steps = {
    async configuration() {
      if (threshold >= 0) await down(bytes(3, varInt(threshold)))
      client.threshold = server.threshold = threshold
      await down(bytes(2, 'success'))
      if (!configures) return
      await up(bytes(3))
    },
    async world() {
      if (!configures) return
      await down(bytes(ids.finishConfiguration))
      client.send(bytes(ids.acknowledgeFinish))
      pair.registered ??= await server.next()
      await server.next()
    },
    async play() {
      await down(bytes(ids.playLogin, 'world'))
      pair.registered ??= await server.next()
    },
  }
  const order = Object.keys(steps)
  for (const step of order.slice(0, order.indexOf(upTo) + 1)) await steps[step]()
  return Object.assign(pair, {
    steps,
    async reconfigure() {
      await down(bytes(ids.startConfiguration))
      await up(bytes(ids.acknowledgeConfiguration))
    },
  })
}

/** An InlineProxy with a relay on each channel, in front of these ports. */
export async function startProxy(ports, { channels = [CHANNEL], server = {}, ...options } = {}) {
  const logger = recorder()
  const entries = Object.entries(ports).map(([name, port]) => [
    name,
    { listen: '127.0.0.1:0', backend: `127.0.0.1:${port}`, ...server },
  ])
  const proxy = new InlineProxy({ servers: Object.fromEntries(entries), logger, ...options })
  const relays = channels.map((channel) => new ProxyMessageRelay(proxy, logger, channel))
  for (const relay of relays) relay.register()
  await proxy.listen()
  onTestFinished(() => proxy.close())
  const outcomes = []
  const note = ({ to, outcome }) => outcomes.push(`${to.name} ${outcome}`)
  proxy.observers.add({
    routed: (_, deliveries) => deliveries.forEach(note),
    settled: (_, delivery) => note(delivery),
  })
  const attached = () => [...proxy.receivers]
  return { proxy, edge: proxy.edge, attached, logger, relays, outcomes, port: (name) => proxy.address(name).port }
}

/** Raw backends `a` and `b` behind one relay. */
export async function rawNetwork(options) {
  const backends = { a: await rawBackend(), b: await rawBackend() }
  const relay = await startProxy({ a: backends.a.port, b: backends.b.port }, options)
  return { ...relay, backends, join: (name, how) => rawJoin(relay.port(name), backends[name], how) }
}
