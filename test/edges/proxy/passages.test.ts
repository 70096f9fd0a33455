// A connection's life behind real proxies' habits: logins, switches, refusals, reloads and limits.
import { once } from 'node:events'
import { Agent, get } from 'node:http'
import { deflateSync } from 'node:zlib'
import { describe, expect, onTestFinished, test } from 'vitest'
import { Config } from '../../../src/daemon/config.ts'
import { BUILT_IN_IDS } from '../../../src/protocol/versions.ts'
import { CHANNEL, freePort, numbers, until } from '../../support/basics.ts'
import { CLI } from '../../support/command.ts'
import { dial, LOGIN_START, rawBackend, rawJoin, rawNetwork, startProxy } from '../../support/raw.ts'
import { ADMIN, launch, spawnRelay, startRelay, writeConfig } from '../../support/relay.ts'
import { statusOf } from '../../support/watching.ts'
import { bytes, frame, framed, handshake, plugin, text, varInt } from '../../support/wire.ts'

const MIB = 1024 * 1024
const MARK = bytes(0x7f)
const toClient = (data) => plugin(0x19, CHANNEL, data)
const toServer = (data) => plugin(0x14, CHANNEL, data)

async function kickOf(port, { protocol = 769, name = 'Alice' } = {}) {
  const client = dial(port)
  client.send(handshake(protocol), bytes(0, text(name)))
  return (await client.rest()).join()
}

test.each([764, 769, 776])(
  "on protocol %i the client's own channels are registered before the relay's",
  async (protocol) => {
    const { client, server, ids } = await (await rawNetwork()).join('a', { protocol, upTo: 'configuration' })
    const register = (names) => plugin(ids.configPayloadToServer, 'minecraft:register', names)
    client.send(register('fabric:registry/sync'))
    expect(await server.next()).toEqual(register('fabric:registry/sync'))
    server.send(bytes(ids.finishConfiguration))
    await client.next()
    client.send(MARK, bytes(ids.acknowledgeFinish))
    expect(await server.take(3)).toEqual([MARK, register(CHANNEL), bytes(ids.acknowledgeFinish)])
  },
)

test('a channel that is added during configuration waits for its end too', async () => {
  const network = await rawNetwork()
  const { client, server } = await network.join('a', { upTo: 'configuration' })
  network.proxy.intercept('late:sync', () => [])
  client.send(MARK)
  expect(await server.next()).toEqual(MARK)
})

test('only login responses that were asked for pass, each once', async () => {
  const { client, server } = await (await rawNetwork()).join('a', { upTo: 'login', threshold: -1 })
  const answer = (id, body) => bytes(2, varInt(id), 1, body)
  server.send(bytes(4, varInt(-5), text('velocity:player_info')), bytes(4, 8, text('mod:late')))
  await client.take(2)
  client.send(answer(7, 'unasked'), bytes(4, 'cookie'), answer(-5, 'real'), answer(-5, 'again'))
  expect(await server.next()).toEqual(answer(-5, 'real'))
  server.send(bytes(2, 'success'))
  await client.next()
  client.send(answer(7, 'unasked'), answer(8, 'late'), bytes(3))
  expect(await server.take(2)).toEqual([answer(8, 'late'), bytes(3)])
})

test.each([
  ['server', 'client', 9 * MIB],
  ['client', 'server', 9 * MIB],
  ['server', 'client', 128 * MIB],
])('a packet from the %s to the %s that inflates to %i bytes passes', async (from, to, size) => {
  const pair = await (await rawNetwork()).join('a')
  const large = framed(bytes(varInt(size), deflateSync(Buffer.alloc(size, 0x55))))
  pair[from].socket.write(large)
  expect((await pair[to].bytes(large.length))?.equals(large)).toBe(true)
})

test.each([5, 4, 46, 0])('protocol %i is told that 1.8 is the oldest, even with ids', async (protocol) => {
  const network = await rawNetwork({ protocols: { 5: BUILT_IN_IDS.get(47) } })
  expect(await kickOf(network.port('a'), { protocol })).toContain('The oldest is 1.8')
  expect(network.logger.lines).toEqual([expect.stringMatching(/1\.8 is the oldest that it can carry$/)])
})

