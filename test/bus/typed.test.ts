import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { SyncedCache, topic } from '../../src/index.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { member } from '../support/basics.ts'

async function trio() {
  const network = new MemoryNetwork()
  const [a, b, c] = await Promise.all(['a', 'b', 'c'].map((id) => member(network.service(id), id)))
  for (const { bus } of [b, c]) bus.publish('t')
  await network.settle()
  return { network, a, b, c }
}

describe('typed requests', () => {
  const locate = topic('locate', z.object({ player: z.string() }), { reply: z.object({ x: z.number() }) })

  test('carry values both ways, and text without a reply schema', async () => {
    const { a, b } = await trio()
    const echo = topic('echo', z.number())
    b.bus.respond(locate, async ({ player }, { origin }) => ({ x: player.length + origin.length }))
    b.bus.respond(echo, (number) => `${number + 1}`)
    expect([await a.bus.request('b', locate, { player: 'Alice' }), await a.bus.request('b', echo, 1)]).toEqual([
      { x: 6 },
      '2',
    ])
  })

  test('an invalid request or reply names its field, on whichever side it is found', async () => {
    const { a, b, c } = await trio()
    b.bus.respond(locate, () => ({ x: 'far' }))
    c.bus.respond('locate', () => '{"x":null}')
    const failure = (request) => request.catch(({ code, message }) => `${code} ${message}`)
    expect(await failure(a.bus.request('b', locate, { player: 1 }))).toMatch(/^INVALID_MESSAGE .*player:/)
    expect(await failure(a.bus.request('b', 'locate', '{}'))).toMatch(/^HANDLER_FAILED .*request is invalid: player:/)
    expect(await failure(a.bus.request('b', locate, { player: '' }))).toMatch(/^HANDLER_FAILED .*reply is invalid: x:/)
    expect(await failure(a.bus.request('c', locate, { player: '' }))).toMatch(
      /^HANDLER_FAILED c gave an invalid reply.*x:/,
    )
    expect(() => topic('t', z.string(), { reply: {} })).toThrow(/Standard Schema/)
  })

  test('requestAll counts an invalid reply as missing', async () => {
    const { a, b, c } = await trio()
    b.bus.respond(locate, () => ({ x: 1 }))
    c.bus.respond('locate', () => 'nonsense')
    expect(await a.bus.requestAll(locate, { player: '' })).toEqual({
      replies: new Map([['b', { x: 1 }]]),
      missing: ['c'],
    })
    expect(a.logger.has('c gave an invalid reply to locate')).toBe(true)
  })
})

test.each([
  [
    z.object({ until: z.date() }),
    { until: new Date(0) },
    /until is a Date, which does not survive JSON. .*z.coerce.date\(\)/,
  ],
  [v.object({ a: v.array(v.date()) }), { a: [new Date(0)] }, /a.0 is a Date/],
  [z.date(), new Date(0), /the value is a Date/],
  [z.object({ coins: z.bigint() }), { coins: 1n }, /coins is a BigInt.*as a string/],
  [z.set(z.string()), new Set(['a']), /is a Set.*Use an array/],
  [z.map(z.string(), z.number()), new Map(), /is a Map/],
  [z.instanceof(Uint8Array), Buffer.of(1), /base64/],
  [z.instanceof(URL), new URL('ws://a'), /is a URL/],
  [z.nan(), Number.NaN, /is NaN/],
  [z.object({ until: z.date(), n: z.number() }), { until: 'soon', n: 1 }, /until: .*expected date/],
])('a value that does not survive JSON is named, with what to use (%#)', async (schema, value, cause) => {
  const { a } = await trio()
  expect([a.bus.publish(topic('d', schema), value), a.logger.lines]).toEqual([false, [expect.stringMatching(cause)]])
})

test('what it advises works, inside an object and alone', async () => {
  const { network, a, b } = await trio()
  const values = []
  const sent = [{ until: new Date(5) }, new Date(5)]
  for (const [i, schema] of [z.object({ until: z.coerce.date() }), z.coerce.date()].entries()) {
    b.bus.subscribe(topic(`d${i}`, schema), (value) => values.push(value))
    a.bus.publish(topic(`d${i}`, schema), sent[i])
  }
  await network.settle()
  expect(values).toEqual(sent)
})

describe('settle({ handlers: true })', () => {
  const later = () => new Promise((resolve) => setTimeout(resolve, 1))

  test('waits for async handlers, and for what they set off', async () => {
    const { network, a, b, c } = await trio()
    const done = []
    b.bus.subscribe('first', async () => {
      await later()
      void b.bus.request('c', 'second').then((reply) => done.push(reply))
    })
    c.bus.respond('second', () => later().then(() => 'answered'))
    a.bus.publish('first')
    await network.settle()
    expect(done).toEqual([])
    await network.settle({ handlers: true })
    expect(done).toEqual(['answered'])
  })

  test.each([
    ['a handler that throws', (bus) => bus.subscribe('x', () => expect(1).toBe(2))],
    ['one that rejects', (bus) => bus.subscribe(topic('x', z.string()), () => later().then(() => expect(1).toBe(2)))],
    ['a listener', (bus) => bus.on('leave', () => later().then(() => expect(1).toBe(2)))],
    [
      "a cache's listener",
      (bus) => new SyncedCache(bus, { type: 'x', load: () => 1 }).on('change', () => expect(1).toBe(2)).pin(''),
    ],
  ])('rethrows once from %s', async (_, add) => {
    const { network, a, b } = await trio()
    add(b.bus)
    a.bus.publish('x')
    await a.bus.unregister()
    await network.settle()
    await expect(network.settle({ handlers: true })).rejects.toThrow('expected 1 to be 2')
    await network.settle({ handlers: true })
  })
})
