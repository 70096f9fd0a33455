import { once } from 'node:events'
import { expect, test } from 'vitest'
import { matches } from '../../../src/base/text.ts'
import { Services } from '../../../src/edges/link/services.ts'
import { Message, relayLink } from '../../../src/index.ts'
import { CHANNEL, member, numbers, until, watchedBus } from '../../support/basics.ts'
import { joinPlayer, startBackend } from '../../support/minecraft.ts'
import { rawBackend, rawJoin } from '../../support/raw.ts'
import { rawLink } from '../../support/raw-link.ts'
import { ADMIN, startRelay, tokenOf } from '../../support/relay.ts'
import { route } from '../../support/route.ts'
import { statusOf } from '../../support/watching.ts'
import { plugin } from '../../support/wire.ts'

const FLEET = { servers: { names: ['hub', 'game-*'] } }
const findings = async (relay) => (await (await relay.http('doctor', ADMIN)).json()).findings.map(({ id }) => id).sort()

test.each([
  ['game-*', ['game-', 'game-1', 'game-é 1'], ['game', 'Game-1', 'xgame-1']],
  ['*-eu-*', ['a-eu-1', '-eu-'], ['a-eu']],
  ['a*a', ['aa', 'aba'], ['a']],
  ['a.b', ['a.b'], ['axb']],
])('the pattern %s', (pattern, allowed, refused) => {
  expect([...allowed, ...refused].filter((name) => matches(pattern, name))).toEqual(allowed)
})

test("a link takes its bus's id, also when buses with different ids share a transport", async () => {
  const relay = await startRelay({ services: FLEET })
  const link = relay.link('servers')
  const [hub, game] = [await member(link, 'hub'), await member(link, 'game-é 1%😀')]
  const origins = []
  hub.bus.subscribe('t', ({ origin }) => origins.push(origin))
  expect([game.bus.publish(new Message('t', 'game-2')), game.bus.publish('t')]).toEqual([false, true])
  const raw = await rawLink(relay, 'servers', { 'craftbus-name': 'game-3' })
  await until(() => origins.length === 1)
  raw.send(CHANNEL, new Message('t', 'game-4').encode(), new Message('t', 'game-3').encode())
  await until(() => origins.length === 2)
  expect(origins).toEqual(['game-é 1%😀', 'game-3'])
})

test.each([
  ['servers', 'lobby', /services.servers.names allows only hub, game-\*/],
  ['servers', `game-${'x'.repeat(60)}`, /1 to 64 printable/],
  ['servers', 'game-\n', /1 to 64 printable/],
  ['any', 'store', /\[services.store\] has its own token/],
  ['any', 'servers', /has its own token/],
  ['any', 'database', /outbox/],
])('the token of %s cannot take %j, by link or by HTTP', async (section, id, cause) => {
  const relay = await startRelay({ services: { ...FLEET, any: { names: ['*'] }, store: {} } })
  const refusal = { code: 'REFUSED', message: expect.stringMatching(cause) }
  await expect(watchedBus(relay.link(section), id).bus.register()).rejects.toMatchObject(refusal)
  expect(relay.logger.lines).toEqual([expect.stringMatching(cause)])
  expect((await relay.http('publish', tokenOf(section), { type: 't', origin: id })).status).toBe(403)
})

test('over HTTP, a fleet token must say which member speaks', async () => {
  const relay = await startRelay({ services: FLEET })
  const hub = await relay.fleet('servers', 'hub')
  const publish = async (body) => (await relay.http('publish', tokenOf('servers'), { type: 't', ...body })).json()
  expect((await publish({})).error).toMatch(/No server id was given/)
  expect((await publish({ origin: 'game-1', payload: 'x' })).delivered).toEqual(['hub'])
  await until(() => hub.heard[0] === 'x')
})

test('a section that is named like a pattern is warned about', async () => {
  const relay = await startRelay({ services: { 'game-*': { token: 'x' }, store: {}, all: { names: ['store'] } } })
  expect(relay.logger.lines).toEqual([
    expect.stringContaining('names = ["game-*"]'),
    expect.stringContaining('never granted'),
  ])
  expect(await findings(relay)).toEqual([
    'literal-name/game-*',
    'member-missing/game-*',
    'member-missing/store',
    'name-taken/all/store',
  ])
})

