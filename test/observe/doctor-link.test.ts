// The doctor on a link set-up, and on a relay that it cannot ask.

import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { relayLink } from '../../src/index.ts'
import { freePort, member, numbers, tempDir, until, watchedBus } from '../support/basics.ts'
import { craftbus } from '../support/command.ts'
import { startRelay, tokenOf, writeConfig } from '../support/relay.ts'
import { route } from '../support/route.ts'

const doctor = ({ path }, ...args) => craftbus(['doctor', '-c', path, ...args])
const said = (code, pattern) => ({ code, stdout: expect.stringMatching(pattern) })
const HEALTHY = { code: 0, stdout: 'Nothing found.\n' }

test('a relay that is not running is the last thing said, and a fault only with --live', async () => {
  const config = await writeConfig({ doctor: { ignore: ['relay-down'] } })
  const end = 'The relay is not running, so only the config was checked.\n'
  expect(await doctor(config)).toMatchObject({ code: 0, stdout: end })
  expect(await doctor(config, '--live')).toMatchObject(said(1, `^fault relay-down[^]*${end}$`))
  expect(await craftbus(['doctor', '--live', '--url', config.url, '--token', 'any'])).toMatchObject(
    said(1, 'relay-down'),
  )
  expect(await doctor(await startRelay(), '--live')).toMatchObject(HEALTHY)
})

test('a relay with no admin token cannot be asked, which --live does not let pass', async () => {
  const relay = await startRelay({ link: { 'admin-token': undefined } })
  expect(await doctor(relay)).toMatchObject(said(0, /could not be asked, so only the config was checked.\n$/))
  expect((await doctor(relay, '--live')).code).toBe(2)
})

test("a token's file that has changed since the last reload, the admin's too", async () => {
  const [bot, admin] = ['bot', 'admin'].map((name) => join(tempDir(), name))
  for (const path of [bot, admin]) writeFileSync(path, path)
  const settings = {
    services: { bot: { token: undefined, 'token-file': bot, 'publish-only': true } },
    link: { 'admin-token': undefined, 'admin-token-file': admin },
  }
  const relay = await startRelay(settings)
  writeFileSync(bot, `${bot}\n`)
  expect(await doctor(relay)).toMatchObject(HEALTHY)
  writeFileSync(bot, 'new-secret')
  const changed = await doctor(relay)
  expect(changed).toMatchObject(said(1, 'fault file-changed/services.bot.token-file'))
  expect(changed.stdout).not.toContain('new-secret')
  writeFileSync(admin, 'new-admin')
  expect(await doctor(relay)).toMatchObject(said(1, /fault config-changed\n.*admin token/))
  await relay.reload(settings)
  expect(await doctor(relay)).toMatchObject(HEALTHY)
})

test('refused links, each with its reason, are faults until they get in', async () => {
  const relay = await startRelay({ services: { servers: { names: ['game-*'] } } })
  const refused = (token, id, options) =>
    expect(watchedBus(relayLink(relay.url, { token }), id, options).bus.register()).rejects.toThrow()
  await refused('wrong-secret', 'game-1')
  await refused(tokenOf('servers'), 'hub')
  await refused(tokenOf('servers'), 'game-2', { channel: 'myplugin:synk' })
  await until(() => relay.daemon.core.events.list('link-refused').length === 3)
  const { code, stdout } = await doctor(relay)
  expect(code).toBe(1)
  expect(stdout).toMatch(/fault link-refused\/game-1\n {2}game-1 at 127.0.0.1 .*token matches no/)
  expect(stdout).toMatch(/fault link-refused\/hub\n.*allows only game-\*/)
  expect(stdout).toMatch(/fault link-refused\/game-2\n.*not one of myplugin:sync/)
  expect(stdout).not.toContain('wrong-secret')
  await relay.reload({ services: { servers: { names: ['game-*', 'hub'] } } })
  for (const id of ['game-1', 'game-2', 'hub']) await relay.fleet('servers', id)
  expect(await doctor(relay)).toMatchObject(said(0, /has linked, but[\s\S]*No fault, 3 notes/))
})

test('a member that keeps reconnecting is a fault; workers that start, and a short job, are not', async () => {
  const relay = await startRelay({ services: ['bot', 'worker', 'job'], doctor: { ignore: ['member-missing/*'] } })
  for (const _ of numbers(5)) await relay.service('worker')
  expect(await doctor(relay)).toMatchObject(HEALTHY)
  for (const _ of numbers(5)) await (await relay.service('job')).bus.unregister()
  await until(() => relay.daemon.core.events.find('link-closed', 'job').count === 5)
  expect(await doctor(relay)).toMatchObject(said(0, /^note link-unsteady\/job[\s\S]*No fault, 1 note/))

  const path = await route(relay.linkPort)
  const { bus, gaps } = await member(relayLink(`ws://127.0.0.1:${path.port}`, { token: tokenOf('bot') }), 'bot')
  for (let times = 1; times <= 3; times++) {
    path.cut()
    await once(bus, 'ready')
  }
  expect(await doctor(relay)).toMatchObject(
    said(1, /^fault link-unsteady\/bot\n.*reconnected 3 times.*\n.*Its messages wait/),
  )
  expect(gaps).toEqual([])
})

test('many findings of one kind are told once', async () => {
  const servers = {}
  for (const name of numbers(6, 's')) servers[name] = await freePort()
  const config = await writeConfig({ servers })
  const { stdout } = await doctor(config)
  expect((await doctor(config, '--all')).stdout.match(/Start it/g)).toHaveLength(6)
  expect(stdout.match(/Start it/g)).toHaveLength(1)
  expect(stdout).toMatch(/5 more like it: backend-down\/s1, .*s5\n[\s\S]*6 faults/)
})
