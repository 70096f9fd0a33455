import { pino } from 'pino'
import * as v from 'valibot'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { Message, MessageBus, topic } from '../../src/index.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { overPipe } from '../../src/transports/over-pipe.ts'
import { CHANNEL, member, recorder, until, watchedBus, withPlayer } from '../support/basics.ts'

async function pair(options) {
  const network = new MemoryNetwork()
  const a = await member(withPlayer(network, 'a'), 'a', options)
  const b = await member(withPlayer(network, 'b'), 'b', options)
  const seen = []
  const raw = withPlayer(network, 'raw').pipe.open({
    channel: CHANNEL,
    receive: (data) => seen.push(Buffer.from(data)),
    connected() {},
  })
  return { network, a, b, raw, seen }
}

test.each([
  ['MyPlugin:sync', /lower-case/],
  ['sync', /namespace:name/],
  ['a:b:c', /namespace:name/],
  [':sync', /namespace:name/],
  ['my/plugin:sync', /both parts allow/],
  ['a:b\n', /both parts allow/],
  [`a:${'b'.repeat(63)}`, /longer than 64/],
  ['minecraft:register', /game itself/],
  [undefined, /missing/],
])('the channel %j is refused with its cause', (channel, cause) => {
  expect(() => new MessageBus(new MemoryNetwork().service('a'), channel, 'a')).toThrow(cause)
})

test.each(['', ' \t', undefined, null])('the server id %j is refused', (id) => {
  expect(() => new MessageBus(new MemoryNetwork().service('a'), CHANNEL, id)).toThrow(/server id is missing or blank/)
})

test('handlers run in order, and one that throws or rejects is logged without stopping the rest', async () => {
  const { network, a, b } = await pair()
  const order = []
  const failures = [new Error('thrown'), new Error('rejected')]
  b.bus.subscribe('x', () => {
    order.push(1)
    throw failures[0]
  })
  const remove = b.bus.subscribe('x', async () => {
    order.push(2)
    remove()
    throw failures[1]
  })
  b.bus.subscribe('x', () => order.push(3))
  a.bus.publish('x')
  await network.settle()
  expect(b.logger.lines).toEqual(['warn: Handler for x failed', 'warn: Handler for x failed'])
  expect(b.logger.errors).toEqual(failures)
  a.bus.publish('x')
  await network.settle()
  expect(order).toEqual([1, 2, 3, 1, 3])
})

test('pino gets the error attached', async () => {
  const lines = []
  const { network, a, b } = await pair({ logger: pino({}, { write: (line) => lines.push(JSON.parse(line)) }) })
  b.bus.subscribe('x', () => Promise.reject(new Error('boom')))
  a.bus.publish('x')
  await network.settle()
  expect(lines).toMatchObject([{ msg: 'Handler for x failed', err: { message: 'boom' } }])
})

test('malformed bytes are dropped with a warning, and an own id is ignored', async () => {
  const { network, b, raw } = await pair()
  raw.send(Uint8Array.of(1, 2, 3))
  raw.send(new Message('t', 'b', 'own').encode())
  raw.send(new Message('t', '', 'other').encode())
  await network.settle()
  expect(b.logger.lines).toEqual([`warn: Discarded a malformed message on ${CHANNEL}`])
  expect(b.heard).toEqual(['other'])
})

test("a bus with track: false sends StoneLib's bytes and nothing else", async () => {
  const { network, a, seen } = await pair({ track: false })
  a.bus.publish('t', 'p')
  a.bus.publish(new Message('t', 'o'))
  await a.bus.unregister()
  await network.settle()
  expect(seen.map((data) => data.toString('hex'))).toEqual(['000174000161000170', '00017400016f0000'])
})

test('publish is false with a warning before register or when too large, and quietly with nobody online', async () => {
  const hub = new MemoryNetwork().backend('hub')
  const { bus, logger } = watchedBus(hub, 'hub')
  expect(bus.publish('t')).toBe(false)
  expect(logger.lines).toEqual([expect.stringMatching(/^warn: .*before register\(\)/)])
  await bus.register()
  expect(bus.publish('t')).toBe(false)
  expect(logger.lines).toHaveLength(1)
  hub.join()
  expect(bus.publish('t', 'x'.repeat(29_990))).toBe(true)
  expect(bus.publish('t', 'x'.repeat(29_991))).toBe(false)
  expect(logger.lines[1]).toMatch(/^warn: .*too large: 30001 bytes/)
})

