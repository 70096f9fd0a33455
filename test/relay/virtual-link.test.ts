// What the link does over seconds and minutes, with the real relay and client on a virtual clock.
import { expect, test } from 'vitest'
import { MessageBus, SyncedCache } from '../../src/index.ts'
import { CHANNEL, numbers, recorder } from '../support/basics.ts'
import { withVirtualClock } from '../support/virtual-clock.ts'
import { VirtualBroker, VirtualRelay, VirtualRoute } from '../support/virtual-link.ts'

const LONG = { timeout: 3_600_000 }

function join(id, ...relays) {
  const route = new VirtualRoute(...relays)
  const logger = recorder()
  const bus = new MessageBus(route, CHANNEL, id, { logger })
  const seen = { heard: [], gaps: [], comings: [], asked: [] }
  bus.subscribe('t', ({ payload }) => seen.heard.push(payload))
  bus.respond('ask', ({ payload }) => void seen.asked.push(payload))
  bus.on('gap', (gap) => seen.gaps.push(gap))
  for (const event of ['join', 'leave']) bus.on(event, ({ serverId }) => seen.comings.push(`${event} ${serverId}`))
  void bus.register()
  const block = () => Object.assign(route, { state: 'refuses' }).cut()
  const unblock = () => Object.assign(route, { state: 'open' })
  /** Its `code` stays unset until it ends. */
  const ask = (to, payload, options) => {
    const result = {}
    bus.request(to, 'ask', payload, options).then(
      () => Object.assign(result, { code: 'answered' }),
      ({ code, provisional }) => Object.assign(result, { code, provisional }),
    )
    return result
  }
  return { bus, route, logger, block, unblock, ask, ...seen }
}

const withPair = (name, body, options) =>
  test(name, () =>
    withVirtualClock(1, async (pass) => {
      const relay = new VirtualRelay({ channel: CHANNEL, ...options })
      const [a, b] = [join('a', relay), join('b', relay)]
      await pass(5000)
      await body({ relay, a, b, pass })
    }),
  )

for (const cutOff of ['a', 'b']) {
  withPair(
    `a link of ${cutOff} resumes after 55 s, and its leave and return are reported`,
    async ({ pass, ...all }) => {
      const { a, b } = all
      a.bus.publish('t', 'before')
      await pass(100)
      all[cutOff].block()
      for (const payload of numbers(55)) {
        expect(payload % 2 ? a.bus.publish('t', payload) : a.bus.send('b', 't', payload)).toBe(true)
        await pass(1000)
      }
      all[cutOff].unblock()
      await pass(70_000)
      expect([b.heard, a.gaps, b.gaps]).toEqual([['before', ...numbers(55)], [], []])
      expect((cutOff === 'a' ? b : a).comings).toEqual([`join ${cutOff}`, `leave ${cutOff}`, `join ${cutOff}`])
    },
  )
}

withPair('past 60 s publish is false, what expires is logged, and receivers get a gap', async ({ a, b, pass }) => {
  a.block()
  await pass(10)
  a.bus.publish('t', 'expires')
  await pass(30_000)
  a.bus.publish('t', 'lasts')
  await pass(35_000)
  expect([a.bus.publish('t', 'refused'), a.bus.members(), a.logger.has('no link for over 60 s')]).toEqual([
    false,
    [],
    true,
  ])
  expect(a.logger.has('Dropped 1 message on myplugin:sync after 60 s')).toBe(true)
  a.unblock()
  await pass(5000)
  expect([b.heard, b.gaps, a.gaps]).toEqual([
    ['lasts'],
    [{ reason: 'missed', origin: 'a' }],
    [{ reason: 'reconnected' }],
  ])
  expect(a.bus.members()).toEqual(['b'])
})

for (const [call, speak] of Object.entries({
  publish: (bus) => bus.publish('t', 'refused'),
  send: (bus) => bus.send('b', 't', 'refused'),
})) {
  withPair(`a ${call} that is false in a long outage is a gap once the link is back`, async ({ a, b, pass }) => {
    a.block()
    await pass(65_000)
    expect(speak(a.bus)).toBe(false)
    a.unblock()
    await pass(4000)
    expect(b.gaps).toEqual([{ reason: 'missed', origin: 'a' }])
  })
}

