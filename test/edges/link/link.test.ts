import { once } from 'node:events'
import { request } from 'node:http'
import { describe, expect, test } from 'vitest'
import { Message, relayLink } from '../../../src/index.ts'
import { CHANNEL, numbers, until, watchedBus } from '../../support/basics.ts'
import { joinPlayer, startBackend } from '../../support/minecraft.ts'
import { rawBackend, rawJoin } from '../../support/raw.ts'
import { rawLink } from '../../support/raw-link.ts'
import { ADMIN, launch, startRelay, tokenOf, writeConfig } from '../../support/relay.ts'
import { bytes, plugin } from '../../support/wire.ts'

test('services and player-carried backends hear each other, in plain StoneLib bytes', async () => {
  const backend = await rawBackend()
  const relay = await startRelay({ servers: { hub: backend.port }, services: ['bot'] })
  const { server } = await rawJoin(relay.port('hub'), backend)
  const bot = await relay.service('bot', { track: false })
  bot.bus.publish('t', 'from bot')
  expect(await server.next()).toEqual(plugin(0x14, CHANNEL, new Message('t', 'bot', 'from bot').encode()))
  server.send(plugin(0x19, CHANNEL, new Message('t', 'hub', 'from hub').encode()))
  await until(() => bot.heard[0] === 'from hub')
})

test.each([
  ['a wrong token', 'nope', CHANNEL, 'bot', /token matches no/],
  ['the admin token', ADMIN, CHANNEL, 'bot', /token matches no/],
  ['no token', undefined, CHANNEL, 'bot', /token is missing/],
  ['a wrong channel', tokenOf('bot'), 'other:sync', 'bot', /may not use the channel other:sync/],
  ['a wrong server id', tokenOf('bot'), CHANNEL, 'hub', /belongs to the service bot/],
])('register rejects %s', async (_, token, channel, id, message) => {
  const relay = await startRelay({ channels: [CHANNEL, 'other:sync'], services: { bot: { channels: [CHANNEL] } } })
  const { bus, logger } = watchedBus(relayLink(relay.url, { token }), id, { channel })
  await expect(bus.register()).rejects.toMatchObject({ code: 'REFUSED', message: expect.stringMatching(message) })
  expect([...logger.lines, ...relay.logger.lines].join()).not.toMatch(/nope|secret/)
})

test('a token cannot go in the URL', () => {
  for (const url of ['ws://secret@127.0.0.1', 'ws://127.0.0.1/?token=secret', 'secret']) {
    expect(() => relayLink(url, { token: 'x' })).toThrow(
      expect.objectContaining({ message: expect.not.stringContaining('secret') }),
    )
  }
})

test('the link knows its limits; heartbeats and replies pass, and a request is judged by its inner type', async () => {
  const relay = await startRelay({ services: { store: { types: ['t'] }, hub: {} } })
  const hub = await relay.service('hub')
  const store = await relay.service('store')
  hub.bus.respond('t', () => 'fine')
  store.bus.respond('stock', () => '7')
  const attempts = [
    store.bus.publish('ban'),
    store.bus.send('hub', 'ban'),
    store.bus.publish(new Message('t', 'hub')),
    store.bus.publish('t'),
  ]
  expect(attempts).toEqual([false, false, false, true])
  await expect(store.bus.request('hub', 'ban')).rejects.toMatchObject({ code: 'NOT_SENT' })
  expect([await store.bus.request('hub', 't'), await hub.bus.request('store', 'stock')]).toEqual(['fine', '7'])
  expect(hub.bus.members()).toEqual(['store'])
  expect(relay.logger.lines).toEqual([])
})

test('the relay enforces those limits on a service that ignores them', async () => {
  const relay = await startRelay({
    channels: [CHANNEL, 'other:sync'],
    services: { store: { types: ['t'], channels: [CHANNEL] }, hub: {} },
  })
  const hub = await rawLink(relay, 'hub')
  for (const channel of [CHANNEL, 'other:sync']) hub.socket.send(JSON.stringify({ op: 'subscribe', channel }))
  hub.socket.ping()
  await once(hub.socket, 'pong')
  const store = await rawLink(relay, 'store')
  const encode = (...fields) => new Message(...fields).encode()
  store.send('other:sync', encode('t', 'store'))
  store.send(
    CHANNEL,
    encode('t', 'lobby'),
    encode('ban', 'store'),
    encode('craftbus:direct', 'store', '{"to":"hub","type":"ban"}\n'),
    bytes(1),
  )
  store.send(CHANNEL, encode('t', 'store', 'ok'))
  const [frame] = await once(hub.socket, 'message')
  expect(frame).toEqual(bytes(CHANNEL.length, CHANNEL, 0, 14, encode('t', 'store', 'ok')))
  await store.settled()
  expect(store.told.filter(({ op }) => op === 'refused')).toMatchObject([
    { channel: 'other:sync', reason: 'not-allowed', type: 't', message: expect.stringContaining('channel') },
    { channel: CHANNEL, reason: 'not-allowed', message: expect.stringContaining('cannot be lobby') },
    { reason: 'not-allowed', type: 'ban' },
    { reason: 'not-allowed', type: 'ban' },
    { reason: 'malformed' },
  ])
  store.socket.send(bytes(CHANNEL.length, CHANNEL, 9, 9, 9))
  expect((await once(store.socket, 'close'))[1].toString()).toMatch(/malformed frame/)
})

