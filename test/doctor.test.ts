// Each test breaks one thing for real, on a network that the first test shows to be healthy.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { playerTransport } from '../src/minecraft/index.ts'
import { CHANNEL, freePort, member, numbers, tempDir, until } from './support/basics.ts'
import { joinPlayer, startBackend, startServer } from './support/minecraft.ts'
import { dial, LOGIN_START } from './support/raw.ts'
import { craftbus, startRelay, writeConfig } from './support/relay.ts'
import { handshake } from './support/wire.ts'

async function doctor({ path }, ...args) {
  const { code, stdout } = await craftbus(['doctor', '--config', path, '--json', ...args])
  const { findings } = JSON.parse(stdout)
  expect(code).toBe(findings.length > 0 ? 1 : 0)
  for (const { cause, fix } of findings)
    expect([cause, fix]).toEqual([expect.stringMatching(/\w/), expect.stringMatching(/\w/)])
  return findings.map(({ id }) => id)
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
  await member(playerTransport(hub.server), 'hub', { channel: 'bungeecord:main' })
  const velocity = velocityFile({ hub: relay.port('hub'), survival: relay.port('survival') })
  expect(await craftbus(['doctor', '-c', relay.path, '--velocity', velocity])).toEqual({
    code: 0,
    stdout: 'Nothing found.\n',
    stderr: '',
  })
})

test('a backend that is down or in online mode, with and without a running relay', async () => {
  const servers = { down: await freePort(), online: (await startServer('1.21.4', { 'online-mode': true })).port }
  const expected = ['backend-down/down', 'online-mode/online']
  expect(await doctor(await writeConfig({ servers }))).toEqual(expected)
  expect(await doctor((await network({ servers })).relay)).toEqual([...expected, 'no-carrier/online'])
})

test.each(['1.8.8', '1.19', '1.19.2', '1.20.1'])('online mode on %s', async (version) => {
  const { port } = await startServer(version, { 'online-mode': true })
  expect(await doctor(await writeConfig({ servers: { hub: port } }))).toEqual(['online-mode/hub'])
})

test('a Velocity entry that bypasses the relay, unless it is marked as meant', async () => {
  const { relay, survival } = await network({ doctor: { ignore: ['bypass/limbo'] } })
  const velocity = velocityFile({ hub: relay.port('hub'), survival: survival.port, limbo: 1, forgotten: 2 })
  expect(await doctor(relay, '--velocity', velocity)).toEqual(['bypass/survival', 'bypass/forgotten'])
})

test('a channel that the relay lacks, and one that a backend lacks', async () => {
  const { relay, survival, player } = await network()
  await survival.bus.unregister()
  await member(playerTransport(survival.server), 'survival', { channel: 'myplugin:synk' })
  await until(() => player.channels.filter((channel) => channel === 'minecraft:register').length === 2)
  expect(await doctor(relay)).toEqual([`not-listening/survival/${CHANNEL}`, 'not-relayed/myplugin:synk/survival'])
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
  expect(await doctor(relay)).toEqual(['no-carrier/survival'])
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
  expect(await doctor(config, '--velocity', velocityFile({ hub: listen }))).toEqual(['relay-down'])
})

test('a config that was edited and not reloaded', async () => {
  const { relay } = await network()
  await relay.rewrite({ services: ['new'] })
  expect(await doctor(relay)).toEqual(['config-changed'])
})
