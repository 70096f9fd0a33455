// What a cache on the link calls fresh, and what it reads, with the real relay and client on a virtual clock.
import { expect, test } from 'vitest'
import { MessageBus, SyncedCache } from '../../src/index.ts'
import { overPipe } from '../../src/transports/over-pipe.ts'
import { CHANNEL, numbers } from '../support/basics.ts'
import { withVirtualClock } from '../support/virtual-clock.ts'
import { SILENT, VirtualBroker, VirtualRelay, VirtualRoute } from '../support/virtual-link.ts'

const never = () => new Promise(() => {})

/** Two relays on a broker, and `reader` on the first, with the keys 0 to 9 pinned and "loose" held. */
const withNetwork = (name, body, { hasBroker = false, services } = {}) =>
  test(name, () =>
    withVirtualClock(1, async (pass) => {
      const broker = hasBroker ? new VirtualBroker() : undefined
      const relays = numbers(hasBroker ? 2 : 1).map(() => new VirtualRelay({ channel: CHANNEL, broker, services }))
      const rows = new Map()
      const cacheOn = (bus, type = 'row') => {
        const reads = []
        const loadMany = (keys) => reads.push(keys) && new Map(keys.map((key) => [key, rows.get(key) ?? 'old']))
        return Object.assign(new SyncedCache(bus, { type, loadMany }), { reads })
      }
      const join = (id, route = new VirtualRoute(relays[0])) => {
        const bus = new MessageBus(route, CHANNEL, id, { logger: SILENT })
        const gaps = []
        bus.on('gap', (gap) => gaps.push(gap))
        void bus.register()
        const block = () => Object.assign(route, { state: 'refuses' }).cut()
        return { bus, route, gaps, block, unblock: () => Object.assign(route, { state: 'open' }), cache: cacheOn(bus) }
      }
      const fill = async (cache) => {
        for (const key of numbers(10)) cache.pin(key)
        void cache.get('loose')
        await pass(10_000)
        cache.reads.length = 0
        return cache
      }
      const [reader, writer] = [join('reader'), join('writer')]
      await pass(6000)
      await fill(reader.cache)
      await body({ broker, relays, rows, join, cacheOn, fill, reader, writer, pass })
    }),
  )

const NEW = { value: 'new', stale: false }
const OLD = { value: 'old', stale: false }

withNetwork(
  'a cache hears an update under its own id, and a handler does not',
  async ({ rows, join, reader, pass }) => {
    const twin = join('reader')
    const heard = []
    reader.bus.subscribe('row', (message) => heard.push(message))
    await pass(100)
    void twin.cache.update('0', () => rows.set('0', 'new'))
    await pass(100)
    expect(reader.cache.peek('0')).toEqual(NEW)
    rows.set('1', 'new')
    twin.cache.announceAll()
    await pass(1500)
    expect([reader.cache.peek('1'), heard, reader.gaps]).toEqual([NEW, [], []])
  },
)

withNetwork('two caches of one type on one bus hear each other, and their own bus', async (network) => {
  const { rows, cacheOn, fill, reader, pass } = network
  const second = await fill(cacheOn(reader.bus))
  const ways = [
    (key) => reader.cache.update(key, () => {}),
    (key) => reader.cache.announce(key),
    (key) => reader.bus.publish('row', key),
  ]
  for (const [key, announce] of Object.entries(ways)) {
    rows.set(key, 'new')
    announce(key)
    await pass(100)
    expect([second.peek(key), reader.cache.peek(key)]).toEqual([NEW, NEW])
  }
  expect([second.reads, reader.cache.reads]).toEqual(Array(2).fill([['0'], ['1'], ['2']]))
  reader.cache.announceAll()
  expect(second.peek('9').stale).toBe(true)
})

withNetwork('an outage of under 5 s that ends in a resume costs no read', async ({ reader, pass }) => {
  reader.block()
  for (const _ of numbers(35)) {
    await pass(100)
    expect([reader.cache.peek('0'), reader.cache.peek('loose')]).toEqual([OLD, OLD])
  }
  reader.unblock()
  await pass(60_000)
  expect([reader.cache.peek('loose'), reader.cache.reads]).toEqual([OLD, []])
})