withPair(
  'publishes that a full hold refuses are a gap a second, and one after the last',
  async ({ a, b, pass }) => {
    let gapsAtLastRefusal
    a.route.latency = () => 200
    for (const _ of numbers(25)) {
      while (a.bus.publish('filler', 'x'.repeat(29_000)));
      gapsAtLastRefusal = b.gaps.length
      await pass(100)
    }
    await pass(3000)
    expect(b.gaps.length).toBeGreaterThan(gapsAtLastRefusal)
    expect(b.gaps.length).toBeLessThanOrEqual(5)
  },
  { maxBytes: 8 * 2 ** 20 },
)

withPair('a request that cannot be sent is no gap', async ({ a, b, pass }) => {
  a.block()
  await pass(65_000)
  const result = a.ask('b')
  a.unblock()
  await pass(4000)
  expect(result.code).toBe('NOT_SENT')
  expect(b.gaps).toEqual([])
})

withPair('a state file from before another relay ran is a gap, once any member shows that', async (network) => {
  const { relay, a, b, pass } = network
  b.block()
  relay.stop()
  const older = relay.takeState()
  relay.start()
  await pass(1000)
  for (const payload of numbers(100)) a.bus.publish('t', payload)
  await pass(1000)
  a.block()
  relay.kill()
  relay.start(older)
  b.unblock()
  await pass(2000)
  expect(b.bus.connected).toBe(true)
  expect(b.gaps).toEqual([])
  a.unblock()
  await pass(2000)
  expect(b.gaps).toEqual([{ reason: 'announced' }])
})

withPair("an old state file's count of a sender's messages confirms none of its new ones", async (network) => {
  const { relay, a, b, pass } = network
  a.bus.publish('t', 'counted')
  await pass(100)
  relay.stop()
  const older = relay.takeState()
  relay.start()
  await pass(1000)
  relay.kill()
  relay.start(older)
  await pass(1000)
  a.route.state = 'swallows'
  a.bus.publish('t', 'swallowed once')
  await pass(100)
  a.unblock().cut()
  await pass(1000)
  expect(b.heard).toEqual(['counted', 'swallowed once'])
})

withPair('a member that this relay has served and forgotten does not make its state file old', async (network) => {
  const { relay, a, b, pass } = network
  relay.stop()
  relay.start()
  await pass(1000)
  b.block()
  await pass(70_000)
  b.unblock()
  await pass(4000)
  expect(b.gaps).toEqual([{ reason: 'reconnected' }])
  expect(a.gaps).toEqual([])
})

withPair('a member that began on the other relay shows that a state file is old too', async (network) => {
  const { relay, a, b, pass } = network
  for (const each of [a, b]) each.block()
  relay.stop()
  const older = relay.takeState()
  relay.start()
  const newcomer = join('c', relay)
  await pass(1000)
  newcomer.bus.publish('t')
  await pass(1000)
  relay.kill()
  relay.start(older)
  await pass(1000)
  b.unblock()
  await pass(3000)
  expect(b.gaps).toEqual([{ reason: 'announced' }])
})

withPair(
  'a link that is idle or only sends for minutes still resumes, and the idle relay holds nothing',
  async ({ relay, a, b, pass }) => {
    for (const payload of numbers(130)) {
      a.bus.publish('t', payload)
      await pass(1000)
    }
    a.route.cut()
    await pass(70_000)
    expect(relay.core.streamBytes).toBe(0)
    b.route.cut()
    await pass(1000)
    expect([a.gaps, b.gaps, b.heard.length, b.bus.connected]).toEqual([[], [], 130, true])
  },
)

withPair('a burst that is larger than one write arrives without a pause', async ({ a, b, pass }) => {
  for (const _ of numbers(30)) a.bus.send('b', 't', 'x'.repeat(29_000))
  await pass(10)
  expect(b.heard).toHaveLength(30)
})