test('on a transport that confirms at once, nothing needs to be awaited', async () => {
  const { bus } = watchedBus(withPlayer(new MemoryNetwork(), 'a'), 'a')
  const registered = bus.register()
  expect(bus.publish('t')).toBe(true)
  void bus.unregister()
  await expect(registered).resolves.toBeUndefined()
})

test('reserved types cannot be published or subscribed to', async () => {
  const { a } = await pair()
  expect(() => a.bus.publish('craftbus:gap')).toThrow(/reserved/)
  expect(() => a.bus.subscribe('craftbus:heartbeat', () => {})).toThrow(/reserved/)
})

test('ready fires for each connection, gap only after one was lost, and a bad listener is contained', async () => {
  const hub = new MemoryNetwork().backend('hub')
  const { bus, gaps, logger } = await member(hub, 'hub')
  let ready = 0
  bus.on('ready', () => ready++)
  bus.prependListener('gap', () => {
    throw new Error('oops')
  })
  hub.join()
  expect([ready, gaps]).toEqual([1, []])
  hub.leave()
  hub.join()
  expect([ready, gaps]).toEqual([2, [{ reason: 'reconnected' }]])
  expect(logger.lines).toEqual(['warn: Listener for gap failed'])
})

test('a transport that throws makes publish false', async () => {
  const logger = recorder()
  const send = () => {
    throw new Error('closed')
  }
  const bus = new MessageBus(
    overPipe({ open: () => ({ confirmed: Promise.resolve(), connected: true, send }) }),
    CHANNEL,
    'a',
    {
      logger,
    },
  )
  await bus.register()
  expect(bus.publish('t')).toBe(false)
  expect(logger.errors[0].message).toBe('closed')
})

describe('topics', () => {
  test.each([
    ['zod', z.string(), z.object({ id: z.number() })],
    ['valibot', v.string(), v.object({ id: v.number() })],
  ])('text stays plain and objects are JSON, with %s', async (_, textSchema, objectSchema) => {
    const { network, a, b } = await pair()
    const values = []
    const [plain, structured] = [topic('t', textSchema), topic('s', objectSchema)]
    b.bus.subscribe(plain, (value) => values.push(value))
    b.bus.subscribe(structured, (value, message) => values.push([value, message.payload]))
    for (const value of ['hello', '42', '{"a":1}', '"quoted"']) a.bus.publish(plain, value)
    a.bus.publish(structured, { id: 7 })
    await network.settle()
    expect(b.heard).toEqual(['hello', '42', '{"a":1}', '"quoted"'])
    expect(values).toEqual([...b.heard, [{ id: 7 }, '{"id":7}']])
  })

  test('an invalid payload is logged on either side, and never reaches the handler', async () => {
    const { network, a, b } = await pair()
    const grant = topic('g', z.object({ id: z.number() }))
    const values = []
    b.bus.subscribe(grant, (value) => values.push(value))
    expect(a.bus.publish(grant, { id: 'seven' })).toBe(false)
    expect(a.logger.lines[0]).toMatch(/Failed to publish g. Invalid payload: id:/)
    a.bus.publish('g', '{"id":"x"}')
    a.bus.publish('g', 'not json')
    await network.settle()
    expect(values).toEqual([])
    expect(b.logger.lines).toEqual([
      expect.stringMatching(/invalid g payload from a: id:/),
      expect.stringMatching(/invalid g/),
    ])
  })

  test('a schema that takes text and more is refused until it says json', async () => {
    const { network, a, b } = await pair()
    const either = z.union([z.string(), z.number()])
    expect(a.bus.publish(topic('e', either), 42)).toBe(false)
    expect(a.logger.has('json: true')).toBe(true)
    const json = topic('e', either, { json: true })
    const values = []
    b.bus.subscribe(json, (value) => values.push(value))
    for (const value of [42, '42']) a.bus.publish(json, value)
    await network.settle()
    expect(values).toEqual([42, '42'])
  })

  test('asynchronous and transforming schemas work', async () => {
    const { a, b } = await pair()
    const even = topic(
      'n',
      z
        .number()
        .refine(async (n) => n % 2 === 0)
        .transform((n) => n * 10),
    )
    const values = []
    b.bus.subscribe(even, (value) => values.push(value))
    for (const n of [1, 2]) a.bus.publish(even, n)
    await until(() => values.length > 0 && b.logger.has('invalid n payload'))
    expect(values).toEqual([20])
  })
})

