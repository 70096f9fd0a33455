import { expect, test } from 'vitest'
import { Message } from '../../src/index.ts'
import { CHANNEL, freePort, tempDir, until } from '../support/basics.ts'
import { CLI, craftbus, spawnCraftbus } from '../support/command.ts'
import { rawBackend, rawJoin } from '../support/raw.ts'
import { ADMIN, launch, startRelay, tokenOf, writeConfig } from '../support/relay.ts'
import { plugin } from '../support/wire.ts'

const HOSTILE = '\x1b[2J\x9b31m\u202e<script>\nfake line'
const isInert = (text) => !/[^\P{Cc}\n]|\u202e/u.test(text)

test.each(['init', 'relay', 'doctor', 'tap', 'publish', 'decode'])('%s --help has examples', async (command) => {
  expect(await craftbus([command, '--help'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`Examples:\n  craftbus ${command}`),
  })
})

test('a command that cannot run exits with 2 and the cause', async () => {
  const { path } = await writeConfig()
  expect(await spawnCraftbus(['nonsense'])).toMatchObject({ code: 2 })
  expect(await spawnCraftbus(['tap'], { cwd: tempDir() })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no such file'),
  })
  expect(await spawnCraftbus(['publish', 't', '-c', path])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Is it running?'),
  })
})

async function network() {
  const backend = await rawBackend()
  const relay = await startRelay({ servers: { hub: backend.port, creative: await freePort() }, services: ['bot'] })
  return { relay, hub: await rawJoin(relay.port('hub'), backend) }
}

test('publish says where the message went, by config or by URL and token', async () => {
  const { relay, hub } = await network()
  expect(await spawnCraftbus(['publish', 't', 'p', '-c', relay.path])).toEqual({
    code: 0,
    stdout: 'written  hub\nskipped  creative: no-player\n',
    stderr: '',
  })
  expect(await hub.server.next()).toEqual(plugin(0x14, CHANNEL, new Message('t', 'craftbus-cli', 'p').encode()))
  hub.client.socket.end()
  await hub.server.closed
  const { code, stdout } = await spawnCraftbus(['publish', 't', '--url', relay.url, '--json'], {
    env: { CRAFTBUS_TOKEN: tokenOf('bot') },
  })
  expect([code, JSON.parse(stdout).delivered]).toEqual([1, []])
})

test('tap shows who got each message and who did not, filters, and keeps hostile text inert', async () => {
  const { relay, hub } = await network()
  const bot = await relay.service('bot')
  const tap = (...args) => launch(process.execPath, [CLI, 'tap', '-c', relay.path, ...args])
  const [all, filtered] = [tap(), tap('--type', 't', '--origin', 'bot', '--json')]
  await Promise.all([all.says('Watching'), filtered.says('Watching')])
  hub.server.send(plugin(0x19, CHANNEL, new Message('t', HOSTILE, HOSTILE).encode()), plugin(0x19, CHANNEL, 'junk'))
  hub.client.send(plugin(0x14, CHANNEL, 'forged'))
  await all.says('from the player Alice -> hub (dropped: from-client)')
  bot.bus.publish(HOSTILE)
  bot.bus.publish('t', HOSTILE)
  await Promise.all([all.says('t from bot'), filtered.says('"origin":"bot"')])
  expect(all.output).toMatch(/t from bot ".*" -> hub, creative \(skipped: no-player\)/)
  expect(all.output).toContain('malformed bytes 6a756e6b from hub')
  expect(all.output).not.toMatch(/heartbeat|^fake line/m)
  expect(isInert(all.output + filtered.output)).toBe(true)
  const lines = filtered.output.trim().split('\n').slice(1)
  expect(lines.map((line) => JSON.parse(line).message)).toEqual([{ type: 't', origin: 'bot', payload: HOSTILE }])

  await filtered.kill()
  await until(() => relay.daemon.taps.size === 1)
  await relay.daemon.stop(0)
  expect(await all.exited).toBe(2)
})

