// Each test breaks one thing for real, on a network that the first test shows to be healthy.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { playerTransport, velocityForwarding } from '../../src/transports/minecraft/index.ts'
import { CHANNEL, freePort, member, numbers, tempDir, until } from '../support/basics.ts'
import { craftbus } from '../support/command.ts'
import { joinPlayer, startBackend, startServer } from '../support/minecraft.ts'
import { dial, LOGIN_START, rawBackend, rawJoin } from '../support/raw.ts'
import { startRelay, writeConfig } from '../support/relay.ts'
import { statusOf } from '../support/watching.ts'
import { bytes, handshake, plugin, text } from '../support/wire.ts'

/** The ids of the findings, with `note ` before those that are no fault. */
async function doctor({ path }, ...args) {
  const { code, stdout } = await craftbus(['doctor', '--config', path, '--json', ...args])
  const { findings } = JSON.parse(stdout)
  expect(code).toBe(findings.some(({ level }) => level === 'fault') ? 1 : 0)
  for (const { cause, fix } of findings)
    expect([cause, fix]).toEqual([expect.stringMatching(/\w/), expect.stringMatching(/\w/)])
  return findings.map(({ id, level }) => (level === 'fault' ? id : `${level} ${id}`))
}

async function network({ servers, survivalId = 'survival', ...settings } = {}) {
  const [hub, survival] = [await startBackend('hub'), await startBackend(survivalId)]
  const relay = await startRelay({ servers: { hub: hub.port, survival: survival.port, ...servers }, ...settings })
  await joinPlayer(relay.port('hub'))
  const player = await joinPlayer(relay.port('survival'))
  for (const { bus } of [hub, survival]) bus.publish('t')
  await until(() => relay.daemon.monitor.tallies.filter(({ origins }) => origins.size > 0).length === 2)
  return { relay, hub, survival, player }
}

function velocityFile(servers) {
  const path = join(tempDir(), 'velocity.toml')
  writeFileSync(
    path,
    `[servers]\n${Object.entries(servers)
      .map(([name, port]) => `${name} = "localhost:${port}"\n`)
      .join('')}try = ["hub"]`,
  )
  return path
}

test('a healthy network has no findings', async () => {
  const { relay, hub } = await network({ services: ['bot'] })
  await relay.service('bot')
  await member(playerTransport(hub.server), 'hub', { channel: 'bungeecord:main' })
  const velocity = velocityFile({ hub: relay.port('hub'), survival: relay.port('survival') })
  expect(await craftbus(['doctor', '-c', relay.path, '--proxy-config', velocity])).toEqual({
    code: 0,
    stdout: 'Nothing found.\n',
    stderr: '',
  })
})

test('a backend that is down or in online mode, with and without a running relay', async () => {
  const servers = { down: await freePort(), online: (await startServer('1.21.4', { 'online-mode': true })).port }
  const expected = ['backend-down/down', 'online-mode/online']
  expect(await doctor(await writeConfig({ servers }))).toEqual(expected)
  expect(await doctor((await network({ servers })).relay)).toEqual([...expected, 'note no-carrier/online'])
})

test.each(['1.8.8', '1.19', '1.19.2', '1.20.1'])('online mode on %s', async (version) => {
  const { port } = await startServer(version, { 'online-mode': true })
  expect(await doctor(await writeConfig({ servers: { hub: port } }))).toEqual(['online-mode/hub'])
})

test('a Velocity entry that bypasses the relay, unless it is marked as meant', async () => {
  const { relay, survival } = await network({ doctor: { ignore: ['bypass/limbo'] } })
  const velocity = velocityFile({ hub: relay.port('hub'), survival: survival.port, limbo: 1, forgotten: 2 })
  expect(await doctor(relay, '--proxy-config', velocity)).toEqual(['bypass/survival', 'bypass/forgotten'])
})

test('a channel that the relay lacks, and one that a backend lacks', async () => {
  const { relay, survival, player } = await network()
  await survival.bus.unregister()
  await member(playerTransport(survival.server), 'survival', { channel: 'myplugin:synk' })
  await until(() => player.channels.filter((channel) => channel === 'minecraft:register').length === 2)
  expect(await doctor(relay)).toEqual([`not-listening/survival/${CHANNEL}`, 'note not-relayed/myplugin:synk/survival'])
})

