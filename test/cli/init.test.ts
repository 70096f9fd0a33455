import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'smol-toml'
import { describe, expect, test } from 'vitest'
import { parse as parseYaml } from 'yaml'
import { Config } from '../../src/daemon/config.ts'
import { relayLink } from '../../src/index.ts'
import { CHANNEL, freePort, member, tempDir } from '../support/basics.ts'
import { craftbus } from '../support/command.ts'
import { rawBackend } from '../support/raw.ts'
import { spawnRelay } from '../support/relay.ts'

describe('init', () => {
  const VELOCITY =
    '[servers]\nhub = "127.0.0.1:30066"\n"my games" = "127.0.0.1:30067"\nalias = "127.0.0.1:30066"\ntry = ["my games"]\n'

  async function init(...args) {
    const cwd = tempDir()
    writeFileSync(join(cwd, 'velocity.toml'), VELOCITY)
    const result = await craftbus(['init', '--channel', CHANNEL, ...args], { cwd })
    const block = parse(/^\[servers\][\s\S]*?\n\n/m.exec(result.stdout)?.[0] ?? '').servers
    return { ...result, cwd, block, path: join(cwd, 'craftbus.toml') }
  }

  test('--fleet writes a token for many names, and prints the lines for the plugin without it', async () => {
    const { path, stdout } = await init(
      '--fleet',
      'game-*',
      '--fleet',
      'hub, lobby',
      '--first-port',
      `${await freePort()}`,
    )
    const { link, services } = new Config(path).settings
    expect(services.servers.names).toEqual(['game-*', 'hub', 'lobby'])
    expect(stdout).toContain(`relayLink("ws://${link.listen}"`)
    expect(stdout).toContain('craftbus pair game-1')
    expect(stdout).not.toContain(services.servers.token)
    await spawnRelay(path)
    const { bus } = await member(relayLink(`ws://${link.listen}`, { token: services.servers.token }), 'game-7')
    expect(bus.connected).toBe(true)
    for (const bad of ['', 'database', 'discord-bot', "'game-*'"]) expect((await init('--fleet', bad)).code).toBe(2)
  })

  test('writes a private config that runs, on free ports, and overwrites nothing', async () => {
    const { port: busy } = await rawBackend(await freePort())
    const { code, cwd, path, block, stdout } = await init('--proxy-config', 'velocity.toml', '--first-port', `${busy}`)
    expect([code, statSync(path).mode & 0o777]).toEqual([0, 0o600])
    const { servers, link, services } = new Config(path).settings
    expect(block).toEqual({
      hub: servers.hub.listen,
      alias: servers.hub.listen,
      'my games': servers['my games'].listen,
      try: ['my games'],
    })
    expect(link['admin-token']).not.toBe(services['discord-bot'].token)
    expect(stdout).not.toContain(link['admin-token'])
    await spawnRelay(path)

    const before = readFileSync(path, 'utf8')
    expect(await craftbus(['init', '--channel', CHANNEL], { cwd })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('already exists'),
    })
    expect([readFileSync(path, 'utf8'), readFileSync(join(cwd, 'velocity.toml'), 'utf8')]).toEqual([before, VELOCITY])
  })

  test.each(['# === Lobbies ===', 'try = [] # a=', "# it's =  "])(
    'a quoted name after %j is still a name',
    async (line) => {
      const path = join(tempDir(), 'velocity.toml')
      writeFileSync(path, `forwarding-secret = "hunter2"\n[servers]\n${line}\n  "lobby-1" = "127.0.0.1:30066"\n`)
      const { block, stdout, path: config } = await init('--proxy-config', path)
      expect(block['lobby-1']).toBe(new Config(config).settings.servers['lobby-1'].listen)
      expect(stdout).not.toContain('hunter2')
    },
  )

  test.each([[[]], [['--channel', 'other:sync']]])(
    "the outbox's lines work once uncommented, with %j",
    async (more) => {
      const { path } = await init(...more)
      const uncomment = (lines) => lines.replaceAll(/^# /gm, '')
      writeFileSync(path, readFileSync(path, 'utf8').replace(/^# \[outbox\].*?\n\n/ms, uncomment))
      expect(new Config(path).watches).toMatchObject([{ table: 'selections', channel: CHANNEL }])
    },
  )

  test('warns when Velocity seems to point at a relay already', async () => {
    const { stderr } = await init('--proxy-config', 'velocity.toml', '--first-port', '30066')
    expect(stderr).toContain('already points at port 30066')
  })

  test('a gateway takes one server and leaves the others', async () => {
    const { path, block } = await init('--proxy-config', 'velocity.toml', '--gateway')
    expect(new Config(path).settings.servers).toEqual({
      'my games': { listen: block['my games'], backend: '127.0.0.1:30067', gateway: true },
    })
    expect(block.hub).toBe('127.0.0.1:30066')
  })

  test('works with no Velocity file, and for a container', async () => {
    expect(new Config((await init()).path).settings.servers).toEqual({})
    const { path, block } = await init('--server', 'hub=hub', '--host', 'craftbus', '--allow-from', '172.18.0.0/16')
    const { hub } = new Config(path).settings.servers
    expect(hub).toMatchObject({ backend: 'hub:25565', 'allow-from': ['172.18.0.0/16'] })
    expect(block.hub).toBe(hub.listen.replace('0.0.0.0', 'craftbus'))
  })
})

const BUNGEE = `listeners:
- query_port: 25577
  priorities: [lobby]
  host: 0.0.0.0:26001
servers:
  # the first stop
  lobby:
    motd: '&1Just another BungeeCord - Forced Host'
    address: localhost:30066
    restricted: no
  1.8:
    address: "tcp://mc_old:30067"
    motd: 'localhost:30066'
  local: {address: 'unix:///run/mc.sock'}
ip_forward: true
`
const GATE = `config:
    bind: 0.0.0.0:25565
    servers:
        # name: address
        lobby: localhost:30066
        games: '[2001:db8::1]:30067' # minigames
    try:
        - lobby
`
const FORK = `[servers]
# "127.0.0.1:30066" is the lobby's own
lobby = { address = "127.0.0.1:30066", forwarding-mode = "MODERN" }
same = 'localhost:30066'
try = []
enable-dynamic-fallbacks = false
dynamic-fallbacks-filter = "FIRST_AVAILABLE"
server-aliases = ["queue"]

[servers.games]
minimum-version = "1.13"
address = "10.0.0.2"

[forced-hosts]
"lobby.example.com" = ["lobby"]
`

describe('init --proxy-config', () => {
  async function init(name, text, ...args) {
    const cwd = tempDir()
    writeFileSync(join(cwd, name), text)
    const result = await craftbus(['init', '--channel', CHANNEL, '--proxy-config', name, ...args], { cwd })
    const path = join(cwd, 'craftbus.toml')
    const settings = existsSync(path) ? new Config(path).settings : undefined
    const listen = (server) => settings.servers[server].listen
    return { ...result, path, settings, listen, block: result.stdout.split(/restart \w+:\n\n/)[1]?.trimEnd() }
  }
  const part = (text, from, to) => text.slice(text.indexOf(from), text.indexOf(to)).trimEnd()

  test.each([
    ['config.yml', BUNGEE],
    ['config.yml.bak', `\ufeff${BUNGEE.replaceAll('\n', '\r\n')}`],
  ])("BungeeCord's %s comes back with only its addresses changed", async (name, text) => {
    const { settings, listen, block, stderr } = await init(name, text)
    expect([settings.proxy, settings.doctor['proxy-config']]).toEqual(['bungeecord', name])
    expect(settings.servers).toMatchObject({ lobby: { backend: 'localhost:30066' }, 1.8: { backend: 'mc_old:30067' } })
    expect(block).toBe(
      part(BUNGEE, 'servers:', 'ip_forward')
        .replace('address: localhost:30066', `address: ${listen('lobby')}`)
        .replace('tcp://mc_old:30067', listen('1.8')),
    )
    expect(Object.values(settings.servers).map((server) => server.listen)).not.toContain('127.0.0.1:26001')
    expect(stderr).toContain('local is a Unix socket')
  })

  test("Gate's block keeps its depth and comments, and takes a --server", async () => {
    const { settings, listen, block } = await init('config.yml', GATE, '--server', 'new one=10.0.0.9')
    expect(settings.proxy).toBe('gate')
    expect(parseYaml(GATE.replace(part(GATE, '    servers:', '    try'), block)).config).toEqual({
      ...parseYaml(GATE).config,
      servers: { lobby: listen('lobby'), games: listen('games'), 'new one': listen('new one') },
    })
    expect(block).toContain('# minigames')
  })

  test("a fork's tables and settings are kept, an empty try stays empty, and two spellings share a listener", async () => {
    const { path, settings, listen, block } = await init('velocity.toml', FORK, '--first-port', `${await freePort()}`)
    expect(Object.keys(settings.servers)).toEqual(['lobby', 'games'])
    expect(block).toBe(
      part(FORK, '[servers]', '[forced-hosts]')
        .replace('address = "127.0.0.1:30066"', `address = "${listen('lobby')}"`)
        .replace("'localhost:30066'", `"${listen('lobby')}"`)
        .replace('10.0.0.2', listen('games')),
    )
    await spawnRelay(path)
  })

  test('YAML entries that share an address by an anchor stay that way', async () => {
    const text = 'servers:\n  a: &a\n    address: 10.0.0.1\n  b: *a\n  c:\n    <<: *a\n    motd: hi\n'
    const { listen, block } = await init('config.yml', text)
    expect(block).toBe(text.replace('10.0.0.1', listen('a')).trimEnd())
  })

  test.each([
    ['my_relay', /refuse the host my_relay.*underscore/],
    ['relay.1st', /refuse the host relay.1st/],
    ['craftbus', /^(?!.*refuse the host).*reaches lobby, same by loopback/s],
  ])('--host %s', async (host, warning) => {
    expect(await init('velocity.toml', FORK, '--host', host)).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(warning),
    })
  })

  test.each([
    ['velocity.toml', '[servers]\ntry = ["lobby"]\n', [], /Found no server in velocity.toml/],
    ['config.yml', 'servers: {}\n', [], /Found no server/],
    ['config.yml', 'config:\n  servers:\n  try: []\n', [], /Found no server/],
    ['config.yml', 'settings:\n  bungeecord: true\n', [], /Is this BungeeCord's or Gate's config/],
    ['config.yml', `\`\`\`yaml\n${BUNGEE}`, [], /line 1: a Markdown code fence/],
    ['config.yml', BUNGEE.replaceAll('\n', '\r'), [], /lone carriage return/],
    ['config.yml', Buffer.from(`\ufeff${BUNGEE}`, 'utf16le'), [], /Save it as UTF-8/],
    ['config.yml', 'servers:\n\tlobby:\n', [], /line 2: Tabs/],
    ['config.yml', 'servers:\n  lobby: localhost:1\n', [], /line 2: servers.lobby: needs its address/],
    ['config.yml', 'servers:\n  a:\n    address: host:port\n', [], /line 2: servers.a: .*not an address/],
    ['config.yml', 'servers:\n  a:\n    motd: hi\n', [], /the server a needs an address of its own/],
    ['config.yml', 'config:\n  lite:\n    enabled: true\n', [], /Lite mode/],
    ['config.yml', BUNGEE, ['--gateway'], /only on Velocity/],
    ['velocity.toml', `[servers]\n${'x'.repeat(65)} = "a:1"\n`, [], /Wrote nothing.*1 to 64/],
    ['velocity.toml', '[servers]\nhub = "a:0"\n', [], /Wrote nothing.*servers.hub.backend/],
    ['velocity.toml', FORK, ['--service', ''], /Wrote nothing/],
  ])('%s, case %#, writes nothing and says why', async (name, text, args, cause) => {
    expect(await init(name, text, ...args)).toMatchObject({
      code: 2,
      settings: undefined,
      stderr: expect.stringMatching(cause),
    })
  })
})
