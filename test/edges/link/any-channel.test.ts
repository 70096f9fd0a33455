// A relay whose config lists no channels, or has "*" among them.
import { once } from 'node:events'
import { expect, test } from 'vitest'
import { Config } from '../../../src/daemon/config.ts'
import { Daemon } from '../../../src/daemon/daemon.ts'
import { Relay } from '../../../src/relay/relay.ts'
import { subscribe, unsubscribe } from '../../../src/relay/subscribe.ts'
import { numbers, recorder, until, watchedBus } from '../../support/basics.ts'
import { rawLink } from '../../support/raw-link.ts'
import { ADMIN, startRelay, writeConfig } from '../../support/relay.ts'
import { SILENT } from '../../support/virtual-link.ts'

const ANY = { channels: undefined, services: ['hub', 'game', 'bot'] }
const findings = async (relay) => (await (await relay.http('doctor', ADMIN)).json()).findings

test('members use channels that the config does not name, and hear only their own', async () => {
  const relay = await startRelay(ANY)
  const hub = await relay.service('hub', { channel: 'hats:sync' })
  const game = await relay.service('game', { channel: 'hats:sync' })
  const other = await relay.service('game', { channel: 'chat:main' })
  hub.bus.publish('t', 'hat')
  await relay.http('publish', ADMIN, { type: 't', payload: 'hello', channel: 'chat:main' })
  await until(() => game.heard.length > 0 && other.heard.length > 0)
  expect({ game: game.heard, other: other.heard }).toEqual({ game: ['hat'], other: ['hello'] })
})

test("a token's own list of channels still holds", async () => {
  const relay = await startRelay({ channels: undefined, services: { bot: { channels: ['chat:main'] } } })
  await expect(watchedBus(relay.link('bot'), 'bot', { channel: 'hats:sync' }).bus.register()).rejects.toThrow(
    'may not use the channel hats:sync',
  )
  const link = await rawLink(relay, 'bot')
  link.socket.send(JSON.stringify({ op: 'subscribe', channel: 'hats:sync' }))
  await once(link.socket, 'close')
  expect([...relay.daemon.core.channels.keys()]).toEqual(['chat:main'])
})

test('a post must say which channel, unless the config names exactly one', async () => {
  const relay = await startRelay(ANY)
  const post = async (body) => (await relay.http('publish', ADMIN, { type: 't', ...body })).json()
  expect((await post({})).error).toBe('Say which channel: any, such as myplugin:sync')
  expect((await post({ channel: '*' })).error).toContain('Bad channel')
  await relay.reload({ ...ANY, channels: ['old:sync', '*'] })
  expect((await post({})).channel).toBe('old:sync')
})

test('the grant names the channels that are open, for a client that looks for its own', async () => {
  const relay = await startRelay({ ...ANY, channels: ['old:sync', '*'] })
  await relay.service('hub', { channel: 'hats:sync' })
  expect((await rawLink(relay, 'bot')).told[0].channels).toEqual(['old:sync', 'hats:sync', '*'])
})

test('the 65th channel is refused, with the cause', async () => {
  const relay = await startRelay(ANY)
  const post = (channel) => relay.http('publish', ADMIN, { type: 't', channel })
  for (const channel of numbers(64, 'plugin:')) expect((await post(channel)).status).toBe(200)
  expect((await (await post('one:more')).json()).error).toContain('64 channels in use')
  const { bus, logger } = watchedBus(relay.link('hub'), 'hub', { channel: 'one:more' })
  bus.register().catch(() => {})
  await until(() => logger.lines.join().includes('64 channels in use'))
})

test('a channel is forgotten a minute after its last use, and never while a member may resume', () => {
  let now = 0
  const relay = new Relay(SILENT, { now: () => now, soon() {} })
  const openAfter = (seconds) => {
    for (const _ of numbers(seconds)) {
      now += 1000
      relay.tick()
    }
    return [...relay.channels.keys()]
  }
  relay.configure(['listed:sync', '*'])
  relay.open('posted:sync')
  const channel = relay.open('linked:sync')
  const grant = { name: 'hub', channels: ['*'], publishOnly: false }
  const wire = { tell() {}, write() {}, send() {}, delivered() {} }
  const reader = subscribe(channel, { grant, grantedAt: 0, section: 'hub', client: 'a' }, { resume: {} }, wire)
  openAfter(50)
  relay.open('posted:sync')
  expect(openAfter(50)).toEqual(['listed:sync', 'posted:sync', 'linked:sync'])
  unsubscribe(channel, reader, 'closed')
  expect(openAfter(59)).toEqual(['listed:sync', 'linked:sync'])
  expect(openAfter(70)).toEqual(['listed:sync'])
})

test('a member of an unlisted channel resumes after a clean restart, and after a reload', async () => {
  const relay = await startRelay(ANY)
  const hub = await relay.service('hub', { channel: 'hats:sync' })
  const game = await relay.service('game', { channel: 'hats:sync' })
  await relay.reload(ANY)
  const gaps = game.gaps.length
  await relay.daemon.stop(0)
  hub.bus.publish('t', 'meanwhile')
  const next = new Daemon(new Config(relay.path), recorder())
  await next.start()
  await until(() => game.heard.length > 0).finally(() => next.stop(0))
  expect({ heard: game.heard, newGaps: game.gaps.slice(gaps) }).toEqual({ heard: ['meanwhile'], newGaps: [] })
})

test('a reload that lists the channels closes the others', async () => {
  const relay = await startRelay(ANY)
  const hub = await relay.service('hub', { channel: 'hats:sync' })
  await relay.reload({ ...ANY, channels: ['chat:main'] })
  await until(() => hub.logger.lines.join().includes('may not use the channel hats:sync'))
  expect([...relay.daemon.core.channels.keys()]).toEqual(['chat:main'])
})

test('the doctor notes a channel that one server uses and that is spelt almost like another', async () => {
  const relay = await startRelay(ANY)
  for (const name of ['hub', 'game']) await relay.service(name, { channel: 'hats:sync' })
  await relay.service('bot', { channel: 'chat:main' })
  expect(await findings(relay)).toEqual([])
  await relay.service('bot', { channel: 'hats:snyc' })
  expect(await findings(relay)).toMatchObject([
    { id: 'similar-channel/hats:snyc', level: 'note', cause: expect.stringMatching(/Only bot .* like hats:sync/) },
  ])
})

test('backends carry only named channels, so a config with [servers] must name one', async () => {
  const { path } = await writeConfig({ channels: undefined, servers: { hub: 25566 } })
  expect(() => new Config(path)).toThrow('must name the channels that [servers] carry')
  const relay = await startRelay({ ...ANY, channels: ['old:sync', '*'], servers: { lobby: 25566 } })
  await relay.service('hub', { channel: 'hats:sync' })
  expect([...relay.daemon.backends.channels]).toEqual(['old:sync'])
})