withPair(
  'a direct message that the relay drops unread is a gap for its addressee alone',
  async ({ relay, a, b, pass }) => {
    const bystander = join('c', relay)
    await pass(100)
    b.route.congested = true
    for (const _ of numbers(10)) a.bus.send('b', 't', 'x'.repeat(9000))
    await pass(100)
    b.route.decongest()
    await pass(1000)
    expect(b.heard.length).toBeLessThan(10)
    expect(b.gaps).toEqual([{ reason: 'reconnected' }])
    expect(bystander.gaps).toEqual([])
  },
  { maxBytes: 50_000 },
)

withPair('nothing stays in the quota of members that have gone, whatever they left open', async (network) => {
  const { relay, a, b, pass } = network
  b.bus.respond('hang', () => new Promise(() => {}))
  const cache = new SyncedCache(a.bus, { type: 'row', load: String })
  void cache.update('k', () => new Promise(() => {}))
  cache.announce('k')
  for (const ask of [a.bus.request('b', 'hang', '', LONG), a.bus.requestAll('hang', '', LONG)]) ask.catch(() => {})
  await pass(100)
  const hasAll = (name) => relay.core.quota.fits({ section: 'all', name }, 16 * 2 ** 20)
  relay.stop()
  relay.start()
  await pass(1000)
  expect(hasAll('a')).toBe(false)
  a.route.kill()
  await pass(70_000)
  expect(hasAll('a')).toBe(true)
})

withPair(
  'joins among many links share frames, and each member still hears of every join and leave',
  async (network) => {
    const { relay, a, pass } = network
    const { stream } = relay.core.channels.get(CHANNEL)
    const fleet = numbers(150, 'm').map((id) => join(id, relay))
    await pass(100)
    const before = stream.head
    for (const id of numbers(30, 'late')) fleet.push(join(id, relay)) && (await pass(1))
    await pass(200)
    expect(stream.head - before).toBeLessThan(4)
    void fleet[0].bus.unregister()
    await pass(10)
    const back = join('m0', relay)
    await pass(5)
    const newcomer = join('newcomer', relay)
    await pass(200)
    expect(a.comings.filter((event) => event.endsWith(' m0'))).toEqual(['join m0', 'leave m0', 'join m0'])
    expect(newcomer.comings.filter((event) => event.endsWith(' m0'))).toEqual(['join m0'])
    for (const { bus } of [a, back, newcomer, fleet.at(-1)]) expect(bus.members()).toHaveLength(182)
  },
)

withPair('a member that is away through several restarts resumes after them', async ({ relay, a, b, pass }) => {
  b.block()
  for (const payload of numbers(5)) {
    a.bus.publish('t', payload)
    await pass(1500)
    relay.stop()
    await pass(1500)
    relay.start()
  }
  b.unblock()
  await pass(5000)
  expect([b.heard, a.gaps, b.gaps]).toEqual([numbers(5), [], []])
})

withPair(
  'a killed member leaves within a second, and is at last a gap in the types that it published',
  async ({ a, b, pass }) => {
    a.bus.publish('t')
    await pass(100)
    a.route.kill()
    await pass(700)
    expect([b.comings, b.gaps]).toEqual([['join a', 'leave a'], []])
    await pass(60_000)
    expect(b.gaps).toEqual([{ reason: 'silent', origin: 'a', type: 't' }])
  },
)

withPair(
  'members stay through a relay that is killed, but for one that does not return',
  async ({ relay, a, b, pass }) => {
    const c = join('c', relay)
    await pass(100)
    relay.kill()
    c.route.kill()
    await pass(20_000)
    relay.start()
    await pass(10_000)
    expect([a.comings, b.bus.members()]).toEqual([['join b', 'join c', 'leave c'], ['a']])
  },
)

withPair(
  'a request is not delivered after its caller has given up, wherever it was waiting',
  async ({ a, b, pass }) => {
    const stop = new AbortController()
    b.route.congested = true
    const results = [
      a.ask('b', 'timed out in the stream', { timeout: 300 }),
      a.ask('b', 'aborted', { signal: stop.signal }),
    ]
    await pass(100)
    stop.abort(Object.assign(new Error(), { code: 'aborted' }))
    await pass(100)
    a.block()
    results.push(a.ask('b', 'timed out while held', { timeout: 300 }), a.ask('b', 'wanted'))
    await pass(1000)
    b.route.decongest()
    a.unblock()
    await pass(1000)
    expect([b.asked, results.map(({ code }) => code)]).toEqual([
      ['wanted'],
      ['TIMEOUT', 'aborted', 'TIMEOUT', 'answered'],
    ])
  },
)

