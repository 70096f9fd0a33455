// Where direct messages and requests go, in a network with a broker and backends.
import { describe, expect, onTestFinished, test } from 'vitest'
import { openBroker } from '../../../src/edges/broker/open.ts'
import { CHANNEL, member, numbers, recorder, until } from '../../support/basics.ts'
import { brokerTransport, joinBroker, managed } from '../../support/brokers.ts'
import { joinPlayer, startBackend } from '../../support/minecraft.ts'
import { startRelay } from '../../support/relay.ts'
import { startNats, startRedis } from '../../support/servers.ts'

const services = { fleet: { names: ['game-*'] }, shop: {} }

/** The bytes of each message that a broker carries. */
async function carriedBy({ url }) {
  const carried = []
  const receive = (data) => carried.push(Buffer.from(data))
  const subscription = openBroker(url).open({
    channel: CHANNEL,
    serverId: '',
    logger: recorder(),
    receive,
    connected() {},
  })
  onTestFinished(() => subscription.close())
  await subscription.confirmed
  return carried
}

/** The bytes of each plugin message that a backend's players bring it. */
function broughtTo({ server }) {
  const brought = []
  server.on('connection', (client) => client.on('custom_payload', ({ data }) => brought.push(data)))
  return brought
}

describe.each([
  ['Redis', startRedis],
  ['NATS', startNats],
])('%s', (_, start) => {
  test('a request for workers on two relays runs once, wherever its caller is', async () => {
    const { url } = await managed(start())
    const relays = [await startRelay({ services, broker: { url } }), await startRelay({ services, broker: { url } })]
    const third = await startRelay({ services, broker: { url } })
    const runs = []
    const workers = await Promise.all([...relays, ...relays].map((relay) => relay.service('shop')))
    for (const [at, { bus }] of workers.entries()) bus.respond('buy', ({ payload }) => `${runs.push(payload) && at}`)
    const callers = await Promise.all([
      ...[...relays, third].map((relay, at) => relay.fleet('fleet', `game-${at}`)),
      joinBroker(url, 'direct'),
    ])
    // Each follows its sender's heartbeat.
    for (const { bus } of workers) bus.publish('t', 'here')
    await until(() => callers.every(({ heard }) => heard.length === workers.length))

    const sent = []
    for (const { bus } of callers) {
      const orders = numbers(20, `${bus.serverId} `)
      await Promise.all(orders.map((order) => bus.request('shop', 'buy', order)))
      const { replies } = await bus.requestAll('buy', `${bus.serverId} all`)
      expect([...replies.keys()]).toEqual(['shop'])
      sent.push(...orders, `${bus.serverId} all`)
      // A second copy would have come before this.
      bus.publish('t', 'end')
    }
    await until(() => workers.every(({ heard }) => heard.filter((payload) => payload === 'end').length === 4))
    expect(runs.toSorted()).toEqual(sent.sort())
  })
})

test('the broker and a backend are sent a direct message only if its addressee may be there', async () => {
  const broker = await managed(startRedis())
  const hub = await startBackend('hub')
  const seen = { broker: await carriedBy(broker), backend: broughtTo(hub) }
  const relay = await startRelay({ services, servers: { hub: hub.port }, broker: { url: broker.url } })
  const other = await startRelay({ services, broker: { url: broker.url } })
  await joinPlayer(relay.port('hub'))
  const [a, b] = [await relay.fleet('fleet', 'game-a'), await relay.fleet('fleet', 'game-b')]
  const [far, silent] = [
    await other.fleet('fleet', 'game-far'),
    await member(brokerTransport(broker.url), 'silent', { track: false }),
  ]
  await until(() => a.bus.members().includes('game-far'))

  for (const [addressee, places] of [
    [b, []],
    [far, ['broker']],
    [hub, ['backend']],
    [silent, ['broker', 'backend']],
  ]) {
    const to = addressee.bus.serverId
    addressee.bus.respond('ask', () => `secret of ${to}`)
    a.bus.send(to, 't', `secret for ${to}`)
    await until(() => addressee.heard.includes(`secret for ${to}`))
    expect(await a.bus.request(to, 'ask', `secret for ${to}`)).toBe(`secret of ${to}`)
    a.bus.publish('t', `after ${to}`)
    const placesWith = (text) => Object.keys(seen).filter((place) => seen[place].some((data) => data.includes(text)))
    await until(() => placesWith(`after ${to}`).length === 2)
    expect([to, placesWith(`secret for ${to}`)]).toEqual([to, places])
    if (addressee === b) expect(placesWith('secret')).toEqual([])
  }
})
