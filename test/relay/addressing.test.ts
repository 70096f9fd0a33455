// Direct messages and requests: who is sent them, and how soon a caller learns that no answer will come.
import { expect, test, vi } from 'vitest'
import { Message, relayLink } from '../../src/index.ts'
import { CHANNEL, member, until } from '../support/basics.ts'
import { joinPlayer, startBackend } from '../support/minecraft.ts'
import { rawBackend, rawJoin } from '../support/raw.ts'
import { rawLink } from '../support/raw-link.ts'
import { ADMIN, launch, startRelay, tokenOf } from '../support/relay.ts'
import { route } from '../support/route.ts'
import { plugin } from '../support/wire.ts'

const FLEET = { servers: { names: ['hub', 'game-*'] } }
const LONG = { timeout: 3_600_000 }
const via = (path, name) => member(relayLink(path.url, { token: tokenOf('servers') }), name)

/** A process that takes a request and never answers. */
async function stuckMember(relay, name) {
  const script = `
    import { MessageBus, relayLink } from 'craftbus'
    const bus = new MessageBus(relayLink('${relay.url}', { token: '${tokenOf(name === 'bot' ? name : 'servers')}' }), '${CHANNEL}', '${name}')
    bus.respond('slow', () => new Promise(() => console.log('asked')))
    await bus.register()
    console.log('linked')`
  const child = launch(process.execPath, ['--input-type=module', '-e', script])
  await child.says('linked')
  return child
}

test('between two linked members, no other link and no backend is sent a byte', async () => {
  const backend = await rawBackend()
  const relay = await startRelay({ services: FLEET, servers: { paper: backend.port } })
  const { server } = await rawJoin(relay.port('paper'), backend)
  const path = await route(relay.linkPort)
  const [hub, game, bystander] = [
    await relay.fleet('servers', 'hub'),
    await relay.fleet('servers', 'game-1'),
    await via(path, 'game-2'),
  ]
  game.bus.respond('echo', ({ payload }) => payload)
  hub.bus.send('game-1', 't', 'secret')
  expect([await hub.bus.request('game-1', 'echo', 'secret'), game.heard]).toEqual(['secret', ['secret']])
  await relay.http('publish', ADMIN, { type: 't', payload: 'public' })
  await until(() => bystander.heard.length > 0)
  expect([path.bytesDown().includes('secret'), path.bytesDown().includes('public')]).toEqual([false, true])
  expect(await server.next()).toEqual(plugin(0x14, CHANNEL, new Message('t', 'craftbus-cli', 'public').encode()))
})

test('a member on a backend is sent its own, and another there sees no hole in the numbers', async () => {
  const [one, two] = [await startBackend('one'), await startBackend('two')]
  const relay = await startRelay({ services: FLEET, servers: { first: one.port, second: two.port } })
  const hub = await relay.fleet('servers', 'hub')
  await Promise.all(['first', 'second'].map((name) => joinPlayer(relay.port(name))))
  await until(() => hub.bus.members().length === 2)
  const second = relay.daemon.proxy.backends.find(({ name }) => name === 'second')
  const offered = vi.spyOn(second, 'deliver')
  one.bus.respond('echo', ({ payload }) => payload)
  hub.bus.send('one', 't', 'secret')
  expect(await hub.bus.request('one', 'echo', 'secret')).toBe('secret')
  hub.bus.publish('t', 'public')
  await until(() => two.heard.length > 0 && one.heard.length > 1)
  const sent = offered.mock.calls.map(([{ data }]) => Buffer.from(data))
  const numbered = sent.filter((data) => !data.includes('heartbeat'))
  expect(numbered.map((data) => [Message.decode(data).type, data.at(-1)])).toEqual([
    ['craftbus:skipped', 1],
    ['craftbus:skipped', 2],
    ['t', 3],
  ])
  expect([one.heard, two.heard]).toEqual([['secret', 'public'], ['public']])
})

test('a request to a member that is killed fails at once, as does requestAll, and the next finds nobody', async () => {
  const relay = await startRelay({ services: FLEET })
  const dying = await stuckMember(relay, 'game-1')
  const [hub, other] = [await relay.fleet('servers', 'hub'), await relay.fleet('servers', 'game-2')]
  other.bus.respond('slow', () => 'here')
  await until(() => hub.bus.members().length === 2)
  const one = hub.bus.request('game-1', 'slow', '', LONG).catch((error) => error)
  const all = hub.bus.requestAll('slow', '', LONG)
  await dying.says('asked\nasked')
  await dying.kill()
  expect([(await one).code, await all]).toEqual([
    'MEMBER_LEFT',
    { replies: new Map([['game-2', 'here']]), missing: ['game-1'] },
  ])
  const next = await hub.bus.request('game-1', 'slow', '', LONG).catch((error) => error)
  expect([next.code, next.provisional, hub.bus.members()]).toEqual(['NO_MEMBER', undefined, ['game-2']])
})

test('a request fails at once when its worker is killed, though the name lives on', async () => {
  const relay = await startRelay({ services: { ...FLEET, bot: {} } })
  const dying = await stuckMember(relay, 'bot')
  const [hub] = [await relay.fleet('servers', 'hub'), await relay.service('bot')]
  const failure = hub.bus.request('bot', 'slow', '', LONG).catch((error) => error)
  await dying.says('asked')
  await dying.kill()
  expect([(await failure).code, hub.bus.members()]).toEqual(['MEMBER_LEFT', ['bot']])
})

test('a name that is linked on one channel and publish-only on another answers on the first', async () => {
  const services = {
    servers: { ...FLEET.servers, channels: [CHANNEL] },
    stats: { names: ['game-*'], channels: ['other:sync'], 'publish-only': true },
  }
  const relay = await startRelay({ channels: [CHANNEL, 'other:sync'], services })
  const [hub, game] = [await relay.fleet('servers', 'hub'), await relay.fleet('servers', 'game-1')]
  await relay.fleet('stats', 'game-1', { channel: 'other:sync' })
  game.bus.respond('where', () => new Promise((resolve) => setImmediate(resolve, 'here')))
  expect(await hub.bus.request('game-1', 'where')).toBe('here')
  expect(await hub.bus.requestAll('where')).toEqual({ replies: new Map([['game-1', 'here']]), missing: [] })
})

test('a plain link can be asked, though it is no member', async () => {
  const relay = await startRelay({ services: FLEET })
  const plain = await rawLink(relay, 'servers', { 'craftbus-name': 'game-1' })
  await plain.tell({ op: 'subscribe', channel: CHANNEL })
  const hub = await relay.fleet('servers', 'hub')
  const reply = hub.bus.request('game-1', 'where')
  await until(() => plain.frames.length > 0)
  const [id] = /(?<="id":")\w+/.exec(plain.frames[0])
  plain.send(
    CHANNEL,
    new Message('craftbus:reply', 'game-1', `{"to":"hub","type":"where","id":"${id}"}\nhere`).encode(),
  )
  expect([await reply, hub.bus.members()]).toEqual(['here', []])
})
