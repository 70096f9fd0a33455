import { once } from 'node:events'
import { createServer } from 'node:net'
import { expect, test } from 'vitest'
import { Message } from '../../src/index.ts'
import { packAddressed, REPLY, unpackAddressed } from '../../src/message/reserved.ts'
import { CHANNEL, freePort, numbers, until } from '../support/basics.ts'
import { rawBackend, rawJoin } from '../support/raw.ts'
import { rawLink } from '../support/raw-link.ts'
import { startRelay } from '../support/relay.ts'

test("a link's pong comes only after its earlier frames have been routed", async () => {
  const relay = await startRelay({ services: ['bot'], limits: { 'service-messages-per-second': 0 } })
  const link = await rawLink(relay, 'bot')
  let routed = 0
  relay.daemon.core.observers.add({
    routed() {
      routed++
      // Uses up the link's slice of time, so that the ping is read while messages still wait.
      for (const start = performance.now(); performance.now() - start < 0.2; );
    },
    settled() {},
  })
  link.send(CHANNEL, ...numbers(500).map((payload) => new Message('t', 'bot', payload).encode()))
  link.socket.ping()
  await once(link.socket, 'pong')
  expect(routed).toBe(500)
})

test.each([
  ['a gateway paces all its players as one', true, ['sent', 'queued']],
  ['another server paces each player', false, ['sent', 'sent']],
])('%s', async (_, gateway, expected) => {
  const backend = await rawBackend()
  const relay = await startRelay({
    servers: { hub: { backend: backend.port, gateway } },
    services: ['bot'],
    limits: { 'messages-per-second': 1 },
  })
  for (const _ of numbers(2)) await rawJoin(relay.port('hub'), backend)
  const link = await rawLink(relay, 'bot')
  const outcomes = []
  relay.daemon.core.observers.add({
    routed: (_, deliveries) => outcomes.push(deliveries.at(-1).outcome),
    settled() {},
  })
  // Large enough to overdraw a budget for seconds.
  const message = new Message('t', 'bot', 'x'.repeat(29_000)).encode()
  link.send(CHANNEL, message, message)
  await until(() => outcomes.length === 2)
  expect(outcomes).toEqual(expected)
})

test('a reply counts only from the member that was asked', async () => {
  const relay = await startRelay({ services: ['asker', 'shop', 'other'] })
  const { bus } = await relay.service('asker')
  const shop = await relay.service('shop')
  const other = await rawLink(relay, 'other')
  let id
  relay.daemon.core.observers.add({
    routed: ({ data }) => {
      id ??= unpackAddressed(Message.decode(data).payload)?.id
    },
    settled() {},
  })
  shop.bus.respond('price', async () => {
    const reply = packAddressed({ to: 'asker', type: 'price', id, payload: 'from other' })
    other.send(CHANNEL, new Message(REPLY, 'other', reply).encode())
    await other.settled()
    return 'from shop'
  })
  expect(await bus.request('shop', 'price', '')).toBe('from shop')
})

test('a refused reload frees the ports that it had opened', async () => {
  const [hub, taken, fresh] = [await rawBackend(), await rawBackend(), await freePort()]
  const relay = await startRelay({ servers: { hub: hub.port } })
  const next = { servers: { hub: { listen: fresh, backend: hub.port } }, link: { listen: taken.port } }
  await expect(relay.reload(next)).rejects.toMatchObject({ code: 'LISTEN_FAILED' })
  const successor = createServer().listen(fresh, '127.0.0.1')
  await once(successor, 'listening')
  successor.close()
  await rawJoin(relay.port('hub'), hub)
})