test('each name has its own budget, and metrics name only the section', async () => {
  const relay = await startRelay({ services: FLEET, limits: { 'service-messages-per-second': 20 } })
  const [noisy, quiet, hub] = await Promise.all(['game-1', 'game-2', 'hub'].map((id) => relay.fleet('servers', id)))
  for (const payload of numbers(5000)) noisy.bus.publish('t', payload)
  await until(() => hub.heard.length >= 90)
  for (const payload of numbers(50, 'quiet')) quiet.bus.publish('t', payload)
  await until(() => hub.heard.includes('quiet49'))
  expect([quiet.logger.lines, hub.heard.length < 1000]).toEqual([[], true])
  const metrics = await (await relay.http('metrics')).text()
  expect(new Set(metrics.match(/name="[^"]*"/g))).toEqual(new Set(['name="servers"']))
  await relay.reload({ services: FLEET })
})

test('a token remembers a bounded number of names, and never forgets one that is linked', () => {
  const services = new Services()
  const config = { name: 'all', tokens: ['x'], names: ['*'], channels: [], publishOnly: false }
  services.configure({ services: [config], servers: [], messagesPerSecond: 1 })
  const service = services.find('Bearer x')
  services.claim(service, 'linked').links = 1
  for (const name of numbers(17_000)) services.claim(service, name)
  expect([service.members.size, service.members.has('linked')]).toEqual([16_384, true])
  for (const each of service.members.values()) each.links = 1
  expect(services.claim(service, 'one more')).toMatchObject({ status: 429 })
})

test('a token changes with no moment of refusal, and a reload can take a name away', async () => {
  const relay = await startRelay({ services: FLEET })
  const old = await relay.fleet('servers', 'game-1')
  await relay.reload({
    services: { servers: { ...FLEET.servers, token: tokenOf('new'), 'previous-token': tokenOf('servers') } },
  })
  const [late, game, hub] = [
    await relay.fleet('servers', 'game-2'),
    await relay.fleet('new', 'game-3'),
    await relay.fleet('new', 'hub'),
  ]
  expect([old, late, game].flatMap(({ gaps, logger }) => [...gaps, ...logger.lines])).toEqual([])
  await relay.reload({ services: { servers: { names: ['game-*'], token: tokenOf('new') } } })
  await until(
    () => old.logger.has('token was revoked') && late.logger.has('HTTP 401') && hub.logger.has('allows only game-*'),
  )
  expect([game.bus.connected, game.logger.lines]).toEqual([true, []])
})

test('members() is whole when register resolves, with no gap for what came before, and follows joins and leaves', async () => {
  const relay = await startRelay({ services: FLEET })
  const path = await route(relay.linkPort)
  const crashing = await member(relayLink(`ws://127.0.0.1:${path.port}`, { token: tokenOf('servers') }), 'game-1', {
    track: true,
  })
  const leaving = await relay.fleet('servers', 'game-2')
  leaving.bus.publish('t')
  await until(() => crashing.heard.length === 1)
  const hub = await relay.fleet('servers', 'hub')
  expect(hub.bus.members()).toEqual(['game-1', 'game-2'])
  await leaving.bus.unregister()
  await relay.fleet('servers', 'game-3')
  await until(() => hub.comings.length === 4)
  path.cut()
  void crashing.bus.unregister()
  await until(() => hub.comings.length === 5)
  expect(hub.comings).toEqual(['join game-1', 'join game-2', 'leave game-2', 'join game-3', 'leave game-1'])
  expect(hub.gaps).toEqual([])
})

test('a plain link and an untracked backend get a request for everyone, and no heartbeat or reply', async () => {
  const backend = await rawBackend()
  const relay = await startRelay({ services: FLEET, servers: { paper: backend.port } })
  const { server } = await rawJoin(relay.port('paper'), backend)
  const plain = await rawLink(relay, 'servers', { 'craftbus-name': 'game-a' })
  await plain.tell({ op: 'subscribe', channel: CHANNEL })
  for (const id of numbers(3, 'game-')) (await relay.fleet('servers', id)).bus.respond('online', () => id)
  const hub = await relay.fleet('servers', 'hub')
  expect((await hub.bus.requestAll('online')).replies.size).toBe(3)
  await plain.settled()
  expect(
    Buffer.concat(plain.frames)
      .toString('latin1')
      .match(/craftbus:[a-z]+/g),
  ).toEqual(['craftbus:request'])
  expect(plain.told.map(({ op }) => op)).toEqual(['grant'])
  await relay.http('publish', ADMIN, { type: 'end' })
  expect((await server.next()).includes('craftbus:request')).toBe(true)
  expect(await server.next()).toEqual(plugin(0x14, CHANNEL, new Message('end', 'craftbus-cli').encode()))
})

test('two live links with one fleet name are warned about; two channels, or a reconnect, are not that', async () => {
  const relay = await startRelay({ channels: [CHANNEL, 'other:sync'], services: FLEET })
  const first = await relay.fleet('servers', 'game-1')
  await relay.fleet('servers', 'game-1', { channel: 'other:sync' })
  const headers = { 'craftbus-name': 'game-2', 'craftbus-client': 'same' }
  const stale = await rawLink(relay, 'servers', headers)
  await stale.tell({ op: 'subscribe', channel: CHANNEL })
  const replaced = once(stale.socket, 'close')
  await (await rawLink(relay, 'servers', headers)).tell({ op: 'subscribe', channel: CHANNEL })
  expect(String((await replaced)[1])).toBe('it has reconnected')
  expect([await findings(relay), relay.logger.lines]).toEqual([['member-missing/hub'], []])
  const second = await relay.fleet('servers', 'game-1')
  await until(() => [first, second, relay].every(({ logger }) => logger.has('share the server id game-1')))
  expect(await findings(relay)).toEqual(['duplicate-id/game-1', 'member-missing/hub'])
  const advice = 'If they are two plugins on one server, give each its own channel'
  expect(second.logger.lines.join()).toContain(advice)
  expect(await (await relay.http('doctor', ADMIN)).text()).toContain(advice)
})

test('a linked member with the name of a [servers] entry is that server: shown once, and no duplicate', async () => {
  const backend = await startBackend('hub')
  const relay = await startRelay({ servers: { hub: backend.port }, services: FLEET })
  const [hub] = [await relay.fleet('servers', 'hub'), await relay.fleet('servers', 'game-1')]
  const receipt = await (await relay.http('publish', ADMIN, { type: 't' })).json()
  expect(receipt).toMatchObject({ delivered: ['hub', 'game-1'], skipped: [] })
  await joinPlayer(relay.port('hub'))
  backend.bus.publish('t')
  await until(() => relay.daemon.monitor.tallies.some(({ origins }) => origins.size > 0))
  const status = await statusOf(relay)
  expect(status).toMatchObject({
    backends: [{ name: 'hub', links: 1 }],
    services: [{ name: 'game-1', links: 1, fleet: 'servers' }],
    findings: [],
  })
  expect(hub.logger.lines).toEqual([])
})
