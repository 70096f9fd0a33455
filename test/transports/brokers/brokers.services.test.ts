import { once } from 'node:events'
import { Redis } from 'ioredis'
import { describe, expect, onTestFinished, test } from 'vitest'
import { Message } from '../../../src/index.ts'
import { natsTransport } from '../../../src/transports/brokers/nats.ts'
import { redisTransport } from '../../../src/transports/brokers/redis.ts'
import { CHANNEL, member, numbers, until, watchedBus } from '../../support/basics.ts'
import { managed, natsConfig } from '../../support/brokers.ts'
import { transportContract } from '../../support/contract.ts'
import { joinPlayer, startBackend } from '../../support/minecraft.ts'
import { rawBackend } from '../../support/raw.ts'
import { ADMIN, certificate, launch, startRelay } from '../../support/relay.ts'
import { route } from '../../support/route.ts'
import { startNats, startRedis } from '../../support/servers.ts'
import { bytes } from '../../support/wire.ts'

const BROKERS = {
  redis: {
    start: startRedis,
    transport: redisTransport,
    secure: ({ cert, key }) =>
      startRedis(
        [
          '--tls-cert-file',
          cert,
          '--tls-key-file',
          key,
          '--tls-auth-clients',
          'no',
          '--user',
          'app',
          'on',
          '>p@ss,word',
          '+@all',
          '&craftbus.myplugin:*',
          '&craftbus.relays',
          '--requirepass',
          'other',
        ],
        true,
      ),
    tlsScheme: 'rediss',
  },
  nats: {
    start: startNats,
    transport: natsTransport,
    secure: ({ cert, key }) =>
      startNats([
        '--tls',
        '--tlscert',
        cert,
        '--tlskey',
        key,
        ...natsConfig(
          'authorization { users = [{ user: app, password: "p@ss,word", permissions: { subscribe: { deny: "craftbus.denied:sync" } } }] }',
        ),
      ]),
    tlsScheme: 'tls',
  },
}