withPair('a request that failed when its addressee left is not delivered when that resumes', async ({ a, b, pass }) => {
  b.block()
  const result = a.ask('b', 'late', { timeout: 30_000 })
  await pass(3000)
  b.unblock()
  await pass(3000)
  expect([result.code, b.asked, b.bus.connected]).toEqual(['MEMBER_LEFT', [], true])
})

withPair('a request to all is not delivered to a member that was reported missing', async ({ relay, a, b, pass }) => {
  join('slow', relay).bus.respond('to-all', () => new Promise((resolve) => setTimeout(resolve, 10_000)))
  b.bus.respond('to-all', ({ payload }) => void b.asked.push(payload))
  await pass(100)
  b.block()
  const result = a.bus.requestAll('to-all', 'late', LONG)
  await pass(3000)
  b.unblock()
  await pass(10_000)
  expect((await result).missing).toEqual(['b'])
  expect(b.asked).toEqual([])
})

withPair('a worker whose link is up gets the requests while another is away', async ({ relay, a, pass }) => {
  const [up, away] = [join('bot', relay), join('bot', relay)]
  await pass(100)
  away.block()
  for (const payload of numbers(4)) a.ask('bot', payload)
  await pass(100)
  expect(up.asked).toEqual(numbers(4))
})

withPair(
  'an outage of the relay, or of the way to it, does not pass for the absence of a member',
  async ({ relay, a, b, pass }) => {
    for (const fail of [() => relay.kill(), () => relay.stop(), () => a.block()]) {
      fail()
      b.block()
      await pass(2000)
      const result = a.ask('b', '', { timeout: 30_000 })
      relay.start()
      a.unblock()
      await pass(1500)
      b.unblock()
      await pass(6000)
      expect(result.code).toBe('answered')
    }
    relay.kill()
    b.block()
    relay.start()
    const newcomer = join('c', relay)
    const early = newcomer.ask('b')
    await pass(5000)
    const late = newcomer.ask('b')
    await pass(100)
    expect([early, late]).toEqual([{ code: 'NO_MEMBER', provisional: true }, { code: 'NO_MEMBER' }])
  },
)

const withTwoRelays = (name, body) =>
  test(name, () =>
    withVirtualClock(1, async (pass) => {
      const broker = new VirtualBroker()
      const relays = numbers(2).map(() => new VirtualRelay({ channel: CHANNEL, broker }))
      await pass(100)
      await body({ broker, relays, pass })
    }),
  )

withTwoRelays('an 18 s broker outage costs each of 100 members one gap', async ({ broker, relays, pass }) => {
  const members = numbers(100, 'm').map((id, at) => join(id, relays[at % 2]))
  broker.redialMs = () => Math.random() * 3000
  await pass(6000)
  broker.down()
  for (const second of numbers(40)) {
    if (second === '18') broker.heal()
    for (const { bus } of members.filter(() => Math.random() < 0.2)) bus.publish('t')
    await pass(1000)
  }
  expect(new Set(members.map(({ gaps, bus }) => `${gaps.length} ${bus.members().length}`))).toEqual(new Set(['1 99']))
})

withTwoRelays(
  "a relay's death is one gap for the other's members, and a clean restart none",
  async ({ relays, pass }) => {
    const [near, ...far] = numbers(20, 'm').map((id, at) => join(id, relays[Math.min(at, 1)]))
    await pass(6000)
    relays[1].stop()
    await pass(1000)
    relays[1].start()
    await pass(30_000)
    expect([near.gaps, near.comings.length, far[0].gaps.length]).toEqual([[], 19, 1])
    relays[1].kill()
    await pass(30_000)
    expect([near.gaps, near.bus.members()]).toEqual([[{ reason: 'silent' }], []])
  },
)

