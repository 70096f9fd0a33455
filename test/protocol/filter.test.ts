// What may and may not pass, on real sockets.
import { createRequire } from 'node:module'
import { constants, deflateSync, gzipSync } from 'node:zlib'
import fc from 'fast-check'
import minecraftData from 'minecraft-data'
import { describe, expect, test } from 'vitest'
import { BUILT_IN_IDS } from '../../src/protocol/versions.ts'
import { CHANNEL, until } from '../support/basics.ts'
import { dial, LOGIN_START, rawNetwork } from '../support/raw.ts'
import { bytes, frame, framed, handshake, plugin, text, varInt } from '../support/wire.ts'

const MARK = bytes(0x7f, 'mark')

/** Writes the pieces on separate turns of the event loop, so that the relay reads them separately. */
async function dribble(socket, data, cuts) {
  const points = [0, ...cuts.map((cut) => cut % (data.length + 1)).sort((a, b) => a - b), data.length]
  for (let i = 1; i < points.length; i++) {
    socket.write(data.subarray(points[i - 1], points[i]))
    await new Promise((resolve) => setImmediate(() => setImmediate(resolve)))
  }
}

test.each([-1, 256, 0])('every protocol from 1.8 to 26.3 registers and relays, at threshold %i', async (threshold) => {
  const network = await rawNetwork()
  expect([...BUILT_IN_IDS.keys()]).toEqual(expect.arrayContaining([47, 108, 110, 485, 760, 768, 772, 776, 777]))
  for (const protocol of BUILT_IN_IDS.keys()) {
    const [a, b] = [await network.join('a', { protocol, threshold }), await network.join('b', { protocol, threshold })]
    const { payloadToServer, payloadToClient, configPayloadToServer } = a.ids
    const register = protocol < 393 ? 'REGISTER' : 'minecraft:register'
    expect(a.registered).toEqual(plugin(protocol < 764 ? payloadToServer : configPayloadToServer, register, CHANNEL))
    const bodies = [bytes('not even a message'), Buffer.alloc(32_767, protocol)]
    a.server.send(...bodies.map((body) => plugin(payloadToClient, CHANNEL, body)), MARK)
    expect(await a.client.next()).toEqual(MARK)
    for (const body of bodies) expect((await b.server.next()).equals(plugin(payloadToServer, CHANNEL, body))).toBe(true)
    for (const { client } of [a, b]) client.socket.end()
    await Promise.all([a.client.closed, b.client.closed])
  }
})

test('any stream, cut anywhere, comes out identical but for bus traffic, however that is spelled', async () => {
  const network = await rawNetwork()
  const packet = fc.record({
    kind: fc.constantFrom('other', 'other', 'plugin', 'bus', 'bus', 'empty'),
    id: fc.integer({ min: 0x47, max: 0x64 }),
    channel: fc.mixedCase(fc.constant(CHANNEL)),
    nearMiss: fc.constantFrom('myplugin:syn', 'myplugin:sync2', 'sync', '', 'x'.repeat(300)),
    body: fc.oneof(
      fc.uint8Array({ maxLength: 40 }),
      fc.nat(5000).map((size) => Buffer.alloc(size, `${size}`)),
    ),
    widths: fc.tuple(...[3, 5, 5, 5].map((max) => fc.oneof(fc.constant(1), fc.integer({ min: 1, max })))),
    deflate: fc.option(fc.record({ level: fc.nat(9), strategy: fc.nat(4) })),
  })
  const shape = fc.record({
    protocol: fc.constantFrom(47, 340, 754, 763, 764, 769, 776),
    threshold: fc.constantFrom(-1, 0, 256),
    upTo: fc.constantFrom('configuration', 'world', 'play'),
  })
  const property = fc.asyncProperty(
    shape,
    fc.boolean(),
    fc.array(packet, { maxLength: 12 }),
    fc.array(fc.nat(), { maxLength: 12 }),
    async (how, up, packets, cuts) => {
      const { client, server, ids } = await network.join('a', how)
      const configuring = how.upTo === 'configuration' && how.protocol >= 764
      const payloadId = ids[`${configuring ? 'configPayload' : 'payload'}To${up ? 'Server' : 'Client'}`]
      const frames = packets.map(({ kind, id, channel, nearMiss, body, widths, deflate }) => {
        if (kind === 'empty') return bytes(0)
        const name = text(kind === 'plugin' ? nearMiss : channel, widths[3])
        const inner = bytes(varInt(kind === 'other' ? id : payloadId, widths[2]), name, body)
        if (how.threshold < 0) return framed(inner, widths[0])
        return framed(
          bytes(varInt(deflate ? inner.length : 0, widths[1]), deflate ? deflateSync(inner, deflate) : inner),
          widths[0],
        )
      })
      const end = frame(MARK, how.threshold)
      const expected = bytes(...frames.filter((_, i) => packets[i].kind !== 'bus'), end)
      const [from, to] = up ? [client, server] : [server, client]
      await dribble(from.socket, bytes(...frames, end), cuts)
      from.socket.end()
      expect((await to.bytes(expected.length))?.equals(expected)).toBe(true)
      expect(await to.bytes(1)).toBeNull()
    },
  )
  await fc.assert(property, { seed: 6, numRuns: 400 })
})

