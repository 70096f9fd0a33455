import { readFileSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { relayLink } from '../../src/index.ts'
import { freePort, member, tempDir } from '../support/basics.ts'
import { craftbus } from '../support/command.ts'
import { ADMIN, spawnRelay, tokenOf, writeConfig } from '../support/relay.ts'

const services = { all: { names: ['*'] }, games: { names: ['game-1'] }, bot: {} }
const fileOf = (config, id) => join(dirname(config), 'servers', id, 'craftbus.properties')
const settingsOf = (config, id) =>
  Object.fromEntries(
    [...readFileSync(fileOf(config, id), 'utf8').matchAll(/^([\w-]+)=(.*)$/gm)].map((line) => line.slice(1)),
  )

test('init --host, pair and relay give a member a private link on any channel, and print no token', async () => {
  const cwd = tempDir()
  const path = join(cwd, 'craftbus.toml')
  const init = await craftbus(['init', '--host', '127.0.0.1', '--fleet', '*', '--first-port', `${await freePort()}`], {
    cwd,
  })
  const paired = await craftbus(['pair', 'hub'], { cwd })
  const { url, token, fingerprint, 'server-id': id } = settingsOf(path, 'hub')
  expect(init.stdout).toContain(fingerprint)
  expect(init.stdout + paired.stdout).not.toContain(token)
  expect(statSync(fileOf(path, 'hub')).mode & 0o077).toBe(0)
  await spawnRelay(path)
  await member(relayLink(url, { token, tls: { fingerprint } }), id, { channel: 'any:thing' })
})

test.each([[['--host', '127.0.0.1', '--no-tls']], [[]]])('init %j leaves the link plain', async (flags) => {
  const cwd = tempDir()
  await craftbus(['init', '--fleet', '*', '--first-port', `${await freePort()}`, ...flags], { cwd })
  await craftbus(['pair', 'hub'], { cwd })
  expect(settingsOf(join(cwd, 'craftbus.toml'), 'hub')).toEqual({
    url: expect.stringMatching(/^ws:/),
    token: expect.any(String),
    'server-id': 'hub',
  })
})

test('each id gets the token of the section that admits it most exactly', async () => {
  const { path } = await writeConfig({ services })
  for (const [id, section] of Object.entries({ hub: 'all', 'game-1': 'games', bot: 'bot' })) {
    await craftbus(['pair', id, '-c', path])
    expect(settingsOf(path, id).token).toBe(tokenOf(section))
  }
})

test.each([
  [{ listen: '0.0.0.0:26000' }, [], 'ws://198.51.100.4:26000', 'is a guess'],
  [{ listen: '0.0.0.0:26000' }, ['play.example.com'], 'ws://play.example.com:26000', 'It links to'],
  [{ listen: '0.0.0.0:26000', address: '[2001:db8::1]:443' }, [], 'ws://[2001:db8::1]:443', 'It links to'],
  [{ listen: 26000 }, [], 'ws://127.0.0.1:26000', 'only on this machine'],
])('with %j and %j the URL is %s, and it says "%s"', async (link, args, url, said) => {
  vi.stubEnv('SERVER_IP', '198.51.100.4')
  const { path } = await writeConfig({ services, link })
  expect((await craftbus(['pair', 'hub', ...args, '-c', path])).stdout).toContain(said)
  expect(settingsOf(path, 'hub').url).toBe(url)
})

test.each([
  ['../hub', 'a server id for pair has'],
  ['..', 'a server id for pair has'],
  ['lobby', 'No token admits the server id lobby'],
])('pair %s is refused', async (id, cause) => {
  const { path } = await writeConfig({ services: ['bot'] })
  expect(await craftbus(['pair', id, '-c', path])).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) })
})

test("the relay's terminal pairs, examines and says where the page is, and survives a command that fails", async () => {
  const { path, linkPort } = await writeConfig({ services, link: { private: true } })
  const relay = await spawnRelay(path)
  relay.child.stdin.write('pair a/b\noutbox install\n  Craftbus  PAIR Hub\ndoctor\npage\n')
  const answers = ['Cannot pair', 'needs an [outbox]', 'the server Hub', 'No fault', `https://127.0.0.1:${linkPort}/`]
  for (const answer of answers) await relay.says(answer)
  await relay.says(settingsOf(path, 'Hub').fingerprint)
  for (const token of [ADMIN, tokenOf('all')]) expect(relay.output).not.toContain(token)
})