const DEAFNESS = {
  'its link is down': ({ reader }) => [reader.block, reader.unblock],
  "its relay's broker is down": ({ broker, relays }) => [() => broker.down(relays[0]), () => broker.heal()],
  "another relay's outbox is behind": ({ relays }) => {
    const channel = relays[1].core.channels.get(CHANNEL)
    return [() => channel.setDeaf('outbox', [{ cause: 'outbox', ms: 0 }]), () => channel.setDeaf('outbox', [])]
  },
}
for (const [cause, faults] of Object.entries(DEAFNESS)) {
  const body = async (network) => {
    const { rows, reader, pass } = network
    const { cache } = reader
    const [fail, heal] = faults(network)
    fail()
    for (const key of ['0', 'loose']) rows.set(key, 'new')
    await pass(5100)
    expect([cache.peek('0'), cache.reads]).toEqual([NEW, [numbers(10)]])
    const answer = cache.get('loose')
    await pass(1)
    expect(await answer).toBe('new')
    for (const _ of numbers(200)) {
      await pass(100)
      expect(cache.peek('9').stale).toBe(false)
    }
    expect([cache.peek('loose').stale, cache.reads.filter((keys) => keys.length === 10).length]).toEqual([true, 6])
    heal()
    await pass(15_000)
    cache.reads.length = 0
    await pass(30_000)
    expect([cache.peek('loose'), cache.reads]).toEqual([NEW, []])
  }
  withNetwork(`while ${cause}, a value is fresh for 5 s, and pins are renewed in batches`, body, { hasBroker: true })
}

withNetwork(
  "a member on the broker itself is deaf while a relay's outbox is behind, in the types that it names",
  async ({ broker, relays, join, cacheOn, fill, pass }) => {
    const { bus, cache } = join('bot', overPipe(broker.pipe({ alive: true })))
    const other = await fill(cacheOn(bus, 'other'))
    await fill(cache)
    relays[0].core.channels.get(CHANNEL).setDeaf('outbox', [{ cause: 'outbox', type: 'row', ms: 3000 }])
    await pass(2100)
    expect([cache.peek('loose').stale, other.peek('loose').stale]).toEqual([true, false])
    await pass(60_000)
    expect(cache.peek('loose').stale).toBe(true)
  },
  { hasBroker: true },
)

const HARMLESS_LIVES = {
  'only read': ({ cache }) => cache.get('0'),
  'had finished its updates': ({ cache }) => cache.update('unheld', () => {}),
  'published only other types': ({ bus }) => bus.publish('chat', 'hello'),
}
for (const [life, act] of Object.entries(HARMLESS_LIVES)) {
  withNetwork(`the death of a member that ${life} costs no read`, async ({ reader, writer, pass }) => {
    void act(writer)
    await pass(100)
    writer.route.kill()
    await pass(90_000)
    expect([reader.bus.members(), reader.cache.reads]).toEqual([[], []])
  })
}

for (const hasBroker of [false, true]) {
  const body = async ({ relays, rows, join, reader, pass }) => {
    const { cache, route } = join('dying', new VirtualRoute(relays.at(-1)))
    await pass(100)
    void cache.update('3', () => {
      rows.set('3', 'new')
      route.cut()
      route.kill()
      return never()
    })
    await pass(1000)
    expect(reader.cache.peek('3')).toEqual(NEW)
    await pass(90_000)
    expect(new Set(reader.cache.reads.flat())).toEqual(new Set(['3']))
  }
  const where = hasBroker ? 'on another relay' : 'on this relay'
  withNetwork(`the key of a member ${where} that dies in its first update is fresh within 1 s`, body, { hasBroker })
}

withNetwork("a commit that lands after its writer's death is fresh within 5 s of that", async (network) => {
  const { rows, reader, writer, pass } = network
  void writer.cache.update('3', never)
  await pass(100)
  writer.route.kill()
  await pass(3000)
  rows.set('3', 'new')
  await pass(2000)
  expect(reader.cache.peek('3')).toEqual(NEW)
})

withNetwork("a commit that lands after its writer's goodbye is fresh within 5 s of that", async (network) => {
  const { rows, reader, writer, pass } = network
  void writer.cache.update('3', never)
  await pass(100)
  void writer.bus.unregister()
  await pass(3000)
  rows.set('3', 'new')
  await pass(2000)
  expect(reader.cache.peek('3')).toEqual(NEW)
})

