import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { CarrierPool } from '../../../src/edges/proxy/carrier-pool.ts'
import { CHANNEL, numbers, until } from '../../support/basics.ts'
import { rawNetwork } from '../../support/raw.ts'
import { bytes, plugin } from '../../support/wire.ts'

describe('on a virtual clock', () => {
  beforeEach(() => void vi.useFakeTimers())
  afterEach(() => void vi.useRealTimers())

  function setUp(count, { rate = 100, sharedBudget = false } = {}) {
    const settled = []
    const pool = new CarrierPool({
      messagesPerSecond: () => rate,
      sharedBudget,
      settled: (_, outcome) => settled.push(outcome),
    })
    const carriers = Array.from({ length: count }, () => {
      const got = []
      return {
        got,
        available: true,
        supports: () => true,
        carry: ({ data }) => got.push(Buffer.from(data).toString().trim()),
      }
    })
    for (const carrier of carriers) pool.add(carrier)
    const send = (texts, sender = 'hub') =>
      texts.map((text) => pool.deliver({ channel: CHANNEL, data: Buffer.from(text), sender }))
    return { pool, carriers, settled, send }
  }

  test('a burst of 5,000 stays within the budget at every moment, and arrives whole and in order', () => {
    const {
      carriers: [{ got }],
      send,
    } = setUp(1)
    send(numbers(5000))
    expect(got).toHaveLength(500)
    for (let tenths = 1; tenths <= 452; tenths++) {
      vi.advanceTimersByTime(100)
      expect(got.length).toBeLessThanOrEqual(500 + tenths * 10)
    }
    expect(got).toEqual(numbers(5000))
  })

  test('it stays on one carrier until its budget is spent, then spreads, then queues', () => {
    const { carriers, send } = setUp(2)
    expect(send(numbers(1001)).at(-1)).toBe('queued')
    expect(carriers.map(({ got }) => got)).toEqual([numbers(500), numbers(1000).slice(500)])
  })

  test('bytes count too, and a rate of 0 lifts the limit', () => {
    const large = numbers(100).map((text) => text.padEnd(30_000))
    expect(
      setUp(1)
        .send(large)
        .filter((outcome) => outcome === 'sent'),
    ).toHaveLength(63)
    expect(new Set(setUp(1, { rate: 0 }).send(numbers(20_000)))).toEqual(new Set(['sent']))
  })

  test("a gateway's carriers share one budget", () => {
    expect(setUp(3, { sharedBudget: true }).send(numbers(501)).at(-1)).toBe('queued')
  })

  test('a noisy sender fills the queue, yet a quiet one is neither dropped nor kept waiting', () => {
    const {
      carriers: [{ got }],
      send,
      settled,
    } = setUp(1)
    expect(send(numbers(11_000), 'noisy').filter((outcome) => outcome === 'overflow')).toHaveLength(500)
    expect(send(['q0', 'q1'], 'quiet')).toEqual(['queued', 'queued'])
    expect(settled).toEqual(['overflow', 'overflow'])
    // Two turns of the queue, however its pauses fall.
    vi.advanceTimersByTime(110)
    expect(got.slice(500, 504)).toEqual(['500', 'q0', '501', 'q1'])
  })

  test('a queued message keeps its own bytes, not the buffer that it came in', () => {
    const { pool, carriers } = setUp(1)
    carriers[0].available = false
    const chunk = Buffer.from('....mine....')
    pool.deliver({ channel: CHANNEL, data: chunk.subarray(4, 8), sender: 'hub' })
    chunk.fill('x')
    carriers[0].available = true
    vi.advanceTimersByTime(100)
    expect(carriers[0].got).toEqual(['mine'])
  })

  test('past its budget, a staying carrier is waited for rather than one that is leaving', () => {
    const { carriers, send } = setUp(2)
    carriers[0].leaving = true
    expect(send(numbers(501)).at(-1)).toBe('queued')
    expect(carriers[0].got).toEqual([])
  })

  test('the queue is bounded in bytes', () => {
    const { carriers, send } = setUp(1)
    carriers[0].available = false
    expect(send(Array(600).fill('x'.repeat(30_000))).indexOf('overflow')).toBe(559)
  })

  test('what waits is counted when it expires, or when the last player leaves', () => {
    const { pool, carriers, send, settled } = setUp(1)
    carriers[0].available = false
    send(['old'])
    vi.advanceTimersByTime(122_000)
    send(['new'])
    pool.remove(carriers[0])
    vi.advanceTimersByTime(1)
    expect(settled).toEqual(['expired', 'player-left'])
    expect(vi.getTimerCount()).toBe(0)
  })
})