describe('behind BungeeCord', () => {
  async function network(options) {
    const backend = await rawBackend()
    return { backend, ...(await startProxy({ lobby: await freePort(), up: backend.port }, options)) }
  }

  test('a refusal has the word that makes it try the next lobby', async () => {
    const { port } = await network({ proxy: 'bungeecord' })
    expect(await kickOf(port('lobby'))).toMatch(/lobby is down.*outdated/)
    expect(await kickOf(port('up'), { protocol: 9999 })).toContain('outdated')
    const full = await network({ proxy: 'bungeecord', limits: { maxConnections: 1 } })
    await rawJoin(full.port('up'), full.backend, { name: 'Bob' })
    expect((await dial(full.port('up')).rest()).join()).toMatch(/too many connections.*outdated/)
    expect(await kickOf((await network()).port('lobby'))).not.toContain('outdated')
  })

  test('a player who only tried to switch to a dead server is not sent to a lobby', async () => {
    const { port, backend } = await network({ proxy: 'bungeecord' })
    await rawJoin(port('up'), backend)
    expect(await kickOf(port('lobby'))).toMatch(/lobby is down\. Try again in a moment\."/)
  })

  test('the config names the proxy', async () => {
    const relay = await startRelay({ proxy: 'bungeecord', servers: { lobby: await freePort() } })
    expect(await kickOf(relay.port('lobby'))).toContain('outdated')
    const { path } = await writeConfig({ proxy: 'waterfall' })
    expect(() => new Config(path)).toThrow('must be "velocity", "bungeecord" or "gate"')
  })
})

test('a carrier that is switching servers is passed over, unless it is the last, or its switch fails', async () => {
  const network = await rawNetwork()
  const sender = await network.join('a', { name: 'Sender' })
  const [alice, bob] = [await network.join('b'), await network.join('b', { name: 'Bob' })]
  const arrives = async (at, data) => {
    sender.server.send(toClient(data))
    expect(await at.server.next()).toEqual(toServer(data))
  }
  await arrives(alice, 'first')
  const aliceSwitches = await network.join('a', { upTo: 'login' })
  await arrives(bob, 'while Alice leaves')
  await network.join('a', { upTo: 'login', name: 'Bob' })
  await arrives(alice, 'while both leave')
  aliceSwitches.client.socket.end()
  await until(() => network.edge.passages.size === 4)
  await arrives(alice, 'Alice stays')
})

test('unfinished frames count against the total limit, and healthy players stay', async () => {
  const network = await rawNetwork({ limits: { totalReadAheadBytes: 16 * MIB } })
  const { memory } = network.edge.context
  const healthy = await network.join('a', { threshold: -1 })
  const whole = frame(Buffer.alloc(2 * MIB - 1, 0x55))
  healthy.server.socket.write(whole.subarray(0, 100))
  const hogs = []
  for (const name of numbers(40)) {
    const hog = await network.join('b', { threshold: -1, name })
    await new Promise((resolve) => hog[name % 2 ? 'client' : 'server'].socket.write(whole.subarray(0, -1), resolve))
    hogs.push(hog)
    expect(memory.unfinished).toBeLessThanOrEqual(16 * MIB)
  }
  await until(() => hogs.filter(({ client }) => client.ended).length >= 32)
  healthy.server.socket.write(bytes(whole.subarray(100), whole))
  expect((await healthy.client.bytes(2 * whole.length))?.equals(bytes(whole, whole))).toBe(true)
  expect(network.logger.lines).toEqual([expect.stringContaining('limits.total-read-ahead-mib')])
  for (const { client, server } of hogs) for (const { socket } of [client, server]) socket.destroy()
  await until(() => memory.unfinished === 0)
})

test('a refused peer that never closes is destroyed', async () => {
  const network = await rawNetwork()
  const { client, server } = await network.join('a')
  client.socket.allowHalfOpen = server.socket.allowHalfOpen = true
  client.socket.write(bytes(0x80, 0x80, 0x80, 1))
  await Promise.all([once(client.socket, 'end'), once(server.socket, 'end')])
  expect(network.edge.passages.size).toBe(1)
  await until(() => network.edge.passages.size === 0)
})

test.each([
  ['127.0.0.1', 'localhost', 'hub'],
  ['localhost', '127.0.0.1', 'hub'],
  ['127.0.0.1', '0.0.0.0', 'renamed'],
  // Only dialling shows that these are one.
  ['127.0.0.1', '127.1', 'renamed'],
])(
  'a backend that is respelled from %s to %s as %s gets each message once, and never its own',
  async (from, to, name) => {
    const [hub, other] = [await rawBackend(), await rawBackend()]
    const listen = await freePort()
    const servers = (key, host) => ({
      servers: { [key]: { listen, backend: `${host}:${hub.port}` }, other: other.port },
    })
    const relay = await startRelay(servers('hub', from))
    const [before, outsider] = [await rawJoin(listen, hub), await rawJoin(relay.port('other'), other, { name: 'Out' })]
    await relay.reload(servers(name, to))
    const since = await rawJoin(listen, hub, { name: 'Bob' })
    since.server.send(toClient('own'))
    expect(await outsider.server.next()).toEqual(toServer('own'))
    outsider.server.send(toClient('once'))
    expect(await before.server.next()).toEqual(toServer('once'))
    since.client.send(MARK)
    expect(await since.server.next()).toEqual(MARK)
    const { backends } = await statusOf(relay)
    expect(backends[0]).toMatchObject({ name, players: 2, backend: `${to}:${hub.port}` })
    expect([backends.length, relay.logger.lines]).toEqual([2, []])
  },
)

test('in a drain the next relay can start, and the players show until they leave', async () => {
  const backend = await rawBackend()
  const settings = { servers: { hub: { listen: await freePort(), backend: backend.port } } }
  const config = await writeConfig({ ...settings, limits: { 'drain-seconds': 3600 } })
  const relay = await spawnRelay(config.path)
  const players = [await rawJoin(relay.port('hub'), backend), await rawJoin(relay.port('hub'), backend)]
  const agent = new Agent({ keepAlive: true, maxSockets: 1 })
  onTestFinished(() => agent.destroy())
  const onOpenConnection = async (route) => {
    const headers = { authorization: `Bearer ${ADMIN}` }
    const [response] = await once(get(`http://127.0.0.1:${config.linkPort}/${route}`, { agent, headers }), 'response')
    return (await response.toArray()).join('')
  }
  const shown = async () => JSON.parse(await onOpenConnection('status')).backends[0].players
  expect(await shown()).toBe(2)
  relay.child.kill('SIGTERM')
  await relay.says('Stopping')
  expect([await shown(), await onOpenConnection('healthz')]).toEqual([2, 'stopping\n'])
  const next = launch(process.execPath, [CLI, 'relay', '--config', config.path])
  await until(async () => (await shown()) === 2 && next.output)
  await next.says('craftbus relay ready')
  players[0].client.socket.end()
  await until(async () => (await shown()) === 1)
  players[1].client.socket.end()
  expect(await relay.exited).toBe(0)
})

test('a server that a reload removed shows until its players leave', async () => {
  const backend = await rawBackend()
  const relay = await startRelay({ servers: { hub: backend.port } })
  const player = await rawJoin(relay.port('hub'), backend)
  await relay.reload({})
  const shown = async () => (await statusOf(relay)).backends
  expect(await shown()).toMatchObject([{ name: 'hub', listen: '', players: 1 }])
  player.client.socket.end()
  await until(async () => (await shown()).length === 0)
})

// One descriptor apart, so that both the accept and the dial come to be the one that fails.
test.each([400, 401])('at a limit of %i file descriptors, the limit is blamed and not the backend', async (limit) => {
  const backend = await rawBackend()
  const { path } = await writeConfig({ servers: { hub: backend.port } })
  const relay = launch('sh', ['-c', `ulimit -n ${limit}; exec "$@"`, 'sh', process.execPath, CLI, 'relay', '-c', path])
  await relay.says('craftbus relay ready')
  const port = Number(/hub=\S+:(\d+)/.exec(relay.output)[1])
  for (let admitted = true; admitted; ) {
    const client = dial(port)
    client.send(handshake(769), LOGIN_START)
    admitted = await Promise.race([backend.accept(), client.closed])
  }
  await relay.says('ulimit -n')
  expect(relay.output).not.toContain('is down')
})

test.each(['is down', 'hangs up', 'answers'])(
  'a ping is reset, as BungeeCord needs, only if it gets no answer: the backend %s',
  async (how) => {
    const backend = await rawBackend()
    const relay = await startProxy({ a: how === 'is down' ? await freePort() : backend.port })
    const client = dial(relay.port('a'))
    let error
    client.socket.on('error', ({ code }) => {
      error = code
    })
    client.send(handshake(769, 1), bytes(0))
    if (how !== 'is down') {
      const server = await backend.accept()
      await server.take(2)
      if (how === 'answers') server.send(bytes(0, text('{}')))
      server.socket.end()
    }
    expect([(await client.rest()).length, error]).toEqual(how === 'answers' ? [1, undefined] : [0, 'ECONNRESET'])
  },
)