test('a member logs what the relay refused, when a reload overtook it', async () => {
  const relay = await startRelay({ services: ['store'] })
  const { bus, logger } = await relay.service('store')
  await relay.reload({ services: { store: { types: ['t'] } } })
  expect(bus.publish('ban')).toBe(true)
  await until(() => logger.has(`The relay refused ban on ${CHANNEL}. The service store may not publish that type`))
})

test('wss:// to a relay without TLS says what the relay speaks', async () => {
  const relay = await startRelay({ services: ['a'] })
  const { bus } = watchedBus(relayLink(relay.url.replace('ws:', 'wss:'), { token: tokenOf('a') }), 'a')
  await expect(bus.register()).rejects.toMatchObject({
    code: 'REFUSED',
    message: expect.stringContaining('speaks plain ws://'),
  })
})

test('a publish-only service hears nothing but the replies to its own requests', async () => {
  const relay = await startRelay({ services: { store: { 'publish-only': true }, hub: {} } })
  const [hub, store] = [await relay.service('hub'), await relay.service('store')]
  hub.bus.respond('online', () => 'yes')
  hub.bus.publish('t', 'private')
  expect(await store.bus.request('hub', 'online')).toBe('yes')
  expect([store.heard, store.bus.members()]).toEqual([[], []])
})

test('a signal or unregister ends the wait for a relay', async () => {
  const { bus } = watchedBus((await writeConfig()).link('a'), 'a')
  await expect(bus.register({ signal: AbortSignal.timeout(10) })).rejects.toMatchObject({ name: 'TimeoutError' })
  const waiting = expect(bus.register()).rejects.toMatchObject({ code: 'CLOSED' })
  await bus.unregister()
  await waiting
})

test('a script that publishes and unregisters is heard, and exits by itself', async () => {
  const relay = await startRelay({ services: ['a', 'b'] })
  const b = await relay.service('b')
  const script = `
    import { MessageBus, relayLink, SyncedCache } from 'craftbus'
    const bus = new MessageBus(relayLink('${relay.url}', { token: '${tokenOf('a')}' }), '${CHANNEL}', 'a')
    await bus.register()
    await new SyncedCache(bus, { type: 'other', load: () => 1 }).update('key', () => {})
    for (let i = 0; i < 5000; i++) bus.publish('t', String(i))
    await bus.unregister()`
  expect(await launch(process.execPath, ['--input-type=module', '-e', script]).exited).toBe(0)
  await until(() => b.heard.length === 5000)
  expect(b.heard).toEqual(numbers(5000))
})

test('a flooding service is slowed down, and a player on the relay stays', async () => {
  const backend = await rawBackend()
  const relay = await startRelay({
    servers: { hub: backend.port },
    services: ['noisy'],
    limits: { 'service-messages-per-second': 20 },
  })
  const { client, server } = await rawJoin(relay.port('hub'), backend)
  const noisy = await relay.service('noisy')
  for (const payload of numbers(5000)) noisy.bus.publish('t', payload)
  const routed = () => relay.daemon.monitor.of({ kind: 'service', name: 'noisy' }).published
  await until(() => routed() > 105)
  expect([routed() < 1000, noisy.logger.lines, relay.logger.lines]).toEqual([true, [], []])
  server.send(bytes(0x7f))
  expect(await client.next()).toEqual(bytes(0x7f))
  await relay.reload({ servers: { hub: backend.port }, services: ['noisy'] })
  await until(() => routed() === 5000)
})

test('a service that stops reading is cut off, and the others lose nothing', async () => {
  const relay = await startRelay({ services: ['slow', 'a', 'b'] })
  const slow = await rawLink(relay, 'slow')
  slow.socket.send(JSON.stringify({ op: 'subscribe', channel: CHANNEL }))
  await slow.settled()
  slow.socket.pause()
  const [a, b] = [await relay.service('a'), await relay.service('b')]
  for (let sent = 100; !relay.logger.has('Cut off the service slow: it reads too slowly'); sent += 100) {
    for (let i = 0; i < 100; i++) a.bus.publish('t', 'x'.repeat(29_000))
    await until(() => b.heard.length === sent)
  }
  expect(b.gaps).toEqual([])
})