withNetwork(
  'the cache of a publish-only member hears nothing, so it trusts a value for only 5 s',
  async ({ rows, join, writer, pass }) => {
    const { cache } = join('store')
    await pass(3000)
    void cache.get('3')
    await pass(100)
    void writer.cache.update('3', () => rows.set('3', 'new'))
    await pass(5000)
    expect(cache.peek('3')).toEqual({ value: 'old', stale: true })
  },
  { services: { store: { publishOnly: true } } },
)

withNetwork('the death of a member that published by hand costs a re-read of that type alone', async (network) => {
  const { rows, cacheOn, fill, reader, writer, pass } = network
  const other = await fill(cacheOn(reader.bus, 'other'))
  writer.bus.publish('row', 'unheld')
  await pass(100)
  rows.set('3', 'new')
  writer.route.kill()
  await pass(5200)
  expect(reader.cache.peek('3')).toEqual(NEW)
  await pass(90_000)
  expect(other.reads).toEqual([])
})

const typeReads = (cache) => cache.reads.filter((keys) => keys.includes('9')).length

for (const hasBroker of [false, true]) {
  const body = async ({ broker, relays, join, fill, reader, pass }) => {
    const dying = join('dying', new VirtualRoute(relays.at(-1)))
    const readers = broker ? [reader, join('direct', overPipe(broker.pipe({ alive: true })))] : [reader]
    await pass(100)
    dying.cache.announce('unheld')
    for (const { cache } of readers) await fill(cache)
    reader.cache.reads.length = 0
    dying.route.kill()
    await pass(90_000)
    for (const { cache, gaps } of readers) {
      expect(typeReads(cache)).toBe(1)
      expect(gaps).toMatchObject([{ type: 'row' }])
    }
  }
  const where = hasBroker ? 'on another relay' : 'on this relay'
  withNetwork(`the death of a member ${where} that announced is one re-read and one gap`, body, { hasBroker })
}

const HANG_UPS = {
  'fell silent': ({ route }) => Object.assign(route, { state: 'swallows' }),
  'was cut off by the relay': ({ route }, relay) => {
    route.state = 'refuses'
    for (const each of relay.connections) if (each.caller.member.name === 'writer') each.end('for a test', 'fault')
  },
}
for (const [fate, hangUp] of Object.entries(HANG_UPS)) {
  withNetwork(`what a member saved after it ${fate} is re-read when it is given up on`, async (network) => {
    const { relays, rows, reader, writer, pass } = network
    writer.cache.announce('unheld')
    await pass(100)
    hangUp(writer, relays[0])
    await pass(30_000)
    rows.set('3', 'new')
    writer.route.kill()
    await pass(42_000)
    expect(reader.cache.peek('3')).toEqual(NEW)
  })
}

const NEW_RELAYS = {
  'its relay is killed and started': ({ relays }) => relays[0].kill() ?? relays[0].start(),
  'it moves to another relay': ({ route }) => route.cut(),
}
for (const [cause, move] of Object.entries(NEW_RELAYS)) {
  for (const client of ['this release', '0.3']) {
    const body = async ({ relays, rows, join, cacheOn, fill, reader, pass }) => {
      const { cache, route } = join('dying', new VirtualRoute(...relays))
      if (client === '0.3') route.says = { used: undefined }
      await pass(100)
      cache.announce('unheld')
      await pass(100)
      move({ relays, route })
      await pass(90_000)
      const other = await fill(cacheOn(reader.bus, 'other'))
      rows.set('3', 'new')
      route.kill()
      await pass(5200)
      expect(reader.cache.peek('3')).toEqual(NEW)
      expect(typeReads(other)).toBe(client === '0.3' ? 1 : 0)
    }
    const name = `a client of ${client} announces, ${cause}, and it dies after a commit: the type is re-read`
    withNetwork(name, body, { hasBroker: true })
  }
}

/** Its relay does not know its types, so its death puts all in doubt, and the gap a minute later costs no read. */
async function strangerAt(relay, { join, pass }) {
  const stranger = join('stranger', Object.assign(new VirtualRoute(relay), { says: { used: undefined } }))
  await pass(100)
  relay.kill()
  relay.start()
  await pass(20_000)
  return stranger
}

