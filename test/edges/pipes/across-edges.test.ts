// Links, backends and members on the broker itself, on two relays and a virtual clock.
import { expect, test } from 'vitest'
import { Message, MessageBus } from '../../../src/index.ts'
import { newRun, numbered } from '../../../src/protocol/tracking/numbering.ts'
import { overPipe } from '../../../src/transports/over-pipe.ts'
import { CHANNEL, numbers } from '../../support/basics.ts'
import { withVirtualClock } from '../../support/virtual-clock.ts'
import { SILENT, VirtualBroker, VirtualRelay, VirtualRoute } from '../../support/virtual-link.ts'

function join(transport, id, options) {
  const bus = new MessageBus(transport, CHANNEL, id, { logger: SILENT, ...options })
  const seen = { heard: [], gaps: [], asked: [] }
  bus.subscribe('t', ({ payload }) => seen.heard.push(payload))
  bus.respond('ask', ({ payload }) => void seen.asked.push(payload))
  bus.on('gap', (gap) => seen.gaps.push(gap))
  void bus.register()
  return { bus, transport, ...seen }
}

/** One member on each edge of each relay, and one on the broker. */
const withNetwork = (name, body) =>
  test(name, () =>
    withVirtualClock(1, async (pass) => {
      const broker = new VirtualBroker()
      const relays = numbers(2).map(() => new VirtualRelay({ channel: CHANNEL, broker }))
      await pass(1000)
      const ways = {
        link0: () => new VirtualRoute(relays[0]),
        link1: () => new VirtualRoute(relays[1]),
        backend0: () => relays[0].backend(`server ${Math.random()}`),
        backend1: () => relays[1].backend(`server ${Math.random()}`),
        direct: () => overPipe(broker.pipe({ alive: true })),
      }
      const members = Object.fromEntries(Object.entries(ways).map(([id, way]) => [id, join(way(), id)]))
      await pass(6000)
      await body({ broker, relays, ways, members, all: Object.values(members), pass })
    }),
  )

withNetwork(
  'each member knows, hears and can ask every other, once and with no gap',
  async ({ members, all, pass }) => {
    for (const [id, { bus }] of Object.entries(members)) {
      bus.publish('t', `${id} to all`)
      void bus.requestAll('ask', `${id} to all`)
      for (const to of bus.members()) {
        bus.send(to, 't', `${id} to ${to}`)
        void bus.request(to, 'ask', `${id} to ${to}`)
      }
    }
    await pass(90_000)
    for (const { bus, heard, asked, gaps } of all) {
      const others = Object.keys(members).filter((id) => id !== bus.serverId)
      const due = others.flatMap((id) => [`${id} to all`, `${id} to ${bus.serverId}`]).sort()
      expect({ members: bus.members(), heard: heard.sort(), asked: asked.sort(), gaps }).toEqual({
        members: others.sort(),
        heard: due,
        asked: due,
        gaps: [],
      })
    }
  },
)

withNetwork('a message that a backend could not send is a gap on every edge', async ({ members, all, pass }) => {
  const { transport, bus } = members.backend0
  transport.leave()
  bus.publish('t', 'lost')
  transport.join()
  await pass(10_000)
  expect(all.map(({ gaps }) => gaps.length)).toEqual([1, 1, 1, 1, 1])
})

withNetwork('a backend that falls silent leaves, and is a gap, on every edge', async ({ members, all, pass }) => {
  members.backend0.transport.leave()
  await pass(14_000)
  for (const { bus, gaps } of all.filter((each) => each !== members.backend0)) {
    expect(gaps).toHaveLength(1)
    expect(bus.members()).not.toContain('backend0')
  }
})

withNetwork('a relay that stops is a gap elsewhere if it had a tracked backend', async ({ relays, members, pass }) => {
  relays[0].stop()
  await pass(100)
  expect(members.link1.gaps).toEqual([{ reason: 'announced' }])
})

withNetwork('a message that comes twice on a pipe is passed on once', async ({ ways, all, pass }) => {
  const { send } = ways.backend0().pipe.open({ channel: CHANNEL, receive() {} })
  const data = numbered(newRun(), new Message('t', 'echo', 'once'))
  for (const _ of numbers(2)) send(data)
  await pass(100)
  for (const { heard } of all) expect(heard).toEqual(['once'])
})

for (const caller of ['link0', 'backend0', 'direct']) {
  withNetwork(`a request from ${caller} for workers on several edges runs once`, async ({ ways, members, pass }) => {
    const workers = ['link0', 'link1', 'backend1'].map((way) => join(ways[way](), 'bot'))
    await pass(6000)
    const { bus } = members[caller]
    const failures = []
    for (const id of numbers(20))
      (id % 2 ? bus.request('bot', 'ask', id) : bus.requestAll('ask', id)).catch((error) => failures.push(error))
    await pass(6000)
    expect(workers.flatMap(({ asked }) => asked).sort()).toEqual(numbers(20).sort())
    expect(failures).toEqual([])
  })
}

withNetwork(
  'a request goes to the newer of two runs on a backend, as after a restart',
  async ({ ways, members, pass }) => {
    members.backend1.transport.leave()
    const restarted = join(ways.backend1(), 'backend1')
    await pass(100)
    for (const id of numbers(4)) void members.link0.bus.request('backend1', 'ask', id)
    await pass(100)
    expect(restarted.asked).toEqual(numbers(4))
  },
)

withNetwork("a relay's backends are deaf while another relay's outbox is behind", async ({ relays, members, pass }) => {
  const channel = relays[1].core.channels.get(CHANNEL)
  const since = performance.now()
  channel.setDeaf('outbox', [{ cause: 'outbox', ms: 0 }])
  await pass(30_000)
  expect(members.backend0.bus.heardUntil('t')).toBeLessThan(since + 10)
  channel.setDeaf('outbox', [])
  await pass(10)
  expect(members.backend0.bus.heardUntil('t')).toBe(Infinity)
})

withNetwork("a clean restart does not take the other relay's members from its links", async (network) => {
  const { relays, members, pass } = network
  const leaves = []
  members.link0.bus.on('leave', ({ serverId }) => leaves.push(serverId))
  relays[0].stop()
  await pass(1000)
  relays[0].start()
  await pass(10_000)
  expect(leaves).toEqual(['backend0'])
})