test('a reload keeps links, applies new limits and revokes tokens', async () => {
  const relay = await startRelay({ services: ['a', 'b'] })
  const [a, b] = [await relay.service('a'), await relay.service('b')]
  await relay.reload({ services: { a: { types: ['t'] } } })
  await until(() => !a.bus.publish('other') && b.logger.has('HTTP 401'))
  expect([a.bus.publish('t'), a.gaps, b.bus.connected]).toEqual([true, [], false])
})

describe('POST /publish', () => {
  test('answers with who took the message and who was skipped', async () => {
    const [hub, creative] = [await startBackend('hub'), await startBackend('creative')]
    const relay = await startRelay({ servers: { hub: hub.port, creative: creative.port }, services: ['store'] })
    await joinPlayer(relay.port('hub'))
    const origins = []
    hub.bus.subscribe('t', ({ origin }) => origins.push(origin))
    const response = await relay.http('publish', tokenOf('store'), '\ufeff{"type":"t","payload":"é😀"}')
    expect(await response.json()).toEqual({
      channel: CHANNEL,
      delivered: ['hub'],
      queued: [],
      skipped: [{ name: 'creative', reason: 'no-player' }],
    })
    await until(() => hub.heard.length === 1)
    expect([hub.heard, origins]).toEqual([['é😀'], ['store']])
  })

  test("works for a client that offers HTTP/2, as Java's does", async () => {
    const relay = await startRelay({ services: ['store'] })
    const headers = { authorization: `Bearer ${tokenOf('store')}`, connection: 'Upgrade', upgrade: 'h2c' }
    const sent = request(`http://127.0.0.1:${relay.linkPort}/publish`, { method: 'POST', headers }).end('{"type":"t"}')
    expect((await once(sent, 'response'))[0].statusCode).toBe(200)
  })

  test('refuses with a status and the cause', async () => {
    const limits = { 'service-messages-per-second': 1 }
    const relay = await startRelay({ channels: [CHANNEL, 'other:sync'], services: { store: { types: ['t'] } }, limits })
    const channel = CHANNEL
    for (const [token, body, status, cause] of [
      [undefined, { channel, type: 't' }, 401, /missing or wrong/],
      ['wrong', { channel, type: 't' }, 401, /missing or wrong/],
      [tokenOf('store'), 'type=t', 400, /must be JSON/],
      [tokenOf('store'), { type: 't' }, 400, /which channel/],
      [tokenOf('store'), { channel, type: ' ' }, 400, /blank/],
      [tokenOf('store'), { channel, type: 't', payload: { id: 1 } }, 400, /payload: must be a string/],
      [tokenOf('store'), { channel, type: 't', paylod: '' }, 400, /paylod/],
      [tokenOf('store'), { channel, type: 'ban' }, 403, /may not publish that type/],
      [tokenOf('store'), { channel, type: 't', origin: 'hub' }, 403, /belongs to the service store/],
      [tokenOf('store'), { channel: 'no:such', type: 't' }, 403, /may not use the channel/],
      [tokenOf('store'), { channel, type: 't', payload: 'x'.repeat(30_000) }, 413, /too large/],
      [tokenOf('store'), { channel, type: 't', payload: 'x'.repeat(300_000) }, 413, /too large/],
    ]) {
      const response = await relay.http('publish', token, body)
      expect([response.status, (await response.json()).error]).toEqual([status, expect.stringMatching(cause)])
    }
    await until(async () => (await relay.http('publish', tokenOf('store'), { channel, type: 't' })).status === 429)
  })
})

test('a gateway consumes nothing, copies both ways to services, and writes theirs both ways', async () => {
  const backend = await rawBackend()
  const relay = await startRelay({ servers: { hub: { backend: backend.port, gateway: true } }, services: ['bot'] })
  const { client: velocity, server: hub } = await rawJoin(relay.port('hub'), backend)
  const bot = await relay.service('bot', { track: false })
  const packet = (id, origin) => plugin(id, CHANNEL, new Message('t', origin, origin).encode())
  hub.send(packet(0x19, 'hub'))
  expect(await velocity.next()).toEqual(packet(0x19, 'hub'))
  velocity.send(packet(0x14, 'survival'))
  expect(await hub.next()).toEqual(packet(0x14, 'survival'))
  bot.bus.publish('t', 'bot')
  expect([await hub.next(), await velocity.next()]).toEqual([packet(0x14, 'bot'), packet(0x19, 'bot')])
  await until(() => bot.heard.length === 2)
  expect(bot.heard).toEqual(['hub', 'survival'])
})
