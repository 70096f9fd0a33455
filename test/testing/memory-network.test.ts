// The memory network does what docs/api.md says, and is no kinder than a relay.
import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { SyncedCache } from '../../src/index.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { CHANNEL, member, numbers, withPlayer } from '../support/basics.ts'
import { launch } from '../support/relay.ts'

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

const pass = (ms) => vi.advanceTimersByTimeAsync(ms)

async function pair(options) {
  const network = new MemoryNetwork()
  const store = network.service('store')
  return {
    network,
    store,
    writer: await member(store, 'store', options),
    reader: await member(network.service('hub'), 'hub'),
  }
}

test('a service that dies before it has announced anything leaves a cache stale, as on a relay', async () => {
  const { store, reader } = await pair()
  let row = 'old'
  const cache = new SyncedCache(reader.bus, { type: 'row', load: () => row })
  await cache.get('k')
  row = 'new'
  store.disconnect()
  await pass(90_000)
  expect(cache.peek('k')).toEqual({ value: 'old', stale: false })
  expect(reader.bus.members()).toEqual([])
  store.reconnect()
})

test('a service that reconnects sends what it held, and gets a gap in place of what it missed', async () => {
  const { network, store, writer, reader } = await pair()
  store.disconnect()
  expect(writer.bus.connected).toBe(false)
  expect(writer.bus.publish('t', 'held')).toBe(true)
  reader.bus.publish('t', 'missed')
  await pass(20_000)
  store.reconnect()
  await network.settle()
  expect({ heard: reader.heard, gaps: reader.gaps }).toEqual({ heard: ['held'], gaps: [] })
  expect({ heard: writer.heard, gaps: writer.gaps }).toEqual({ heard: [], gaps: [{ reason: 'reconnected' }] })
})

test('a request runs on one of two workers, and fails at once for a name that nobody has', async () => {
  const { network, reader } = await pair()
  const runs = []
  for (const id of numbers(2)) (await member(network.service(id), 'bot')).bus.respond('ask', () => void runs.push(id))
  await reader.bus.request('bot', 'ask')
  await network.settle()
  expect(runs).toHaveLength(1)
  await expect(reader.bus.request('nobody', 'ask')).rejects.toMatchObject({ code: 'NO_MEMBER' })
})

test.each([
  ['loss', (network) => network.setFaults({ loss: 1 })],
  ['partition', (network) => network.partition('hub')],
])('what a %s keeps from a service is a gap some seconds later', async (_, fail) => {
  const { network, writer, reader } = await pair()
  fail(network)
  expect(writer.bus.publish('t', 'lost')).toBe(true)
  await network.settle()
  network.heal()
  expect([reader.heard, reader.gaps]).toEqual([[], []])
  await pass(5000)
  expect(reader.gaps).toEqual([{ reason: 'missed', origin: 'store' }])
})

test('the loss of an untracked backend’s message shows nowhere', async () => {
  const { network, reader } = await pair()
  const plugin = await member(withPlayer(network, 'paper'), 'paper', { track: false })
  network.setFaults({ loss: 1 })
  plugin.bus.publish('t', 'lost')
  await pass(30_000)
  expect([reader.heard, reader.gaps]).toEqual([[], []])
})

test('members that are cut off together reach each other, and a range of delays reorders', async () => {
  const { network, writer, reader } = await pair()
  const outsider = await member(network.service('outsider'), 'outsider')
  network.partition('store', 'hub')
  network.setFaults({ delay: [0, 50] })
  for (const payload of numbers(20)) writer.bus.publish('t', payload)
  await pass(100)
  expect(reader.heard).not.toEqual(numbers(20))
  expect(reader.heard.sort()).toEqual(numbers(20).sort())
  expect(outsider.heard).toEqual([])
})

test('buses that are left registered hold no process open', async () => {
  vi.useRealTimers()
  const script = `
    import { MessageBus } from 'craftbus'
    import { MemoryNetwork } from 'craftbus/testing'
    const network = new MemoryNetwork()
    const services = ['a', 'b'].map((name) => network.service(name))
    for (const [id, service] of services.entries()) await new MessageBus(service, '${CHANNEL}', 'm' + id).register()
    services[0].disconnect()`
  expect(await launch(process.execPath, ['--input-type=module', '-e', script]).exited).toBe(0)
})
