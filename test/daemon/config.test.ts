import { execFileSync } from 'node:child_process'
import { readFileSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { Config } from '../../src/daemon/config.ts'
import { readProxyFile } from '../../src/daemon/proxy-files/read.ts'
import { readSecrets } from '../../src/daemon/secrets.ts'
import { tempDir } from '../support/basics.ts'
import { writeConfig } from '../support/relay.ts'

const FIRST_FORMAT = readFileSync(new URL('../fixtures/craftbus-0.1.toml', import.meta.url), 'utf8')

function saved(contents, others = {}) {
  const dir = tempDir()
  for (const [name, text] of Object.entries({ 'file.toml': contents, ...others })) writeFileSync(join(dir, name), text)
  return join(dir, 'file.toml')
}

const SAVED_AS = [
  ['a clean file', (text) => text],
  ['Windows line ends', (text) => text.replaceAll('\n', '\r\n')],
  ['a BOM', (text) => `\ufeff${text}`],
  ['no last line end', (text) => text.trimEnd()],
  ['a Windows-1252 comment', (text) => Buffer.concat([Buffer.from('# café §\n', 'latin1'), Buffer.from(text)])],
]

test.each(SAVED_AS)('the first format opens whole, with %s', (_, save) => {
  const { proxy, settings } = new Config(saved(save(FIRST_FORMAT)))
  expect(proxy.servers).toEqual({
    hub: { listen: '127.0.0.1:26001', backend: '127.0.0.1:30066', allowFrom: ['172.18.0.0/16', '::1'], gateway: false },
    'mini games': { listen: '[::1]:26002', backend: 'games.internal:25565', gateway: false },
  })
  expect(proxy.limits).toEqual({
    messagesPerSecond: 50,
    maxConnections: 2000,
    loginSeconds: 20,
    readAheadBytes: 4 << 20,
    totalReadAheadBytes: 128 << 20,
  })
  expect(proxy.protocols).toMatchObject({
    900: { payloadToServer: 0x17, playLogin: 0x31 },
    901: { playLogin: 3, acknowledgeFinish: 9 },
  })
  expect(settings).toMatchObject({ link: { listen: '127.0.0.1:25580' }, services: { store: { 'publish-only': true } } })
})

const HUB = '[servers.hub]\nlisten = 26001\nbackend = 30066\n'

test.each([
  [`${HUB}alow-from = []`, /line 5: servers.hub.alow-from: unknown key. The keys here are listen, backend, allow-from/],
  ['[servers.hub]\nlisen = 1\nbackend = 2', /line 3: servers.hub.lisen: unknown key/],
  ['[servers.hub]\nlisten = 26001', /line 2: servers.hub.backend: is missing/],
  ['[servers]\nhub = "127.0.0.1:30066"', /line 3: servers.hub: must be a \[table\]/],
  ['[servers.hub]\nlisten = "localhost"\nbackend = 1', /line 3: servers.hub.listen: .*needs a port/],
  ['[servers.hub]\nlisten = "::1:26001"\nbackend = 1', /servers.hub.listen: .*brackets/],
  ['[servers.hub]\nlisten = 70000\nbackend = 1', /above 65535/],
  ['[servers.hub]\nlisten = 127.0.0.1:26001', /line 3: the value needs "quotes"/],
  ['[servers.hub]\nlisten = “26001”', /line 3: it has curly quotes/],
  [
    '[servers.hub]\nlisten = 26001\nbackend = "localhost:26001"',
    /line 4: servers.hub.backend: points back at servers.hub.listen/,
  ],
  [
    `${HUB}allow-from = [\n"10.0.0.0/8",\n"velocity",\n]`,
    /line 5: servers.hub.allow-from: "velocity" is not an IP address/,
  ],
  [`${HUB}gateway = "true"`, /line 5: .*true or false/],
  [`${HUB}[servers.b]\nlisten = 26001\nbackend = 2`, /line 6: servers.b.listen: is the same as servers.hub.listen/],
  [`${HUB}[servers.b]\nlisten = 26002\nbackend = 30066`, /servers.b.backend: is also the backend of hub/],
  [`${HUB}gateway = true\n[servers.b]\nlisten = 1\nbackend = 2`, /only server/],
  [`${HUB}gateway = true\n[broker]\nurl = "redis://localhost"`, /cannot be used with \[broker\]/],
  ['[limits]\nmessages-per-second = -1', /line 3: limits.messages-per-second: must be a whole number from 0/],
  ['[protocols.900]\nplay-login = 1', /protocols.900.payload-to-client: is missing/],
  ['[protocols.900]\nlike = 5', /protocol 5 is not built in/],
  ['[services.a]\ntoken = "hunter2"', /services.a: needs a \[link\]/],
  ['[link]\n[services.a]', /line 3: services.a: needs a token/],
  ['[link]\n[services.a]\ntoken = "hunter2', /line 4: /],
  ['[link]\n[services.a]\ntoken = "hunter2 x"', /services.a.token: The token must be printable/],
  ['[link]\n[services.a]\ntoken = "hunter2"\ntoken-env = "X"', /only one of token and token-env/],
  ['[link]\n[services.a]\ntoken-file = "hunter2"', /services.a.token-file: .*no such file/],
  ['[broker]\nurl-file = "redis://u:hunter2@localhost"', /broker.url-file: .*no such file/],
  [`[broker]\nurl = "redis://localhost"\nkey-file = "${'hunter2'.repeat(99)}"`, /broker.key-file: .*name too long/],
  ['[link]\n[services.a]\ntoken-env = "hunter2"', /services.a.token-env: .*not set/],
  ['[link]\n[services.a]\ntoken-file = "C:\\Users\\a"', /line 4: .*'single quotes'/],
  ['[link]\nadmin-token = "hunter2"\n[services.a]\ntoken = "hunter2"', /same token as link.admin-token/],
  ['[link]\n[services.a]\ntoken = "hunter2"\nchannels = ["x:y"]', /x:y is not in the relay's own channels/],
  ['[broker]\nurl = "redis://:hunter2%off@localhost"', /line 3: broker.url: .*percent-encoded/],
  ['[broker]\nurl = "amqp://u:hunter2@localhost"', /line 3: broker.url: .*redis:\/\//],
])('%j fails with the line and the cause, and shows no secret', (body, cause) => {
  const load = () => readSecrets(new Config(saved(`channels = ["a:b"]\n${body}\n`)))
  expect(load).toThrow(cause)
  expect(load).not.toThrow(/hunter2/)
})

test.each([
  ['', /has no settings/],
  ['channels = ["a:b"]\r[link]\r', /line 1: .*lone carriage return/],
  ['```toml\nchannels = ["a:b"]\n```', /line 1: .*code fence/],
  ['channels = "a:b"', /line 1: channels: must be a list/],
  ['channels = ["sync"]', /line 1: channels: .*namespace:name/],
  [Buffer.from('\ufeffchannels = ["a:b"]', 'utf16le'), /Save it as UTF-8/],
])('the whole file %j fails with its cause', (text, cause) => {
  expect(() => new Config(saved(text))).toThrow(cause)
})

test('tokens come from files and the environment, without a BOM or line end', () => {
  vi.stubEnv('BOT_TOKEN', 'from-env')
  const text = 'channels = ["A:B"]\n[link]\n[services.a]\ntoken-file = "a.token"\n[services.b]\ntoken-env = "BOT_TOKEN"'
  const { services } = readSecrets(new Config(saved(text, { 'a.token': '\ufefffrom-file\r\n' })))
  expect(services).toMatchObject([{ tokens: ['from-file'], channels: ['a:b'] }, { tokens: ['from-env'] }])
})

const VELOCITY = `bind = "0.0.0.0:25577"
[servers]
lobby = "127.0.0.1:30066"
"mini.games" = "[2001:db8::1]:30067"
factions = 'factions.internal'
try = [
  "lobby"
]
[forced-hosts]
"lobby.example.com" = ["lobby"]
`

test.each(SAVED_AS)("Velocity's config opens with %s", (_, save) => {
  const { servers, first, ports } = readProxyFile(saved(save(VELOCITY)))
  expect({ servers: Object.fromEntries(servers), first, ports }).toEqual({
    servers: {
      lobby: { host: '127.0.0.1', port: 30066 },
      'mini.games': { host: '2001:db8::1', port: 30067 },
      factions: { host: 'factions.internal', port: 25565 },
    },
    first: 'lobby',
    ports: [25577],
  })
})

test.each([
  ['bind = "x"', /Is this Velocity's config/],
  ['[servers]\na = "host:1"\nb = "host:port"', /line 3: servers.b: .*not an address/],
  ['[servers]\nmini.games = "host:1"', /line 2: .*name with a dot/],
])("Velocity's %j fails with its cause", (text, cause) => {
  expect(() => readProxyFile(saved(text))).toThrow(cause)
})

test('an error deep in a long file names its line, among values of several lines', () => {
  const section = (i) => `[services.s${i}]\ntoken = "t${i}"\ntypes = [\n  "a",\n  "b",\n]\n`
  for (const bad of [0, 1, 37, 99]) {
    const sections = Array.from({ length: 100 }, (_, i) => section(i).replace('types', i === bad ? 'tipes' : 'types'))
    expect(() => new Config(saved(`channels = ["a:b"]\n[link]\n${sections.join('')}`))).toThrow(
      `line ${5 + bad * 6}: services.s${bad}.tipes`,
    )
  }
})

test.each([
  ['a device', () => '/dev/urandom', /token-file.*not a plain file/s],
  ['a pipe', (path) => execFileSync('mkfifo', [path]) && path, /token-file.*not a plain file/s],
  ['a huge file', (path) => writeFileSync(path, '') ?? truncateSync(path, 2 ** 30) ?? path, /token-file.*over 16 MiB/s],
])('%s is refused unread, as a token or as the config', async (_, make, cause) => {
  const path = make(join(tempDir(), 'file'))
  const config = await writeConfig({ services: { bot: { token: undefined, 'token-file': path } } })
  expect(() => readSecrets(new Config(config.path))).toThrow(cause)
  expect(() => new Config(path)).toThrow(/Cannot read .*: it is (not a plain file|over 16 MiB)/)
})

test('a stray space in a server id or a type is a fault', async () => {
  const { path } = await writeConfig({
    services: { 'bot ': { token: 'bot' }, fleet: { names: ['hub '], types: ['t', ' u'] } },
  })
  expect(new Config(path).warnings.map(({ id }) => id)).toEqual([
    'stray-space/services',
    'stray-space/services.fleet.names',
    'stray-space/services.fleet.types',
  ])
})
