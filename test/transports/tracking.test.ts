import fc from 'fast-check'
import { afterEach, beforeEach, expect, test } from 'vitest'
import { Message } from '../../src/index.ts'
import { Sequence } from '../../src/protocol/tracking/sequence.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { CHANNEL, member, numbers, withPlayer } from '../support/basics.ts'
import { startVirtualClock } from '../support/virtual-clock.ts'

let clock
beforeEach(() => {
  clock = startVirtualClock(1)
})
afterEach(() => clock.stop())

const pass = (seconds) => clock.advance(seconds * 1000)

async function pair() {
  const network = new MemoryNetwork()
  const hub = network.backend('a')
  hub.join()
  const b = await member(withPlayer(network, 'b'), 'b')
  const a = await member(hub, 'a')
  await network.settle()
  return { network, hub, a, b }
}

test('reordering and duplication fire no gap, and each message is handled once', async () => {
  const { network, a, b } = await pair()
  network.setFaults({ duplication: 0.5, delay: [0, 2500] })
  for (const payload of numbers(2000)) a.bus.publish('t', payload)
  await pass(120)
  expect(b.heard).not.toEqual(numbers(2000))
  expect(b.heard.toSorted((x, y) => x - y)).toEqual(numbers(2000))
  expect([a.gaps, b.gaps, b.logger.lines]).toEqual([[], [], []])
})

test.each([0, 1, 2, 3, 4])(
  'losing the last of a burst at second %i fires one gap within ten seconds',
  async (second) => {
    const { network, a, b } = await pair()
    await pass(second)
    a.bus.publish('t', 'arrives')
    network.partition('a')
    a.bus.publish('t', 'lost')
    network.heal()
    await pass(10)
    expect(b.gaps).toEqual([{ reason: 'missed', origin: 'a' }])
    await pass(60)
    expect(b.gaps).toHaveLength(1)
  },
)

test('a publish that nobody could carry shows as a gap, and a refused one does not', async () => {
  const { hub, a, b } = await pair()
  const sizes = [29_976, 29_977, 29_992, 29_993]
  expect(sizes.map((size) => a.bus.publish('t', 'x'.repeat(size)))).toEqual([true, true, true, false])
  await pass(30)
  expect([b.gaps, b.heard.map(({ length }) => length)]).toEqual([[], sizes.slice(0, 3)])
  hub.leave()
  a.bus.publish('t')
  hub.join()
  await pass(10)
  expect(b.gaps).toEqual([{ reason: 'missed', origin: 'a' }])
})

test('going silent fires a gap and leaves the list; a goodbye only leaves the list', async () => {
  const { network, hub, b } = await pair()
  const c = await member(withPlayer(network, 'c'), 'c')
  await pass(1)
  expect(b.bus.members()).toEqual(['a', 'c'])
  hub.leave()
  await c.bus.unregister()
  await pass(60)
  expect([b.gaps, b.bus.members()]).toEqual([[{ reason: 'silent', origin: 'a' }], []])
})

test('a goodbye shows what was lost before it', async () => {
  const { network, a, b } = await pair()
  network.partition('a')
  a.bus.publish('t')
  network.heal()
  await a.bus.unregister()
  await pass(10)
  expect(b.gaps).toEqual([{ reason: 'missed', origin: 'a' }])
})

test.each([
  ['without a goodbye fires one gap', true, [{ reason: 'restarted', origin: 'a' }]],
  ['with a goodbye fires none', false, []],
])('a restart %s, and is no duplicate', async (_, crash, gaps) => {
  const { network, a, b } = await pair()
  await pass(20)
  if (crash) network.partition('a')
  await a.bus.unregister()
  network.heal()
  await a.bus.register()
  a.bus.publish('t', 'after')
  await pass(60)
  expect([b.gaps, b.heard, b.logger.lines, a.logger.lines]).toEqual([gaps, ['after'], [], []])
})

test('a member first heard mid-sequence fires a gap', async () => {
  const { network, a } = await pair()
  a.bus.publish('t')
  const late = await member(withPlayer(network, 'late'), 'late')
  await pass(10)
  expect(late.gaps).toEqual([{ reason: 'mid-sequence', origin: 'a' }])
})

test('two live members with one id are reported once, by both and by a third', async () => {
  const { network, a, b } = await pair()
  const twin = await member(withPlayer(network, 'twin'), 'a')
  await pass(60)
  for (const { logger } of [a, b, twin])
    expect(logger.lines).toEqual([expect.stringContaining('share the server id a')])
})

test("100 members' heartbeats take under a quarter of a carrier's budget, and are not sent to StoneLib", async () => {
  const network = new MemoryNetwork()
  for (const id of numbers(100, 'm')) await member(withPlayer(network, id), id)
  const types = { tracked: [], java: [] }
  for (const [name, seen] of Object.entries(types)) {
    const backend = withPlayer(network, name)
    backend.pipe.open({ channel: CHANNEL, receive: (data) => seen.push(Message.decode(data).type) })
    if (name === 'tracked') await member(backend, name)
  }
  await pass(20)
  expect(types.tracked.length / 20).toBeLessThan(25)
  expect(new Set(types.tracked)).toEqual(new Set(['craftbus:heartbeat']))
  expect(types.java).toEqual([])
})

test('tracked and plain members understand each other', async () => {
  const { network, a } = await pair()
  const plain = await member(withPlayer(network, 'plain'), 'plain')
  a.bus.publish('t', 'tracked')
  for (let i = 0; i < 2; i++) plain.bus.publish('t', 'plain')
  await pass(60)
  expect([plain.heard, a.heard, a.gaps, plain.gaps]).toEqual([['tracked'], ['plain', 'plain'], [], []])
})

test('a sequence agrees with a set of the numbers seen', () => {
  const property = fc.property(
    fc.array(fc.integer({ min: 1, max: 12 }), { maxLength: 60, size: 'max' }),
    (arrivals) => {
      const sequence = new Sequence()
      const seen = new Set()
      for (const number of arrivals) {
        expect(sequence.accept(number, 0)).toBe(!seen.has(number))
        seen.add(number)
      }
      expect(sequence.takeOverdue(0) !== undefined).toBe(seen.size < Math.max(0, ...seen))
    },
  )
  fc.assert(property, { seed: 8, numRuns: 500 })
})