test('arbitrary bytes from either side, in any state, harm no other connection', async () => {
  const network = await rawNetwork()
  const bystander = await network.join('a')
  const noise = fc.uint8Array({ maxLength: 60 })
  const nearlyValid = fc.tuple(
    fc.constantFrom(0, 1, 2, 3, 4, 0x0e, 0x14, 0x19, 0x2c, 0x70),
    noise,
    fc.constantFrom(-1, 0, 256),
  )
  const garbage = fc.array(
    fc.oneof(
      noise,
      nearlyValid.map(([id, body, threshold]) => frame(bytes(id, body), threshold)),
    ),
    { maxLength: 4 },
  )
  const state = fc.constantFrom('start', 'login', 'configuration', 'world', 'play')
  const property = fc.asyncProperty(state, garbage, garbage, async (upTo, up, down) => {
    const { client, server } =
      upTo === 'start' ? { client: dial(network.port('a')) } : await network.join('b', { upTo })
    server?.socket.end(bytes(...down))
    client.socket.end(bytes(...up))
    await client.closed
    bystander.client.send(MARK)
    // Garbage can be a valid bus message, which is then rightly delivered.
    while (!(await bystander.server.next()).equals(MARK));
  })
  await fc.assert(property, { seed: 7, numRuns: 400 })
  expect(network.logger.errors).toEqual([])
  await until(() => network.edge.passages.size === 1)
})

const captures = createRequire(import.meta.url)('minecraft-packets').pc

test.each(Object.keys(captures))('every captured packet of %s passes unchanged', async (version) => {
  const network = await rawNetwork()
  const packets = Object.values(captures[version]['from-server']).flatMap((samples) =>
    samples.filter((each) => each?.raw).map(({ raw }) => raw),
  )
  expect(packets.length).toBeGreaterThan(50)
  for (const threshold of [256, -1]) {
    const { client, server } = await network.join('a', { protocol: minecraftData(version).version.version, threshold })
    const stream = Buffer.concat(packets.map((packet) => frame(packet, threshold)))
    server.socket.end(stream)
    expect((await client.bytes(stream.length))?.equals(stream)).toBe(true)
  }
})

