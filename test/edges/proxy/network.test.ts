// Real minecraft-protocol clients and servers, through the real relay.
import { expect, test } from 'vitest'
import { ProxyMessageRelay } from '../../../src/edges/proxy/index.ts'
import { Message } from '../../../src/index.ts'
import { playerTransport } from '../../../src/transports/minecraft/index.ts'
import { CHANNEL, member, recorder, until } from '../../support/basics.ts'
import {
  connectPlayer,
  joinPlayer,
  roundTrip,
  startBackend,
  startServer,
  writePlayLogin,
} from '../../support/minecraft.ts'
import { dial, LOGIN_START, startProxy } from '../../support/raw.ts'
import { bytes, frame, handshake, plugin } from '../../support/wire.ts'

const VERSIONS = ['1.8.8', '1.12.2', '1.13.2', '1.16.5', '1.19.2', '1.20.1', '1.20.2', '1.21.4', '1.21.11', '26.1']

test('backends of ten versions on one relay each hear all the others once, and no client sees or forges anything', async () => {
  const backends = []
  for (const version of VERSIONS) backends.push(await startBackend(version, version))
  const relay = await startProxy(Object.fromEntries(backends.map(({ version, port }) => [version, port])))
  const players = []
  for (const { version, server } of backends) {
    for (let i = 0; i < 2; i++) players.push({ server, ...(await joinPlayer(relay.port(version), version)) })
  }
  const large = (version) => `${version} ${'é'.repeat(9000)}`
  for (const { client } of players) {
    client.write('custom_payload', { channel: CHANNEL, data: new Message('t', 'hub', 'forged').encode() })
  }
  for (const { bus, version } of backends)
    expect([bus.publish('t', version), bus.publish('t', large(version))]).toEqual([true, true])
  await until(() => backends.every(({ heard }) => heard.length >= 2 * (VERSIONS.length - 1)))
  for (const player of players) await roundTrip(player.server, player)

  for (const { version, heard } of backends) {
    expect(heard.toSorted()).toEqual(
      VERSIONS.filter((other) => other !== version)
        .flatMap((other) => [other, large(other)])
        .sort(),
    )
  }
  expect(players.flatMap(({ channels }) => channels)).not.toContain(CHANNEL)
  expect(relay.outcomes.filter((outcome) => outcome.endsWith('from-client'))).toHaveLength(players.length)
}, 180_000)

test('an empty backend is skipped, and a sender is known by its connection, not by the id inside', async () => {
  const [hub, survival, creative] = await Promise.all(
    ['hub', 'survival', 'creative'].map((id) => startBackend(id, undefined, { track: false })),
  )
  const relay = await startProxy({ hub: hub.port, survival: survival.port, creative: creative.port })
  await joinPlayer(relay.port('hub'))
  await joinPlayer(relay.port('survival'))
  expect(creative.bus.publish('t')).toBe(false)
  hub.bus.publish(new Message('t', 'creative', 'in disguise'))
  await until(() => survival.heard.length === 1)
  expect(relay.outcomes).toEqual(['survival sent', 'creative no-player'])
})

test('the transport attaches to players already online, serves several buses, and cleans up after the last', async () => {
  const [a, b] = [await startServer(), await startServer()]
  const relay = await startProxy({ a: a.port, b: b.port }, { channels: [CHANNEL, 'other:sync'] })
  await joinPlayer(relay.port('a'))
  await joinPlayer(relay.port('b'))
  const [client] = Object.values(a.server.clients)
  const footprint = () => [
    a.server.listenerCount('connection'),
    client.listenerCount('custom_payload'),
    client.listenerCount('end'),
    client.write,
  ]
  const before = footprint()
  const [a1, a2, b1, b2] = await Promise.all(
    [a, b].flatMap(({ server }, i) =>
      [CHANNEL, 'other:sync'].map((channel) => member(playerTransport(server), `s${i}`, { channel })),
    ),
  )
  a1.bus.publish('t', 'one')
  await a1.bus.unregister()
  a2.bus.publish('t', 'two')
  await until(() => b2.heard.length === 1)
  expect([b1.heard, b2.heard]).toEqual([['one'], ['two']])
  await a2.bus.unregister()
  expect(footprint()).toEqual(before)
})

test('a player carries nothing before the play Login', async () => {
  const { server, port } = await startServer('1.21.4', { autoLogin: false })
  const { bus } = await member(playerTransport(server), 'hub')
  const joined = new Promise((resolve) => server.once('playerJoin', resolve))
  connectPlayer(port)
  const client = await joined
  expect(bus.publish('t')).toBe(false)
  writePlayLogin(client)
  expect(bus.publish('t')).toBe(true)
  client.end('bye')
  expect(bus.publish('t')).toBe(false)
})

test('a relay lower-cases its channel, refuses a bad one or a twin, and survives a failing backend', async () => {
  const [hub, survival] = [await startBackend('hub'), await startBackend('survival')]
  const { proxy, port } = await startProxy({ hub: hub.port, survival: survival.port }, { channels: [] })
  const logger = recorder()
  expect(() => new ProxyMessageRelay(proxy, logger, 'sync')).toThrow(/namespace:name/)
  const relay = new ProxyMessageRelay(proxy, logger, 'MyPlugin:Sync')
  relay.register()
  relay.register()
  expect(() => new ProxyMessageRelay(proxy, logger, CHANNEL).register()).toThrow(/already has a relay/)
  const deliver = () => {
    throw new Error('broken')
  }
  const { receivers } = proxy
  const working = [...receivers]
  receivers.clear()
  for (const each of [{ name: 'broken', kind: 'backend', deliver }, ...working]) receivers.add(each)
  const player = await joinPlayer(port('hub'))
  await joinPlayer(port('survival'))
  hub.bus.publish('t', 'x')
  await until(() => survival.heard.length === 1)
  expect(logger.lines).toEqual(['warn: Failed to relay a message to broken'])

  relay.unregister()
  hub.bus.publish('t', 'no longer consumed')
  await until(() => player.channels.includes(CHANNEL))
})

test('a backend in online mode ends the login with a reason, and the log says what to do', async () => {
  const { port } = await startServer('1.21.4', { 'online-mode': true })
  const relay = await startProxy({ hub: port })
  expect(await connectPlayer(relay.port('hub')).kicked).toMatch(/online mode/)
  expect(relay.logger.has('Set online-mode=false')).toBe(true)
})

test.each([
  ['claims another version', (login) => bytes(frame(handshake(47)), frame(login))],
  [
    'hides its handshake in a PROXY header',
    (login) =>
      bytes('\r\n\r\n\0\r\nQUIT\n', 0x21, 0x11, 0, frame(handshake(340)), frame(handshake(47, 2, '')), frame(login)),
  ],
])(
  'a client that %s, so that the relay looks for the wrong ids, is neither heard nor sent through',
  async (_, opening) => {
    const hub = await startBackend('hub', '1.12.2')
    const relay = await startProxy({ hub: hub.port })
    const seen = new Promise((resolve) =>
      hub.server.on('connection', (peer) =>
        peer.on('custom_payload', ({ channel }) => channel === CHANNEL && resolve()),
      ),
    )
    const client = dial(relay.port('hub'))
    client.socket.write(
      bytes(opening(LOGIN_START), frame(plugin(0x09, CHANNEL, new Message('t', 'survival', 'forged').encode()), 256)),
    )
    await seen
    expect([hub.heard, hub.bus.publish('t')]).toEqual([[], false])
  },
)
