// The tarball, installed outside the checkout as a user would install it.
import { execFileSync, spawnSync } from 'node:child_process'
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { parse } from 'smol-toml'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { freePort } from '../support/basics.ts'
import { launch } from '../support/relay.ts'

const cwd = mkdtempSync(join(tmpdir(), 'craftbus-user-'))
const run = (command, ...args) => execFileSync(command, args, { cwd, encoding: 'utf8', stdio: 'pipe' })

const EXPORTS = {
  craftbus: [
    'CraftbusError',
    'Leases',
    'Message',
    'MessageBus',
    'PlayerDirectory',
    'SyncedCache',
    'relayLink',
    'topic',
  ],
  'craftbus/minecraft': ['bungeeGuardForwarding', 'listPlayers', 'pinPlayers', 'playerTransport', 'velocityForwarding'],
  'craftbus/proxy': ['InlineProxy', 'ProxyMessageRelay'],
  'craftbus/redis': ['redisTransport'],
  'craftbus/nats': ['natsTransport'],
  'craftbus/testing': ['MemoryNetwork'],
}

beforeAll(() => {
  execFileSync('npm', ['pack', '--pack-destination', cwd], { stdio: 'pipe' })
  const [tarball] = readdirSync(cwd)
  writeFileSync(join(cwd, 'package.json'), '{ "private": true }')
  run('npm', 'install', `./${tarball}`)
})
afterAll(() => rmSync(cwd, { recursive: true, force: true }))

test('publint finds no fault, and no cause for a warning', () => {
  const { status, stdout } = spawnSync('npx', ['--no', '--', 'publint', '--strict'], { encoding: 'utf8' })
  expect(status, stdout).toBe(0)
})

test('the default install is under 30 MB, with no compile step and no minecraft-data', () => {
  const modules = join(cwd, 'node_modules')
  const blocks = readdirSync(modules, { recursive: true }).reduce(
    (sum, name) => sum + statSync(join(modules, name)).blocks,
    0,
  )
  expect(blocks * 512).toBeLessThan(30e6)
  expect(existsSync(join(modules, 'minecraft-data'))).toBe(false)
  expect(readFileSync(join(cwd, 'package-lock.json'), 'utf8')).not.toContain('hasInstallScript')
})

test.each(Object.entries(EXPORTS))(
  '%s loads through import and require, with exactly its public names',
  (name, names) => {
    expect(run('node', '-p', `Object.keys(require('${name}')).join()`).trim()).toBe(names.join())
    expect(
      run('node', '--input-type=module', '-e', `console.log(Object.keys(await import('${name}')).join())`).trim(),
    ).toBe(names.join())
  },
)

test('the types check from ESM and CommonJS, with no optional peer installed', () => {
  const imports = Object.entries(EXPORTS).map(([name, names]) => `export { ${names} } from '${name}'\n`)
  const misuse = "import { Message } from 'craftbus'\n// @ts-expect-error\nnew Message(1)\n"
  for (const file of ['user.mts', 'user.cts']) writeFileSync(join(cwd, file), imports.join('') + misuse)
  const options = ['--strict', '--noEmit', '--module', 'nodenext', '--typeRoots', resolve('node_modules/@types')]
  expect(run(resolve('node_modules/.bin/tsc'), ...options, 'user.mts', 'user.cts')).toBe('')
})

test.each([
  ['redis', 'ioredis'],
  ['nats', '@nats-io/transport-node'],
])('without its peer, %s names what to install', (name, peer) => {
  expect(() => run('node', '-e', `require('craftbus/${name}').${name}Transport('${name}://127.0.0.1:1')`)).toThrow(
    `npm install ${peer}`,
  )
})

test('npx craftbus relay runs, serves its page, and two buses exchange a message through it', async () => {
  run(
    'npx',
    '--no',
    '--',
    'craftbus',
    'init',
    '--channel',
    'a:b',
    '--service',
    'one',
    '--service',
    'two',
    '--first-port',
    `${await freePort()}`,
  )
  const { link, services } = parse(readFileSync(join(cwd, 'craftbus.toml'), 'utf8'))
  const relay = launch('npx', ['--no', '--', 'craftbus', 'relay'], { cwd, detached: true })
  onTestFinished(() => void (relay.child.exitCode === null && process.kill(-relay.child.pid, 'SIGKILL')))
  await relay.says('craftbus relay ready')
  const script = `
    const { MessageBus, relayLink } = require('craftbus')
    const bus = (id, token) => new MessageBus(relayLink('ws://${link.listen}', { token }), 'a:b', id)
    const buses = [bus('one', '${services.one.token}'), bus('two', '${services.two.token}')]
    buses[1].subscribe('hello', ({ origin, payload }) => {
      console.log(origin, payload)
      for (const each of buses) each.unregister()
    })
    Promise.all(buses.map((each) => each.register())).then(() => buses[0].publish('hello', 'world'))`
  expect(run('node', '-e', script)).toBe('one world\n')
  for (const route of ['', 'page.css', 'js/observe/page/main.js'])
    expect((await fetch(`http://${link.listen}/${route}`)).status).toBe(200)
  relay.child.stdin.write('stop\n')
  expect(await relay.exited).toBe(0)
})