withNetwork('a gap that costs no read does not cover a message that expired before it', async (network) => {
  const { relays, rows, reader, pass } = network
  const stranger = await strangerAt(relays[0], network)
  stranger.block()
  await pass(30_000)
  rows.set('3', 'new')
  stranger.cache.announce('3')
  await pass(65_000)
  stranger.unblock()
  await pass(5000)
  expect(reader.cache.peek('3')).toEqual(NEW)
})

withNetwork(
  'a gap that costs no read does not cover a message that the broker lost just before it',
  async (network) => {
    const { broker, relays, rows, join, reader, pass } = network
    const stranger = await strangerAt(relays[1], network)
    const far = join('far', new VirtualRoute(relays[1]))
    stranger.route.kill()
    await pass(59_900)
    rows.set('3', 'new')
    broker.loses = (data) => data.includes('row')
    far.cache.announce('3')
    far.bus.publish('chat')
    await pass(10_000)
    expect(reader.cache.peek('3')).toEqual(NEW)
  },
  { hasBroker: true },
)

withNetwork('a save that does not fit the quota puts its whole type in doubt', async (network) => {
  const { rows, reader, writer, pass } = network
  for (const length of [4000, 1])
    for (const key of numbers(1100, 'k'.repeat(length))) void writer.cache.update(key, never)
  await pass(1000)
  void writer.cache.update('3', () => {
    rows.set('3', 'new')
    return never()
  })
  await pass(1000)
  writer.route.kill()
  await pass(5200)
  expect(reader.cache.peek('3')).toEqual(NEW)
})

const CLAIMS = {
  'says nothing of its types': undefined,
  'claims other types': { published: ['row', 'other'], updated: [] },
  'claims all types': { published: [''], updated: [] },
}
for (const [claim, used] of Object.entries(CLAIMS)) {
  const body = async ({ relays, join, cacheOn, fill, reader, pass }) => {
    const { route } = join('shop', Object.assign(new VirtualRoute(relays[0]), { says: { used } }))
    await pass(100)
    relays[0].kill()
    relays[0].start()
    const other = await fill(cacheOn(reader.bus, 'other'))
    reader.cache.reads.length = 0
    route.kill()
    await pass(90_000)
    expect({ row: typeReads(reader.cache), other: typeReads(other) }).toEqual({ row: 1, other: 0 })
  }
  const name = `the death of a member that ${claim} puts only the types of its token in doubt`
  withNetwork(name, body, { services: { shop: { types: ['row'] } } })
}

withNetwork('5,000 updates late in a long outage are fresh within 5 s of its end', async (network) => {
  const { rows, reader, writer, pass } = network
  writer.block()
  await pass(65_000)
  for (const key of [...numbers(4999, 'unheld'), '3']) void writer.cache.update(key, () => rows.set(key, 'new'))
  await pass(1000)
  writer.unblock()
  await pass(5000)
  expect(reader.cache.peek('3')).toEqual(NEW)
})

withNetwork('a member that updates while the relay restarts, and then dies, leaves nothing stale', async (network) => {
  const { relays, rows, reader, writer, pass } = network
  void writer.cache.update('unheld', () => {})
  await pass(100)
  relays[0].stop()
  await pass(100)
  void writer.cache.update('3', () => rows.set('3', 'new'))
  await pass(100)
  writer.route.kill()
  relays[0].start()
  await pass(6000)
  expect(reader.cache.peek('3')).toEqual(NEW)
})

withNetwork('saves start in the order of their updates, whatever each waits for', async ({ writer, pass }) => {
  const order = []
  writer.route.latency = () => 100
  void writer.cache.update('k', () => order.push(1))
  await pass(1)
  while (writer.bus.publish('filler', 'x'.repeat(29_000)));
  while (writer.bus.publish('filler'));
  void writer.cache.update('k', () => order.push(2))
  await pass(300)
  expect(order).toEqual([1, 2])
})

withNetwork('what was read before the bus first linked is re-read', async ({ relays, rows, join, pass }) => {
  const late = join('late', Object.assign(new VirtualRoute(relays[0]), { state: 'refuses' }))
  late.cache.pin('k')
  await pass(100)
  rows.set('k', 'new')
  late.unblock()
  await pass(2000)
  expect(late.cache.peek('k')).toEqual(NEW)
})