describe('requests', () => {
  test('an abort, an unregister and a missing connection each reject in their own way', async () => {
    const { network, a, b } = await pair()
    b.bus.respond('slow', () => new Promise(() => {}))
    const controller = new AbortController()
    const aborted = a.bus.request('b', 'slow', '', { signal: controller.signal })
    controller.abort(new Error('changed my mind'))
    await expect(aborted).rejects.toThrow('changed my mind')
    const orphan = expect(a.bus.request('b', 'slow')).rejects.toMatchObject({ code: 'CLOSED' })
    await a.bus.unregister()
    await orphan
    const empty = await member(network.backend('empty'), 'empty')
    await expect(empty.bus.request('b', 'slow')).rejects.toMatchObject({ code: 'NOT_SENT' })
  })

  test('requestAll ends at its timeout with those that answered, and without track it takes whoever does', async () => {
    const { network, a, b } = await pair({ track: true })
    const [c, plain] = [
      await member(network.service('c'), 'c'),
      await member(network.service('p'), 'p', { track: false }),
    ]
    await network.settle()
    b.bus.respond('online', () => 'yes')
    network.partition('c')
    const replies = new Map([['b', 'yes']])
    expect(await a.bus.requestAll('online', '', { timeout: 20 })).toEqual({ replies, missing: ['c'] })
    expect(await plain.bus.requestAll('online', '', { timeout: 20 })).toEqual({ replies, missing: [] })
    await c.bus.unregister()
    await expect(c.bus.requestAll('online')).rejects.toMatchObject({ code: 'NOT_SENT' })
  })

  test('a handler that outlasts unregister fails its caller instead of leaving it to time out', async () => {
    const { network, a, b } = await pair()
    vi.useFakeTimers()
    onTestFinished(() => void vi.useRealTimers())
    b.bus.respond('slow', () => new Promise(() => {}))
    const reply = a.bus.request('b', 'slow', '', { timeout: 60_000 }).catch((error) => error)
    await network.settle()
    await Promise.all([b.bus.unregister(), vi.advanceTimersByTimeAsync(5000)])
    expect(await reply).toMatchObject({ code: 'HANDLER_FAILED', message: expect.stringContaining('still running') })
  })

  test('a reply from another member than the one that was asked is ignored', async () => {
    const { network, a, raw, seen } = await pair()
    const reply = a.bus.request('away', 't')
    await network.settle()
    const { id } = JSON.parse(Message.decode(seen[0]).payload)
    const answer = (origin) =>
      raw.send(new Message('craftbus:reply', origin, `{"to":"a","type":"t","id":"${id}"}\n${origin}`).encode())
    answer('b')
    answer('away')
    expect(await reply).toBe('away')
  })

  test('a reply that is too large or not text is a failure, not a timeout', async () => {
    const { a, b } = await pair()
    b.bus.respond('big', () => 'x'.repeat(30_000))
    b.bus.respond('object', () => ({}))
    await expect(a.bus.request('b', 'big')).rejects.toThrow(/too large/)
    await expect(a.bus.request('b', 'object')).rejects.toThrow(/must be a string/)
  })

  test('all that StoneLib sees of them is a reserved type', async () => {
    const { network, a, b, seen } = await pair()
    b.bus.respond('t', () => 'yes')
    a.bus.send('unplaced', 't', 'direct')
    await a.bus.requestAll('t')
    await network.settle()
    expect(seen.map((data) => Message.decode(data).type).sort()).toEqual(['craftbus:direct', 'craftbus:request'])
  })
})

test("a send or a request to the bus's own id is delivered here, and nowhere else", async () => {
  const { network, a, b } = await pair()
  a.bus.respond('q', ({ origin, payload }) => origin + payload)
  expect(a.bus.send('a', 't', 'own')).toBe(true)
  expect(await a.bus.request('a', 'q', '?')).toBe('a?')
  await expect(a.bus.request('a', 'other')).rejects.toMatchObject({ code: 'NO_HANDLER' })
  await network.settle()
  expect({ a: a.heard, b: b.heard }).toEqual({ a: ['own'], b: [] })
})