describe.each(Object.keys(BROKERS))('%s', (name) => {
  const { start, transport, secure, tlsScheme } = BROKERS[name]

  transportContract(name, async () => {
    const { url } = await managed(start())
    const shared = transport(url)
    return { a: transport(url), b: shared, c: shared }
  })

  test('two relays and a direct member deliver exactly once, serve their own while it is down, and fire gap after', async () => {
    const broker = await managed(start())
    const [hub, lobby, survival] = [
      await startBackend('hub'),
      await startBackend('lobby', '1.20.1'),
      await startBackend('survival'),
    ]
    const one = await startRelay({ servers: { hub: hub.port, lobby: lobby.port }, broker: { url: broker.url } })
    const two = await startRelay({
      servers: { survival: survival.port },
      services: ['bot'],
      broker: { url: broker.url },
    })
    await Promise.all([
      joinPlayer(one.port('hub')),
      joinPlayer(one.port('lobby'), '1.20.1'),
      joinPlayer(two.port('survival')),
    ])
    const members = [hub, lobby, survival, await two.service('bot'), await member(transport(broker.url), 'direct')]
    const everyoneHearsEveryone = async () => {
      const sent = ({ bus }) => numbers(20, bus.serverId)
      for (const { heard } of members) heard.length = 0
      for (const each of members) for (const payload of sent(each)) each.bus.publish('t', payload)
      await until(() => members.every(({ heard }) => heard.length >= 80))
      // A second copy would have been sent before this.
      for (const { bus } of members) bus.publish('t', 'end')
      await until(() => members.every(({ heard }) => heard.filter((payload) => payload === 'end').length >= 4))
      for (const each of members) {
        expect(each.heard.toSorted()).toEqual(
          members
            .filter((other) => other !== each)
            .flatMap((other) => [...sent(other), 'end'])
            .sort(),
        )
      }
    }
    await everyoneHearsEveryone()
    expect(members.flatMap(({ gaps }) => gaps)).toEqual([])

    await broker.kill()
    await until(() => !one.daemon.bridge.connected && !two.daemon.bridge.connected && !members[4].bus.connected)
    expect(members[4].bus.publish('t', 'never queued')).toBe(false)
    hub.bus.publish('t', 'local')
    await until(() => lobby.heard.includes('local'))
    await broker.start()
    await until(() => members.every(({ gaps }) => gaps.length > 0))
    await everyoneHearsEveryone()
  })

  test('a silent stall is noticed, and members beyond the stalled relay get gap too', async () => {
    const broker = await managed(start())
    const path = await route(broker.port)
    const relay = await startRelay({ services: ['bot'], broker: { url: `${name}://127.0.0.1:${path.port}` } })
    const [bot, direct] = [await relay.service('bot'), await member(transport(broker.url), 'direct')]
    path.swallow()
    await until(() => bot.gaps.length > 0 && direct.gaps.length > 0)
    bot.bus.publish('t', 'resumed')
    await until(() => direct.heard.length === 1)
  })

  test('two relays that claim one server name both report it', async () => {
    const broker = { url: (await managed(start())).url }
    const relays = [
      await startRelay({ servers: { hub: 1 }, broker }),
      await startRelay({ servers: { hub: 1, other: 2 }, broker }),
    ]
    await until(() => relays.every(({ logger }) => logger.has('also claims hub.')))
    const { findings } = await (await relays[0].http('doctor', ADMIN)).json()
    expect(findings.map(({ id }) => id)).toContain('duplicate-server/hub')
  })

  test('auth and TLS work, and a wrong password, certificate or channel is a refusal that shows no secret', async () => {
    const tls = certificate()
    const { port } = await managed(secure(tls))
    const url = (password) => `${tlsScheme}://app:${encodeURIComponent(password)}@localhost:${port}`
    const trusted = { tls: { ca: tls.ca } }
    const relay = await startRelay({ services: ['bot'], broker: { url: url('p@ss,word'), 'ca-file': tls.cert } })
    const [bot, direct] = [await relay.service('bot'), await member(transport(url('p@ss,word'), trusted), 'direct')]
    bot.bus.publish('t', 'secure')
    await until(() => direct.heard.length === 1)

    for (const [refused, channel] of [
      [transport(url('hunter2'), trusted)],
      [transport(url('p@ss,word'))],
      [transport(url('p@ss,word'), trusted), 'denied:sync'],
    ]) {
      const error = await watchedBus(refused, 'x', { channel })
        .bus.register()
        .catch((caught) => caught)
      expect(error).toMatchObject({ code: 'REFUSED', message: expect.not.stringMatching(/hunter2|word@/) })
    }
    const locked = await startRelay({ broker: { url: url('hunter2'), 'ca-file': tls.cert } })
    expect(locked.logger.lines).toEqual([expect.stringMatching(/^error: No connection .* refused/)])
    expect(locked.logger.has('hunter2')).toBe(false)
  })

  test('a prefix keeps two networks apart', async () => {
    const { url } = await managed(start())
    const [a, b, other] = await Promise.all(
      ['one', 'one', 'two'].map((prefix, i) => member(transport(url, { prefix }), `m${i}`)),
    )
    other.bus.publish('t', 'other')
    await other.bus.unregister()
    a.bus.publish('t', 'same')
    await until(() => b.heard.length > 0)
    expect(b.heard).toEqual(['same'])
  })

  test('a script that unregisters exits by itself', async () => {
    const { url } = await managed(start())
    const script = `
      import { MessageBus } from 'craftbus'
      import { ${name}Transport } from 'craftbus/${name}'
      const bus = new MessageBus(${name}Transport('${url}'), '${CHANNEL}', 'a')
      await bus.register()
      await bus.unregister()`
    expect(await launch(process.execPath, ['--input-type=module', '-e', script]).exited).toBe(0)
  })
})

test('a plain Redis client joins with the documented subject and bytes', async () => {
  const { url } = await managed(startRedis())
  const { bus, heard } = await member(redisTransport(url), 'node')
  const [publisher, subscriber] = [new Redis(url), new Redis(url)]
  onTestFinished(() => [publisher, subscriber].forEach((client) => void client.disconnect()))
  await publisher.publish('craftbus.myplugin:sync', bytes(1, 0, 4, 'java', new Message('t', 'java', 'hello').encode()))
  await until(() => heard[0] === 'hello')
  await subscriber.subscribe('craftbus.myplugin:sync')
  bus.publish('t', 'back')
  const [, frame] = await once(subscriber, 'messageBuffer')
  expect([frame[0], Message.decode(frame.subarray(3 + frame.readUInt16BE(1)))]).toEqual([
    1,
    new Message('t', 'node', 'back'),
  ])
})

test('a NATS server that accepts and says nothing does not cost a socket for each try', async () => {
  const { port, peers } = await rawBackend()
  const { bus } = watchedBus(natsTransport(`nats://127.0.0.1:${port}`), 'a')
  bus.register().catch(() => {})
  await until(() => peers.length === 3)
  expect(peers[1].ended).toBe(true)
})