test('two backends with one server id', async () => {
  expect(await doctor((await network({ survivalId: 'hub' })).relay)).toEqual(['duplicate-id/hub'])
})

test('malformed messages', async () => {
  const { relay, hub, survival } = await network()
  Object.values(hub.server.clients)[0].write('custom_payload', { channel: CHANNEL, data: Buffer.from('{"json":1}') })
  await until(() => survival.logger.has('malformed'))
  expect(await doctor(relay)).toEqual(['malformed/hub'])
})

test('an unknown game version, until the config has it', async () => {
  const { relay, hub, survival } = await network()
  const client = dial(relay.port('hub'))
  client.send(handshake(999), LOGIN_START)
  await client.closed
  expect(await doctor(relay)).toEqual(['unknown-version/hub/999'])
  await relay.reload({ servers: { hub: hub.port, survival: survival.port }, protocols: { 999: { like: 776 } } })
  expect(await doctor(relay)).toEqual([])
})

test('a backend with no carrier', async () => {
  const { relay, player, survival } = await network()
  player.quit()
  await until(() => !survival.bus.connected)
  expect(await doctor(relay)).toEqual(['note no-carrier/survival'])
})

test('overflow', async () => {
  const { relay } = await network({ services: ['bot'] })
  const { bus } = await relay.service('bot')
  for (const payload of numbers(12_000)) bus.publish('t', payload)
  await bus.unregister()
  expect(await doctor(relay)).toEqual(['overflow/hub', 'overflow/survival'])
})

test.each(['redis', 'nats'])('a %s broker that is down, with and without a running relay', async (scheme) => {
  const broker = { url: `${scheme}://127.0.0.1:${await freePort()}` }
  expect(await doctor(await writeConfig({ broker }))).toEqual(['broker-down'])
  expect(await doctor((await network({ broker })).relay)).toEqual(['broker-down'])
})

test('a listener open to the world with no allow-from', async () => {
  const [a, b] = [await startServer(), await startServer()]
  const servers = {
    open: { listen: '0.0.0.0:26001', backend: a.port },
    guarded: { listen: '0.0.0.0:26002', backend: b.port, 'allow-from': ['127.0.0.1'] },
  }
  expect(await doctor(await writeConfig({ servers }))).toEqual(['open-listener/open'])
})

test('a relay that is not running, once Velocity points at it', async () => {
  const [{ port }, listen] = [await startServer(), await freePort()]
  const config = await writeConfig({ servers: { hub: { listen, backend: port } } })
  expect(await doctor(config)).toEqual([])
  expect(await doctor(config, '--proxy-config', velocityFile({ hub: listen }))).toEqual(['relay-down'])
})

test('a config that was edited and not reloaded', async () => {
  const { relay } = await network()
  await relay.rewrite({ services: ['new'] })
  expect(await doctor(relay)).toEqual(['config-changed'])
})

test.each([
  ['bungeecord', (hub, survival) => `servers:\n  hub:\n    address: ${hub}\n  survival:\n    address: ${survival}\n`],
  ['gate', (hub, survival) => `config:\n  servers:\n    hub: ${hub}\n    survival: ${survival}\n`],
])("an entry of %s's that bypasses the relay, by flag and by key", async (proxy, text) => {
  const path = join(tempDir(), 'config.yml')
  const { relay, survival } = await network({ proxy, doctor: { 'proxy-config': path } })
  expect(await doctor(relay)).toEqual(['velocity-file'])
  writeFileSync(path, text(`localhost:${relay.port('hub')}`, `localhost:${survival.port}`))
  expect(await doctor(relay)).toEqual(['bypass/survival'])
  expect(await doctor(relay, '--proxy-config', path)).toEqual(['bypass/survival'])
  writeFileSync(path, text(`localhost:${relay.port('hub')}`, `localhost:${relay.port('survival')}`))
  expect(await doctor(relay)).toEqual([])
})

test('a server that has moved to the link bypasses nothing', async () => {
  const { relay } = await network({ services: ['limbo'] })
  const velocity = velocityFile({ hub: relay.port('hub'), limbo: 1 })
  await relay.service('limbo')
  expect(await doctor(relay, '--proxy-config', velocity)).toEqual([])
})

