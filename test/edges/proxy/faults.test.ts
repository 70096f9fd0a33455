import { createHash, randomBytes } from 'node:crypto'
import { deflateSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { CHANNEL, freePort, until } from '../../support/basics.ts'
import { dial, LOGIN_START, rawNetwork, startProxy } from '../../support/raw.ts'
import { bytes, frame, framed, handshake, plugin, varInt } from '../../support/wire.ts'

const MIB = 1024 * 1024
const sha = (data) => createHash('sha1').update(data).digest('hex')

/** Frames of many sizes, up to the largest, that no buffer's reuse could garble unnoticed. */
function bulk(total, sizes = [9, 700, 3000, 70_000, 300_000, 2 ** 21 - 2, 40]) {
  const frames = []
  for (let sum = 0, i = 0; sum < total; i++) {
    frames.push(frame(bytes(0x55, randomBytes(sizes[i % sizes.length]))))
    sum += frames.at(-1).length
  }
  return Buffer.concat(frames)
}

test('a slow player does not silence its backend, and later gets every byte', async () => {
  const network = await rawNetwork()
  const [slow, other] = [await network.join('a', { threshold: -1 }), await network.join('b')]
  slow.client.socket.pause()
  const stream = bulk(8 * MIB, [9, 700, 5000])
  slow.server.socket.write(stream)
  slow.server.send(plugin(0x19, CHANNEL, 'behind the backlog'))
  expect(await other.server.next()).toEqual(plugin(0x14, CHANNEL, 'behind the backlog'))
  slow.client.socket.resume()
  expect(sha(await slow.client.bytes(stream.length))).toBe(sha(stream))
})

test.each([
  ['to a player, past its own limit', 'server', 'client', { readAheadBytes: MIB }],
  ['to a player, past the overall limit', 'server', 'client', { readAheadBytes: 64 * MIB, totalReadAheadBytes: MIB }],
  ['to a backend', 'client', 'server', {}],
])('backpressure holds %s, and a kick reason behind it arrives before the close', async (_, from, to, limits) => {
  const network = await rawNetwork({ limits })
  const [pair, other] = [await network.join('a', { threshold: -1 }), await network.join('b')]
  pair[to].socket.pause()
  const stream = bytes(bulk(60 * MIB), frame(bytes(0x1d, 'You are banned')))
  pair[from].socket.end(stream)
  // Each round trip gives the relay turns in which it would have read on.
  for (let i = 0; i < 300; i++) {
    other.client.send(bytes(0x7f))
    await other.server.next()
  }
  expect(pair[from].socket.writableLength).toBeGreaterThan(0)
  const { memory } = network.edge.context
  expect(memory.backlog).toBeLessThan(4 * MIB)
  pair[to].socket.resume()
  expect(sha(await pair[to].bytes(stream.length))).toBe(sha(stream))
  expect(await pair[to].bytes(1)).toBeNull()
  expect([memory.backlog, memory.unfinished]).toEqual([0, 0])
})

test('a player who leaves with a backlog frees it', async () => {
  const network = await rawNetwork()
  const { client, server } = await network.join('a', { threshold: -1 })
  const { context, passages } = network.edge
  client.socket.pause()
  server.socket.write(bulk(30 * MIB))
  await until(() => context.memory.backlog > 8 * MIB)
  client.socket.destroy()
  await until(() => passages.size === 0)
  expect([context.memory.backlog, context.memory.unfinished]).toEqual([0, 0])
})

test('a flood of costly frames takes turns with other connections, and loses nothing', async () => {
  const network = await rawNetwork()
  const [noisy, other] = [await network.join('a'), await network.join('b')]
  const costly = frame(plugin(0x19, CHANNEL, Buffer.alloc(40_000)), 256)
  noisy.server.socket.end(bytes(...Array(600).fill(costly), frame(bytes(0x7f), 256)))
  other.client.send(bytes(0x7f))
  await other.server.next()
  expect(network.outcomes.length).toBeLessThan(600)
  expect(await noisy.client.rest()).toEqual([bytes(0x7f)])
  expect(network.outcomes).toHaveLength(600)
})

test.each([
  ['a four-byte frame length', bytes(0x80, 0x80, 0x80, 1), /more than three bytes/],
  ['a packet of a negative size', framed(bytes(varInt(-1), deflateSync('x'))), /negative size/],
  [
    'a packet larger than it declares',
    framed(bytes(varInt(300), deflateSync(plugin(0x14, 'register', Buffer.alloc(MIB))))),
    /larger than it declares/,
  ],
])('%s ends that connection, after the frames before it', async (_, bad, reason) => {
  const network = await rawNetwork()
  const { client, server } = await network.join('a')
  client.socket.write(bytes(frame(bytes(0x7f), 256), bad))
  expect(await server.rest()).toEqual([bytes(0x7f)])
  expect(network.logger.lines).toEqual([expect.stringMatching(reason)])
})

test('a handshake cannot be of any length', async () => {
  const network = await rawNetwork()
  const client = dial(network.port('a'))
  client.socket.write(varInt(2_000_000))
  await client.closed
  expect(network.logger.has('too long for its state')).toBe(true)
})

test('a backend that is down is named to the player and the operator', async () => {
  const relay = await startProxy({ hub: await freePort() })
  const client = dial(relay.port('hub'))
  client.send(handshake(769), LOGIN_START)
  expect((await client.rest()).join()).toMatch(/The server hub is down/)
  expect(relay.logger.lines).toEqual([expect.stringMatching(/ECONNREFUSED.*servers\.hub\.backend/)])
})

test('a login that takes too long ends, and a long configuration does not', async () => {
  const network = await rawNetwork({ limits: { loginSeconds: 1 } })
  const configuring = await network.join('a', { upTo: 'configuration' })
  const [mute, stuck] = [dial(network.port('a')), await network.join('a', { upTo: 'login' })]
  expect((await stuck.client.rest()).join()).toMatch(/took too long/)
  await mute.closed
  configuring.client.send(bytes(0x7f))
  expect(await configuring.server.next()).toEqual(bytes(0x7f))
})

test('past the connection limit a player is told so, until a place is free', async () => {
  const network = await rawNetwork({ limits: { maxConnections: 1 } })
  const first = await network.join('a')
  expect((await dial(network.port('b')).rest()).join()).toMatch(/too many connections/)
  first.client.socket.end()
  await until(() => network.edge.passages.size === 0)
  await network.join('b')
})

test('allow-from admits its ranges and nobody else', async () => {
  await (await rawNetwork({ server: { allowFrom: ['::1', '127.0.0.0/8'] } })).join('a')
  const network = await rawNetwork({ server: { allowFrom: ['127.0.0.2'] } })
  const stranger = dial(network.port('a'))
  stranger.send(handshake(769), LOGIN_START)
  await stranger.closed
  expect(network.backends.a.peers).toEqual([])
  expect(network.logger.has('servers.a.allow-from')).toBe(true)
})