describe('a forgery', () => {
  const forged = plugin(0x14, CHANNEL, 'forged')

  test('sent straight behind Login Start is judged in the state that the backend will read it in', async () => {
    const network = await rawNetwork()
    const client = dial(network.port('a'))
    client.socket.write(
      bytes(frame(handshake(763)), frame(LOGIN_START), frame(plugin(0x0d, CHANNEL, 'x'), 256), frame(MARK, 256)),
    )
    const server = await network.backends.a.accept()
    await server.take(2)
    server.socket.write(bytes(frame(bytes(3, varInt(256))), frame(bytes(2, 'success'), 256)))
    server.threshold = 256
    expect(await server.next()).toEqual(MARK)
    expect(network.outcomes).toEqual(['a from-client'])
  })

  test('cannot hide behind an acknowledgement that nobody asked for', async () => {
    const network = await rawNetwork()
    const playing = await network.join('a')
    playing.client.send(bytes(playing.ids.acknowledgeConfiguration), forged)
    expect(await playing.server.rest()).toEqual([])

    const { client, server, ids } = await network.join('a', { upTo: 'configuration' })
    client.send(MARK, bytes(ids.acknowledgeFinish), plugin(ids.configPayloadToServer, CHANNEL, 'forged'))
    client.socket.end()
    expect(await server.rest()).toEqual([MARK])
  })

  test('is still caught while the backend has started a configuration that the client has not acknowledged', async () => {
    const { client, server, ids } = await (await rawNetwork()).join('a')
    server.send(bytes(ids.startConfiguration))
    await client.next()
    client.send(forged, bytes(ids.acknowledgeConfiguration), plugin(ids.configPayloadToServer, CHANNEL, 'x'), MARK)
    expect(await server.take(2)).toEqual([bytes(ids.acknowledgeConfiguration), MARK])
  })

  test.each([
    ['in gzip', bytes(varInt(forged.length), gzipSync(forged))],
    ['with a false size', bytes(1, deflateSync(forged))],
    [
      'without its checksum',
      bytes(varInt(forged.length), deflateSync(forged, { finishFlush: constants.Z_SYNC_FLUSH })),
    ],
    ['with a six-byte id', bytes(0, 0x94, 0x80, 0x80, 0x80, 0x80, 0, forged.subarray(1))],
    ['with an id that overflows', bytes(0, 0x94, 0x80, 0x80, 0x80, 0x70, forged.subarray(1))],
    [
      'that inflates to 8 MiB',
      bytes(varInt(2 ** 23), deflateSync(bytes(forged, Buffer.alloc(2 ** 23 - forged.length)))),
    ],
  ])('%s does not reach the backend', async (_, body) => {
    const { client, server } = await (await rawNetwork()).join('a')
    client.socket.end(framed(body))
    expect(await server.bytes(1)).toBeNull()
  })

  test('on a channel in the default namespace is caught without it', async () => {
    const { client, server } = await (await rawNetwork({ channels: ['minecraft:sync'] })).join('a')
    client.send(plugin(0x14, 'sync', 'x'), plugin(0x14, ':sync', 'x'), MARK)
    expect(await server.next()).toEqual(MARK)
  })

  test('cannot ride on a status ping', async () => {
    const network = await rawNetwork()
    const client = dial(network.port('a'))
    client.send(handshake(769, 1), forged)
    expect(await (await network.backends.a.accept()).rest()).toEqual([handshake(769, 1)])
  })
})

describe('registration', () => {
  test.each([
    [769, 'minecraft:unregister'],
    [769, 'unregister'],
    [769, ':unregister'],
    [340, 'UNREGISTER'],
  ])('on protocol %i, %s loses the bus channel and keeps the others', async (protocol, name) => {
    const { client, server, ids } = await (await rawNetwork()).join('a', { protocol })
    const unregister = (...names) => plugin(ids.payloadToServer, name, names.join('\0'))
    const long = `mod:${'é'.repeat(300)}`
    client.send(unregister(CHANNEL, ''), unregister('a:b', 'MyPlugin:Sync', long), unregister('c:d', ''), MARK)
    expect(await server.take(3)).toEqual([unregister('a:b', long), unregister('c:d', ''), MARK])
  })

  test('an unregister with thousands of names is dropped unread', async () => {
    const { client, server } = await (await rawNetwork()).join('a')
    client.send(plugin(0x14, 'minecraft:unregister', `${'a\0'.repeat(16_000)}${CHANNEL}`), MARK)
    expect(await server.next()).toEqual(MARK)
  })

  test("a later channel is registered with players who are online, unless Paper's limit would kick them", async () => {
    const network = await rawNetwork({ channels: [CHANNEL, 'late:sync'] })
    network.relays[1].unregister()
    const [plain, modded] = [await network.join('a'), await network.join('a')]
    modded.client.send(
      plugin(0x14, 'minecraft:register', Array.from({ length: 127 }, (_, i) => `mod:c${i}`).join('\0')),
    )
    await modded.server.next()
    network.relays[1].register()
    expect(await plain.server.next()).toEqual(plugin(0x14, 'minecraft:register', 'late:sync'))
    modded.client.send(MARK)
    expect(await modded.server.next()).toEqual(MARK)
  })

  test('a client from before 1.13 does not carry a long channel, and never sees its shortened name', async () => {
    const long = 'averylongplugin:synchronise'
    const network = await rawNetwork({ channels: [long] })
    const [old, modern] = [await network.join('a', { protocol: 47 }), await network.join('b')]
    old.server.send(plugin(old.ids.payloadToClient, long.slice(0, 20), 'x'), MARK)
    expect(await old.client.next()).toEqual(MARK)
    expect(await modern.server.next()).toEqual(plugin(0x14, long, 'x'))
    modern.server.send(plugin(0x19, long, 'y'))
    await until(() => network.outcomes.includes('a old-client'))
  })
})