describe('on real sockets', () => {
  const toClient = (data) => plugin(0x19, CHANNEL, data)
  const toServer = (data) => plugin(0x14, CHANNEL, data)

  test('a backend whose only player is joining or reconfiguring gets its messages after the play Login', async () => {
    const network = await rawNetwork()
    const sender = await network.join('a')
    const joiner = await network.join('b', { upTo: 'login' })
    const publish = async (text) => {
      const before = network.outcomes.length
      sender.server.send(toClient(text))
      await until(() => network.outcomes.length > before)
      expect(network.outcomes.at(-1)).toBe('b queued')
    }
    for (const step of ['configuration', 'world', 'play']) {
      await publish(`before ${step}`)
      await joiner.steps[step]()
    }
    expect(await joiner.server.take(3)).toEqual(
      ['configuration', 'world', 'play'].map((step) => toServer(`before ${step}`)),
    )

    await joiner.reconfigure()
    await publish('while away')
    await joiner.steps.world()
    await joiner.steps.play()
    expect(await joiner.server.next()).toEqual(toServer('while away'))
  })

  test('in a flood at a one-player backend, each message is written or counted, and the log stays short', async () => {
    const network = await rawNetwork()
    const [a, b] = [await network.join('a'), await network.join('b')]
    const started = performance.now()
    a.server.send(...numbers(12_000).map(toClient), bytes(0x7f))
    await a.client.next()
    b.client.socket.end()
    const written = await b.server.rest()
    expect(written.length).toBeLessThanOrEqual(500 + (performance.now() - started) / 10)
    expect(written.slice(0, 500)).toEqual(numbers(500).map(toServer))
    const count = (outcome) => network.outcomes.filter((each) => each === `b ${outcome}`).length
    await until(() => written.length + count('overflow') + count('player-left') === 12_000)
    expect(count('overflow')).toBeGreaterThan(0)
    expect(network.logger.lines).toEqual([expect.stringContaining('overflow'), expect.stringContaining('left before')])
  })

  test('data over 32,767 bytes is dropped and logged', async () => {
    const network = await rawNetwork()
    const [a, b] = [await network.join('a'), await network.join('b')]
    a.server.send(toClient(Buffer.alloc(32_768)), toClient(Buffer.alloc(1_000_000)), toClient('small'), bytes(0x7f))
    expect([await b.server.next(), await a.client.next()]).toEqual([toServer('small'), bytes(0x7f)])
    expect(network.outcomes).toEqual(['a too-large', 'a too-large', 'b sent'])
    expect(network.logger.has('32767')).toBe(true)
  })

  test('a stalled carrier is passed over', async () => {
    const network = await rawNetwork({ limits: { messagesPerSecond: 0 } })
    const [a, stalled, healthy] = [await network.join('a'), await network.join('b'), await network.join('b')]
    stalled.server.socket.pause()
    a.server.send(...Array(1500).fill(toClient(Buffer.alloc(30_000))), toClient('last'))
    while (!(await healthy.server.next()).equals(toServer('last')));
    expect(network.outcomes).toEqual(Array(1501).fill('b sent'))
  })

  test("a backend's last message still counts after its last player has gone", async () => {
    const network = await rawNetwork()
    const [a, b] = [await network.join('a'), await network.join('b')]
    a.server.socket.allowHalfOpen = true
    a.client.socket.resetAndDestroy()
    await new Promise((resolve) => a.server.socket.on('end', resolve))
    a.server.send(toClient('saved on quit'))
    expect(await b.server.next()).toEqual(toServer('saved on quit'))
  })
})
