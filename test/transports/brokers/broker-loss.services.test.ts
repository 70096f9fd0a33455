import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { PING_MS } from '../../../src/transports/redialler.ts'
import { numbers, until } from '../../support/basics.ts'
import { joinBroker, managed, natsConfig, slowPath } from '../../support/brokers.ts'
import { startRelay } from '../../support/relay.ts'
import { startNats, startRedis } from '../../support/servers.ts'

const BIG = 'x'.repeat(25_000)
const NO_FLOOD_LIMIT = { 'messages-per-second': 0 }

const BROKERS = {
  redis: { start: startRedis, impatient: ['--client-output-buffer-limit', 'pubsub 256kb 0 0'] },
  nats: { start: startNats, impatient: 'max_pending: 1MB, max_payload: 64KB, write_deadline: "200ms"' },
}

async function linked(name, url) {
  const relay = await startRelay({ services: [name], broker: { url }, limits: NO_FLOOD_LIMIT })
  return { ...(await relay.service(name)), logger: relay.logger, relay }
}

async function flood({ bus }, count) {
  for (let i = 0; i < count; i++) {
    bus.publish('t', BIG)
    if (i % 20 === 0) await sleep(1)
  }
}

/** On a busy machine a flood can outlast the silence that rightly ends a connection. While held, that time does not count. */
function holdableStallChecks() {
  const realSetInterval = setInterval
  let held = false
  const spy = vi
    .spyOn(globalThis, 'setInterval')
    .mockImplementation((run, ms) => realSetInterval(() => (held && ms === PING_MS) || run(), ms))
  onTestFinished(() => spy.mockRestore())
  return { hold: () => (held = true), release: () => (held = false) }
}

describe.each(Object.keys(BROKERS))('%s', (name) => {
  const { start, impatient } = BROKERS[name]

  test.each([
    ['a relay', (url, id) => linked(id, url)],
    ['a direct member', joinBroker],
  ])('what %s cannot send to a paused broker is logged, and a gap follows with no more traffic', async (_, join) => {
    const broker = await managed(start())
    const stallChecks = holdableStallChecks()
    const [sender, receiver] = [await join(broker.url, 'sender'), await join(broker.url, 'receiver')]
    process.kill(broker.pid, 'SIGSTOP')
    await Promise.all([flood(sender, 1000), sleep(3000).then(stallChecks.hold)])
    await until(() => sender.logger.has('MiB are already waiting'))
    process.kill(broker.pid, 'SIGCONT')
    stallChecks.release()
    await until(() => receiver.gaps.some(({ reason }) => reason === 'announced'))
    expect(receiver.heard.length).toBeLessThan(1000)
    expect(sender.logger.lines.filter((line) => line.includes('No connection'))).toEqual([])
  })

  test('a receiver that the broker cuts off for being slow logs it and gets a gap', async () => {
    const broker = await managed(start(name === 'nats' ? natsConfig(impatient) : impatient))
    const path = await slowPath(broker.port)
    const receiver = await linked('receiver', `${name}://127.0.0.1:${path.port}`)
    const sender = await joinBroker(broker.url, 'sender')
    path.rates.down = 0
    while (!/output buffer limits|Slow Consumer/.test(broker.output)) await flood(sender, 20)
    path.rates = {}
    await until(() => receiver.gaps.length > 0 && receiver.logger.has('No connection'))
  })

  test('a connection stays up while its pings wait ten seconds behind data, in either direction', async () => {
    const broker = await managed(start())
    const paths = [await slowPath(broker.port, { up: 50_000 }), await slowPath(broker.port, { down: 50_000 })]
    const [slowUp, slowDown] = await Promise.all(
      paths.map(({ port }, i) => joinBroker(`${name}://127.0.0.1:${port}`, `slow${i}`)),
    )
    const fast = await joinBroker(broker.url, 'fast')
    await Promise.all([flood(slowUp, 24), flood(fast, 4)])
    await until(() => fast.heard.length === 24 && slowDown.heard.length === 28)
    expect([slowUp, slowDown].flatMap(({ gaps, logger }) => [...gaps, ...logger.lines])).toEqual([])
  })
})

describe('a NATS server with a max_payload of 1024', () => {
  const start = () => managed(startNats(natsConfig('max_payload: 1024')))

  test('costs one gap for a larger message, even from a member that leaves at once', async () => {
    const { url } = await start()
    const [sender, receiver] = [await linked('sender', url), await linked('receiver', url)]
    sender.bus.publish('t', BIG)
    await until(() => receiver.gaps.length > 0)
    expect(sender.logger.has('max_payload of 1024')).toBe(true)
    const script = await joinBroker(url, 'script')
    expect(script.bus.publish('t', BIG)).toBe(false)
    await script.bus.unregister()
    await until(() => receiver.gaps.length > 1)
    expect(receiver.gaps).toEqual([{ reason: 'announced' }, { reason: 'announced', origin: 'script' }])
  })

  test('carries the names of 60 servers', async () => {
    const broker = { url: (await start()).url }
    const names = numbers(60, 'a-server-with-a-long-name-')
    const servers = Object.fromEntries(names.map((name, i) => [name, i + 1]))
    const relays = [await startRelay({ servers, broker }), await startRelay({ servers, broker })]
    await until(() => relays.every(({ daemon }) => daemon.bridge.claims.conflicts().length === 60))
    expect(relays.some(({ logger }) => logger.has('Dropped'))).toBe(false)
  })
})