describe('openings', () => {
  const pingHost = bytes(0xfe, 1, 0xfa, 0, 11, Buffer.from('MC|PingHost', 'utf16le').swap16(), 0, 9, Buffer.alloc(9, 1))
  const proxyV2 = bytes('\r\n\r\n\0\r\nQUIT\n', 0x21, 0x11, 0, 12, Buffer.alloc(12, 7))
  const login = bytes(frame(handshake(769)), frame(LOGIN_START))

  test.each([
    ['a 1.3 ping', bytes(0xfe)],
    ['a 1.5 ping', bytes(0xfe, 1)],
    ['a 1.6 ping', pingHost],
    ['a status ping of an unknown version', bytes(frame(handshake(9999, 1)), frame(bytes(0)))],
    ['a status ping of version -1', bytes(frame(handshake(-1, 1)), frame(bytes(0)))],
  ])('%s and its answer pass', async (_, opening) => {
    const network = await rawNetwork()
    const client = dial(network.port('a'))
    await dribble(client.socket, opening, [1, 4])
    const server = await network.backends.a.accept()
    expect(await server.bytes(opening.length)).toEqual(opening)
    server.socket.end(bytes(0xff, 0xff, 0xff, 0xff))
    expect(await client.bytes(4)).toEqual(bytes(0xff, 0xff, 0xff, 0xff))
  })

  test.each([
    ['a 254-byte handshake', bytes(frame(handshake(769, 2, 'h'.repeat(246))), frame(LOGIN_START))],
    ['a transfer', bytes(frame(handshake(769, 3)), frame(LOGIN_START))],
    ['forwarded data in the host', bytes(frame(handshake(769, 2, `h\0${'€'.repeat(32_000)}`)), frame(LOGIN_START))],
    ['a PROXY v1 header', bytes('PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n', login)],
    ['a PROXY v2 header', bytes(proxyV2, login)],
  ])('a login with %s passes, and is filtered', async (_, opening) => {
    const network = await rawNetwork()
    const client = dial(network.port('a'))
    await dribble(client.socket, opening, [1, 2, 9, 15])
    const server = await network.backends.a.accept()
    expect((await server.bytes(opening.length)).equals(opening)).toBe(true)
    server.send(bytes(2, 'success'), plugin(1, CHANNEL, 'secret'), MARK)
    expect(await client.take(2)).toEqual([bytes(2, 'success'), MARK])
  })

  test('an unknown version is refused with a reason, until its ids are supplied', async () => {
    const ids = { ...BUILT_IN_IDS.get(776), payloadToServer: 0x55 }
    const network = await rawNetwork({ protocols: { 900: ids } })
    const client = dial(network.port('a'))
    client.send(handshake(901, 2, 'host\0forwarding-secret'), LOGIN_START)
    expect((await client.next()).toString()).toMatch(/does not support your Minecraft version/)
    expect(network.logger.lines).toEqual([expect.stringContaining('[protocols.901]')])
    expect(network.logger.has('forwarding-secret')).toBe(false)
    expect(network.backends.a.peers).toEqual([])

    const known = await network.join('a', { protocol: 900, ids })
    known.client.send(plugin(0x55, CHANNEL, 'x'), MARK)
    expect(await known.server.next()).toEqual(MARK)
  })

  test("1.8's Set Compression in play is followed", async () => {
    const { client, server } = await (await rawNetwork()).join('a', { protocol: 47, threshold: -1 })
    server.send(bytes(0x46, 64))
    await client.next()
    client.threshold = server.threshold = 64
    client.send(plugin(0x17, CHANNEL, 'x'.repeat(100)), MARK)
    expect(await server.next()).toEqual(MARK)
  })
})