test.each([
  [['00017400016f000170'], 0, /payload +"p"\nA valid message/],
  [['0x00,', '0x1,0x74', '00:01:6F', '00-00', 'cafe'], 0, /ignore the 2 bytes after/],
  [['00017400016f00056162'], 1, /Not valid from byte 6: the payload claims 5 bytes, but only 2 follow/],
  [['00017400016f0004f09f9880'], 1, /Not valid from byte 8: .*emoji/],
  [['00012000016f0000'], 1, /type is blank/],
  [['00017400016f00011b', '--json'], 0, /"valid":true.*\\u001b/],
  [['0g'], 2, /not a hex digit/],
  [['000'], 2, /odd/],
  [[], 2, /No bytes/],
])('decode %j', async (args, code, output) => {
  const result = await (args.length > 0 ? craftbus : spawnCraftbus)(['decode', ...args])
  expect([result.code, result.stdout + result.stderr]).toEqual([code, expect.stringMatching(output)])
})

test('health and metrics are open, with labels from the config alone; the rest needs the admin token', async () => {
  const { relay, hub } = await network()
  expect((await relay.http('healthz')).status).toBe(200)
  for (const route of ['status', 'doctor', 'tap']) {
    for (const token of [undefined, 'wrong', tokenOf('bot')]) expect((await relay.http(route, token)).status).toBe(401)
  }
  await relay.http('publish', ADMIN, { type: 'unbounded-type', origin: 'unbounded-origin' })
  hub.client.send(plugin(0x14, CHANNEL, 'forged'))
  await until(() => relay.logger.has('a client on hub'))
  const metrics = await (await relay.http('metrics')).text()
  expect(metrics.split('\n')).toEqual(
    expect.arrayContaining([
      'craftbus_deliveries_total{kind="backend",name="hub"} 1',
      'craftbus_drops_total{kind="backend",name="hub",reason="from-client"} 1',
      'craftbus_skips_total{kind="backend",name="creative",reason="no-player"} 1',
      'craftbus_players{name="hub"} 1',
    ]),
  )
  expect(metrics).not.toContain('unbounded')
})

test("publish --all reaches the caches of that type, within a service's types", async () => {
  const relay = await startRelay({ services: { hub: {}, store: { types: ['t'] } } })
  const hub = await relay.service('hub')
  const publish = (...args) => craftbus(['publish', ...args, '--all', '-c', relay.path])
  expect(await publish('t', 'key')).toMatchObject({ code: 2, stderr: expect.stringContaining('takes no payload') })
  expect(await publish('ranks', '--token', tokenOf('store'))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('may not publish'),
  })
  expect((await publish('t')).code).toBe(0)
  await until(() => hub.gaps.length > 0)
  expect([hub.gaps, hub.heard]).toEqual([[{ reason: 'announced', origin: 'craftbus-cli', type: 't' }], []])
})

test("a name with quotes stays one label's value, and each metric says its type", async () => {
  const relay = await startRelay({ services: { 'a"} 1\\b': { token: 'any' } } })
  const metrics = await (await relay.http('metrics')).text()
  expect(metrics).toContain('# TYPE craftbus_links gauge\ncraftbus_links{name="a\\"} 1\\\\b"} 0\n')
  expect(metrics).toContain('# TYPE craftbus_drops_total counter\n')
})

test("beside the config, the commands use its admin token, though CRAFTBUS_TOKEN holds a fleet's", async () => {
  const relay = await startRelay({ services: { fleet: { names: ['game-*'] } } })
  await relay.fleet('fleet', 'game-1')
  const env = { CRAFTBUS_TOKEN: tokenOf('fleet') }
  const tap = launch(process.execPath, [CLI, 'tap', '-c', relay.path], { env })
  await until(async () => {
    expect(await spawnCraftbus(['publish', 't', 'seen', '-c', relay.path], { env })).toMatchObject({
      code: 0,
      stderr: '',
    })
    return tap.output.includes('seen')
  })
  expect(await spawnCraftbus(['doctor', '--live', '-c', relay.path], { env })).toMatchObject({ code: 0 })
})
