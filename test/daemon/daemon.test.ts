// The relay as a process.
import { writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { Message } from '../../src/index.ts'
import { CHANNEL, freePort, until } from '../support/basics.ts'
import { CLI, spawnCraftbus } from '../support/command.ts'
import { dial, rawBackend, rawJoin } from '../support/raw.ts'
import { ADMIN, launch, spawnRelay, startRelay, writeConfig } from '../support/relay.ts'
import { bytes, plugin } from '../support/wire.ts'

const MARK = bytes(0x7f)

async function running(settings = {}) {
  const backend = await rawBackend()
  const config = await writeConfig({ servers: { hub: backend.port }, ...settings })
  const relay = await spawnRelay(config.path)
  const player = await rawJoin(relay.port('hub'), backend)
  const stillPlaying = async () => {
    player.server.send(MARK)
    expect(await player.client.next()).toEqual(MARK)
  }
  return { backend, config, relay, player, stillPlaying }
}

test.each([
  ['SIGHUP', (child) => child.kill('SIGHUP')],
  ['reload on standard input', (child) => child.stdin.write('reload\r\n')],
])('%s adds a server and a channel, and drops nobody', async (_, reload) => {
  const { backend, config, relay, player } = await running()
  const added = await rawBackend()
  await config.rewrite({ channels: [CHANNEL, 'new:sync'], servers: { hub: backend.port, added: added.port } })
  reload(relay.child)
  await relay.says('Reloaded')
  expect(await player.server.next()).toEqual(plugin(0x14, 'minecraft:register', 'new:sync'))
  const other = await rawJoin(relay.port('added'), added)
  other.server.send(plugin(0x19, 'new:sync', 'hello'))
  expect(await player.server.next()).toEqual(plugin(0x14, 'new:sync', 'hello'))
})

test('a bad config, or one with a port in use, keeps the old one', async () => {
  const { backend, config, relay, stillPlaying } = await running()
  writeFileSync(config.path, 'chanels = []')
  relay.child.kill('SIGHUP')
  await relay.says('line 1: chanels: unknown key')
  const taken = await rawBackend()
  await config.rewrite({ servers: { hub: backend.port, added: { listen: taken.port, backend: await freePort() } } })
  relay.child.kill('SIGHUP')
  await relay.says('Kept the old config: servers.added.listen')
  await stillPlaying()
  await rawJoin(relay.port('hub'), backend)
})

test('a renamed server gets each message once, and a removed one serves its players until they leave', async () => {
  const [one, two] = [await rawBackend(), await rawBackend()]
  const listen = await freePort()
  const relay = await startRelay({ servers: { old: { listen, backend: one.port }, gone: two.port } })
  const [first, remaining] = [await rawJoin(listen, one), await rawJoin(relay.port('gone'), two)]
  await relay.reload({ servers: { renamed: { listen, backend: one.port } } })
  await rawJoin(listen, one)
  remaining.server.send(plugin(0x19, CHANNEL, 'x'))
  expect(await first.server.next()).toEqual(plugin(0x14, CHANNEL, 'x'))
  const names = () => [...relay.daemon.backends.receivers].map(({ name }) => name)
  expect(names()).toEqual(['renamed', 'gone'])
  remaining.client.socket.end()
  await until(() => names().length === 1)
})

test.each([
  ['SIGTERM', (child) => child.kill('SIGTERM')],
  ['SIGINT', (child) => child.kill('SIGINT')],
  ['stop on standard input', (child) => child.stdin.write('stop\n')],
])('%s stops accepting, serves the players who are there, and exits 0 when they have left', async (_, stop) => {
  const { config, relay, player, stillPlaying } = await running({ limits: { 'drain-seconds': 3600 } })
  stop(relay.child)
  await relay.says('Stopping')
  await dial(relay.port('hub')).closed
  await dial(config.linkPort).closed
  await stillPlaying()
  player.client.socket.end()
  expect(await relay.exited).toBe(0)
  expect(relay.output).toMatch(/craftbus relay stopped\n$/)
})

test.each([
  ['its deadline', 1, 1],
  ['a second signal', 3600, 2],
])('the drain ends at %s', async (_, seconds, signals) => {
  const { relay, player } = await running({ limits: { 'drain-seconds': seconds } })
  for (let i = 0; i < signals; i++) {
    relay.child.kill('SIGTERM')
    await relay.says('Stopping')
  }
  await player.client.closed
  expect(await relay.exited).toBe(0)
})

test('a closed standard input or output changes nothing', async () => {
  const { backend, config, relay, stillPlaying } = await running()
  relay.child.stdin.end('nonsense\n')
  await relay.says('Unknown command')
  relay.child.stdout.destroy()
  await config.rewrite({ servers: { hub: backend.port }, link: { 'admin-token': 'next' } })
  relay.child.kill('SIGHUP')
  await until(async () => (await config.http('status', 'next')).ok)
  await stillPlaying()
})

test.each(['servers.hub.listen', 'link.listen'])('a port in use names %s and the fix', async (key) => {
  const { port } = await rawBackend()
  const settings =
    key === 'link.listen'
      ? { link: { listen: port } }
      : { servers: { hub: { listen: port, backend: await freePort() } } }
  const { code, stderr } = await spawnCraftbus(['relay', '--config', (await writeConfig(settings)).path])
  expect([code, stderr]).toEqual([2, expect.stringMatching(new RegExp(`${key}: .* in use. .*choose another port`))])
})

test('a server with players cannot become a gateway by a reload', async () => {
  const backend = await rawBackend()
  const relay = await startRelay({ servers: { hub: backend.port } })
  await rawJoin(relay.port('hub'), backend)
  await expect(relay.reload({ servers: { hub: { backend: backend.port, gateway: true } } })).rejects.toThrow(
    /while the server is empty/,
  )
  expect([...relay.daemon.backends.receivers]).toHaveLength(1)
})

test.each(['a new server', 'the link'])(
  'a reload that fails at %s changes nothing, though it moved and removed listeners',
  async (failing) => {
    const [hub, gone, taken] = [await rawBackend(), await rawBackend(), await rawBackend()]
    const [listen, goneListen, fresh, swapped] = [
      await freePort(),
      await freePort(),
      await freePort(),
      await freePort(),
    ]
    const relay = await startRelay({
      servers: {
        hub: { listen, backend: hub.port },
        gone: { listen: goneListen, backend: gone.port },
        swap: { listen: swapped, backend: 2 },
      },
      services: ['bot'],
    })
    const bot = await relay.service('bot', { track: false })
    const before = relay.daemon.addresses
    // Binding an address that this machine lacks fails only after the old listener on that port has made way.
    const next = {
      channels: ['other:sync'],
      servers: {
        renamed: { listen: `127.0.0.2:${listen}`, backend: hub.port },
        fresh: { listen: fresh, backend: 1 },
        ...(failing !== 'the link' && { added: { listen: `192.0.2.1:${swapped}`, backend: 3 } }),
      },
      link: failing === 'the link' ? { listen: taken.port } : {},
    }
    await expect(relay.reload(next)).rejects.toMatchObject({ code: 'LISTEN_FAILED' })
    expect(relay.daemon.addresses).toBe(before)
    await dial(fresh).closed
    const players = [await rawJoin(listen, hub), await rawJoin(goneListen, gone)]
    expect([bot.bus.publish('t'), bot.gaps]).toEqual([true, []])
    for (const { server } of players)
      expect(await server.next()).toEqual(plugin(0x14, CHANNEL, new Message('t', 'bot').encode()))
    expect((await relay.http('status', ADMIN)).status).toBe(200)
  },
)

test('a reload can swap the ports of the link and a server', async () => {
  const backend = await rawBackend()
  const listen = await freePort()
  const relay = await startRelay({ servers: { hub: { listen, backend: backend.port } } })
  await relay.reload({ servers: { hub: { listen: relay.linkPort, backend: backend.port } }, link: { listen } })
  await rawJoin(relay.linkPort, backend)
  expect((await fetch(`http://127.0.0.1:${listen}/healthz`)).status).toBe(200)
})

test('a receiver or an observer that throws harms only itself', async () => {
  const relay = await startRelay({ services: ['a', 'b'] })
  const broken = () => {
    throw new Error('broken')
  }
  relay.daemon.backends.receivers.add({ name: 'faulty', kind: 'broker', deliver: broken })
  relay.daemon.core.observers.add({ routed: broken })
  const [a, b] = [await relay.service('a'), await relay.service('b')]
  for (const payload of ['one', 'two']) a.bus.publish('t', payload)
  await until(() => b.heard.length === 2)
  expect(relay.logger.lines).toEqual([
    'warn: Failed to relay a message to faulty',
    expect.stringContaining('Failed to record'),
  ])
})

test('a timer that throws does not end the relay', async () => {
  const config = await writeConfig()
  const fault = 'data:text/javascript,process.on("SIGUSR2",()=>setTimeout(()=>{throw Error("boom")}))'
  const relay = launch(process.execPath, ['--import', fault, CLI, 'relay', '--config', config.path])
  await relay.says('craftbus relay ready')
  relay.child.kill('SIGUSR2')
  await relay.says('Error: boom')
  expect((await config.http('healthz')).status).toBe(200)
})

test('SIGHUP does not end a relay that is still loading its code', async () => {
  const { path } = await writeConfig()
  const dataUrl = (code) => `data:text/javascript,${encodeURIComponent(code)}`
  const hook = `export function load(url, context, next) {
    if (url.endsWith('/cli/program.js')) process.kill(process.pid, 'SIGHUP')
    return next(url, context)
  }`
  const register = `import { register } from 'node:module'; register(${JSON.stringify(dataUrl(hook))})`
  const relay = launch(process.execPath, ['--import', dataUrl(register), CLI, 'relay', '--config', path])
  await Promise.race([relay.says('craftbus relay ready'), relay.exited])
  expect(relay.child.signalCode).toBeNull()
})