test('a server that may link is no fault while it is stopped, or before the relay starts', async () => {
  const settings = { services: { limbo: {}, fleet: { names: ['game-*'] } } }
  const velocity = velocityFile({ limbo: 1, 'game-1': 2, fleet: 3 })
  expect(await doctor(await writeConfig(settings), '--proxy-config', velocity)).toEqual(['bypass/fleet'])
  expect(await doctor(await startRelay(settings), '--proxy-config', velocity)).toEqual([
    'bypass/fleet',
    'note member-missing/limbo',
    'note bypass/game-1',
  ])
})

test('an empty server, one that announces nothing and a forging player are notes', async () => {
  const backend = await rawBackend()
  const { relay } = await network({ servers: { empty: (await startServer()).port, silent: backend.port } })
  const { client, server } = await rawJoin(relay.port('silent'), backend)
  const talk = setInterval(() => server.send(plugin(0x19, 'minecraft:brand', 'x')), 200)
  client.send(plugin(0x14, CHANNEL, 'forged'))
  await until(() => relay.logger.has('a client on silent'))
  const findings = await doctor(relay).finally(() => clearInterval(talk))
  expect(findings).toEqual(['note no-carrier/empty', 'note forged/silent', `note not-listening/silent/${CHANNEL}`])
})

test('a backend that has frozen', async () => {
  const { port } = await rawBackend()
  expect(await doctor(await startRelay({ servers: { hub: port } }))).toEqual(['backend-frozen/hub'])
})