withTwoRelays('a member that is killed leaves the other relay within a second', async ({ relays, pass }) => {
  const [a, b] = [join('a', relays[0]), join('b', relays[1])]
  await pass(6000)
  b.route.kill()
  const pending = a.ask('b')
  await pass(800)
  const next = a.ask('b')
  await pass(100)
  expect([a.bus.members(), pending.code, next]).toEqual([[], 'MEMBER_LEFT', { code: 'NO_MEMBER' }])
})

withTwoRelays('a direct message finds a name that died here and is back elsewhere', async ({ relays, pass }) => {
  const [a, dead] = [join('a', relays[0]), join('b', relays[0])]
  await pass(6000)
  dead.route.kill()
  await pass(1000)
  const heard = []
  const untracked = new MessageBus(new VirtualRoute(relays[1]), CHANNEL, 'b', { track: false })
  untracked.subscribe('t', ({ payload }) => heard.push(payload))
  void untracked.register()
  await pass(100)
  a.bus.send('b', 't', 'found')
  await pass(100)
  expect(heard).toEqual(['found'])
})

withTwoRelays('a member that moves is not given again what its first relay gave it', async (network) => {
  const { broker, relays, pass } = network
  const [mover, near, far] = [join('mover', ...relays), join('near', relays[0]), join('far', relays[1])]
  await pass(6000)
  broker.latency = () => 300
  near.bus.publish('t', 'by the first relay')
  await pass(10)
  relays[0].kill()
  mover.block()
  await pass(500)
  far.bus.publish('t', 'while it moved')
  await pass(100)
  mover.unblock()
  await pass(2000)
  expect(mover.heard).toEqual(['by the first relay', 'while it moved'])
})

const MOVES = {
  'its relay restarts': async ({ relays, pass }) => {
    relays[0].stop()
    await pass(1000)
    relays[0].start()
  },
  'its link is cut': ({ route }) => route.cut(),
}

for (const [cause, move] of Object.entries(MOVES)) {
  withTwoRelays(
    `a member that moves to another relay as ${cause} costs the others one gap, in its types`,
    async ({ relays, pass }) => {
      const [mover, watcher] = [join('mover', ...relays), join('watcher', relays[1])]
      mover.bus.publish('t')
      await pass(6000)
      await move({ relays, pass, route: mover.route })
      await pass(90_000)
      expect(relays[1].connections.size).toBe(2)
      expect(watcher.gaps).toEqual([{ reason: 'announced', type: 't' }])
      expect(watcher.bus.members()).toEqual(['mover'])
    },
  )
}

withTwoRelays('a death is a gap, though a new process has the name on another relay', async ({ relays, pass }) => {
  const [dead, watcher] = [join('a', relays[0]), join('watcher', relays[0])]
  dead.bus.publish('t')
  await pass(6000)
  dead.route.kill()
  join('a', relays[1])
  await pass(90_000)
  expect(watcher.gaps).toEqual([{ reason: 'silent', origin: 'a', type: 't' }])
})

withTwoRelays('a name that died here and is back elsewhere is out of reach in a broker outage', async (network) => {
  const { broker, relays, pass } = network
  const [a, dead] = [join('a', relays[0]), join('b', relays[0])]
  await pass(6000)
  dead.route.kill()
  await pass(70_000)
  join('b', relays[1])
  await pass(6000)
  broker.down()
  await pass(70_000)
  const result = a.ask('b')
  await pass(100)
  expect(result).toEqual({ code: 'NO_MEMBER', provisional: true })
})

withTwoRelays('a relay that lacks a name leaves the answer to the relay that has it', async (network) => {
  const { broker, relays, pass } = network
  const a = join('a', relays[0])
  const third = new VirtualRelay({ channel: CHANNEL, broker })
  const untracked = new MessageBus(new VirtualRoute(third), CHANNEL, 'b', { track: false })
  untracked.respond('ask', () => new Promise((resolve) => setTimeout(resolve, 500)))
  void untracked.register()
  await pass(6000)
  const result = a.ask('b')
  await pass(1000)
  expect(result.code).toBe('answered')
})