test('a backend that refuses every login for its forwarding, until one gets in', async () => {
  const { server, port } = await startServer()
  const relay = await startRelay({ servers: { hub: port } })
  velocityForwarding(server, 'secret')
  await joinPlayer(relay.port('hub')).catch(() => {})
  await until(() => relay.daemon.proxy.backends[0].refusals)
  expect(await doctor(relay)).toEqual(['logins-refused/hub', 'note no-carrier/hub'])
  expect((await craftbus(['doctor', '-c', relay.path])).stdout).toMatch(/last said: [^{]*Velocity/)
})

test.each([
  ['{"extra":[{"text":"are ","bold":true},"banned"],"text":"You "}', 'You are banned'],
  ['{"translate":"multiplayer.disconnect.not_whitelisted"}', 'multiplayer.disconnect.not_whitelisted'],
  ['"Closed"', 'Closed'],
  ['not JSON', 'not JSON'],
])('the kick %s is quoted as words', async (json, words) => {
  const backend = await rawBackend()
  const relay = await startRelay({ servers: { hub: backend.port } })
  const client = dial(relay.port('hub'))
  client.send(handshake(769), LOGIN_START)
  ;(await backend.accept()).send(bytes(0, text(json)))
  await client.next()
  expect(relay.daemon.proxy.backends[0].refusals.reason).toBe(words)
})

test.each([
  ['1.20.1', 763, bytes(0, text('Alice'), 0)],
  ['1.21.4', 769, bytes(0, text('Alice'), Buffer.alloc(16))],
])(
  'a proxy that hangs up on every login that a backend on %s accepts, until one gets in',
  async (version, protocol, start) => {
    const { port } = await startServer(version)
    const relay = await startRelay({ servers: { hub: port }, doctor: { ignore: ['no-carrier/*', 'not-listening/*'] } })
    const [backend] = relay.daemon.proxy.backends
    for (const [times, expected] of [
      [2, []],
      [3, ['logins-abandoned/hub']],
    ]) {
      for (let count = backend.abandonedLogins; count < times; count++) {
        const proxy = dial(relay.port('hub'))
        proxy.send(handshake(protocol), start)
        await proxy.take(2)
        proxy.socket.destroy()
        await until(() => backend.abandonedLogins === count + 1)
      }
      expect(await doctor(relay)).toEqual(expected)
    }
    const player = await joinPlayer(relay.port('hub'), version)
    player.client.write('custom_payload', { channel: 'minecraft:brand', data: text('vanilla') })
    await until(() => backend.abandonedLogins === 0)
    expect(await doctor(relay)).toEqual([])
  },
)

test('a backend that was stopped to leave online mode is only down', async () => {
  const { server, port } = await startServer('1.21.4', { 'online-mode': true })
  const relay = await startRelay({ servers: { hub: port } })
  expect(await doctor(relay)).toContain('online-mode/hub')
  server.close()
  await once(server, 'close')
  expect(await doctor(relay)).toEqual(['backend-down/hub'])
})

test('one refused login is a note, three are a fault, and an accepted one clears it', async () => {
  let banned = true
  const { port } = await startServer(undefined, { beforeLogin: (client) => banned && client.end('You are banned') })
  const relay = await startRelay({ servers: { hub: port }, doctor: { ignore: ['no-carrier/*', 'not-listening/*'] } })
  const [backend] = relay.daemon.proxy.backends
  for (const [times, expected] of [
    [1, 'note logins-refused/hub'],
    [3, 'logins-refused/hub'],
  ]) {
    for (let count = backend.refusals?.count ?? 0; count < times; count++) {
      await joinPlayer(relay.port('hub')).catch(() => {})
      await until(() => backend.refusals?.count === count + 1)
    }
    expect(await doctor(relay)).toEqual([expected])
  }
  banned = false
  await joinPlayer(relay.port('hub'))
  expect(await doctor(relay)).toEqual([])
})

test.each([
  ['hangs up', (socket) => socket.destroy()],
  ['speaks HTTP', (socket) => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n')],
])('a backend whose port %s is not called healthy', async (_, answer) => {
  const { server, port } = await rawBackend()
  server.on('connection', answer)
  const relay = await startRelay({ servers: { hub: port } })
  expect(await doctor(relay)).toEqual(['note no-status/hub', 'note no-carrier/hub'])
  expect((await statusOf(relay)).backends[0].condition).toBe('no-status')
})

test.each([
  ['Please turn off your VPN or proxy to join.', []],
  ['You are banned from the Velocity Network', []],
  ['This server requires you to connect with Velocity.', ['logins-refused/hub']],
  ['Unable to verify player details', ['logins-refused/hub']],
  ['If you wish to use IP forwarding, please enable it in your BungeeCord config as well!', ['logins-refused/hub']],
  ['Invalid proxy response!', ['logins-refused/hub']],
])('beside a player, the kick %j is %j', async (kick, expected) => {
  const beforeLogin = (client) => client.username === 'Kicked' && client.end(kick)
  const { port } = await startServer(undefined, { beforeLogin })
  const relay = await startRelay({ servers: { hub: port }, doctor: { ignore: ['not-listening/*'] } })
  await joinPlayer(relay.port('hub'))
  await joinPlayer(relay.port('hub'), undefined, { username: 'Kicked' }).catch(() => {})
  await until(() => relay.daemon.proxy.backends[0].refusals)
  expect(await doctor(relay)).toEqual(expected)
})

test('two entries whose hosts lead to one server', async () => {
  const { port } = await startServer()
  // The resolver reads 127.1 as 127.0.0.1, and the config's check does not.
  const servers = { hub: port, lobby: { backend: `127.1:${port}` } }
  const settings = { servers, doctor: { ignore: ['no-carrier/*', 'not-listening/*'] } }
  expect(await doctor(await writeConfig(settings))).toEqual(['same-backend/lobby'])
  const relay = await startRelay(settings)
  for (const name of ['hub', 'lobby']) await joinPlayer(relay.port(name))
  expect([await doctor(relay), relay.logger.has('lobby and hub are one server')]).toEqual([
    ['same-backend/lobby'],
    true,
  ])
})

test("a Unix socket in the proxy's file is a bypass, and a file with no server is noted", async () => {
  const path = join(tempDir(), 'config.yml')
  writeFileSync(path, 'listeners: []\nservers:\n  lobby:\n    address: unix:///run/lobby.sock\n')
  expect(await doctor(await writeConfig(), '--proxy-config', path)).toEqual(['bypass/lobby'])
  expect(await doctor(await writeConfig({ doctor: { 'proxy-config': path } }))).toEqual(['bypass/lobby'])
  expect(await doctor(await writeConfig(), '--proxy-config', velocityFile({}))).toEqual(['note no-entries'])
})
