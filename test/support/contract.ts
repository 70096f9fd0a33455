import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { SyncedCache, topic } from '../../src/index.ts'
import { CHANNEL, member, numbers, until } from './basics.ts'

export const CONTRACT_CHANNELS = [CHANNEL, 'other.plugin:a..b/c']

/** What every transport must do. `setUp` returns a connected transport for each of `a`, `b` and `c`. */
export function transportContract(name, setUp) {
  async function trio(options) {
    const transports = await setUp()
    const [a, b, c] = await Promise.all(['a', 'b', 'c'].map((id) => member(transports[id], id, options)))
    return { transports, a, b, c }
  }

  describe(`the ${name} transport`, () => {
    test('delivers to every other member once, in order, and unchanged', async () => {
      const { a, b, c } = await trio()
      const payloads = [...numbers(200), '', 'NUL\0 §a 😀 \ud800', 'x'.repeat(29_992)]
      for (const payload of payloads) expect(a.bus.publish('t', payload)).toBe(true)
      await until(() => b.heard.length >= payloads.length && c.heard.length >= payloads.length)
      b.bus.publish('t', 'last')
      await until(() => a.heard.length > 0 && c.heard.includes('last'))
      expect([a.heard, b.heard, c.heard]).toEqual([['last'], payloads, [...payloads, 'last']])
      expect([a, b, c].flatMap(({ gaps, logger }) => [...gaps, ...logger.lines])).toEqual([])
    })

    test('keeps channels apart, and stays up for a bus when another on it leaves', async () => {
      const { transports, a, b } = await trio()
      const [a2, b2] = await Promise.all(
        ['a', 'b'].map((id) => member(transports[id], id, { channel: CONTRACT_CHANNELS[1] })),
      )
      a.bus.publish('t', 'first')
      await until(() => b.heard.length === 1)
      await Promise.all([a.bus.unregister(), b.bus.unregister()])
      a2.bus.publish('t', 'second')
      await until(() => b2.heard.length === 1)
      expect([b.heard, b2.heard]).toEqual([['first'], ['second']])
    })

    test('registers once however often it is asked, stops both ways, and registers again', async () => {
      const { a, b, c } = await trio()
      await Promise.all([b.bus.register(), b.bus.register()])
      b.bus.publish('t', 'just before')
      await b.bus.unregister()
      expect(b.bus.publish('t', 'after')).toBe(false)
      await until(() => c.heard.length === 1)
      a.bus.publish('t', 'while away')
      await until(() => c.heard.length === 2)
      await b.bus.register()
      a.bus.publish('t', 'back')
      await until(() => b.heard.length > 0 && c.heard.length === 3)
      expect([b.heard, c.heard]).toEqual([['back'], ['just before', 'while away', 'back']])
    })

    test('carries topics, direct messages and requests', async () => {
      const { a, b, c } = await trio({ track: true })
      const grant = topic('grant', z.object({ item: z.string() }))
      const granted = []
      b.bus.subscribe(grant, (value) => granted.push(value))
      b.bus.respond('echo', async ({ origin, payload }) => `${origin}:${payload}`)
      b.bus.respond('fail', () => Promise.reject(new Error('no such player')))
      a.bus.publish(grant, { item: 'halo' })
      a.bus.send('b', 't', 'only\nb')
      expect(await a.bus.request('b', 'echo', 'hi')).toBe('a:hi')
      await expect(a.bus.request('b', 'unknown')).rejects.toMatchObject({ code: 'NO_HANDLER' })
      await expect(a.bus.request('b', 'fail')).rejects.toMatchObject({
        code: 'HANDLER_FAILED',
        message: expect.stringContaining('no such player'),
      })
      // Only a relay with no broker or backend can know that nobody has the id.
      const absence = name === 'link' || name === 'memory' ? ['NO_MEMBER', 60_000] : ['TIMEOUT', 20]
      await expect(a.bus.request('nobody', 'echo', '', { timeout: absence[1] })).rejects.toMatchObject({
        code: absence[0],
      })
      await c.bus.request('b', 'echo')
      expect([granted, b.heard, c.heard]).toEqual([[{ item: 'halo' }], ['only\nb'], []])
      expect(b.bus.members()).toEqual(['a', 'c'])
    })

    test('asks everyone with one request, and tells a failure from no handler', async () => {
      const { a, b, c } = await trio({ track: true })
      for (const { bus } of [b, c]) bus.publish('t')
      await until(() => a.heard.length === 2)
      b.bus.respond('online', ({ payload }) => `b:${payload}`)
      const ask = () => a.bus.requestAll('online', 'x', { timeout: 3_600_000 })
      expect(await ask()).toEqual({ replies: new Map([['b', 'b:x']]), missing: [] })
      c.bus.respond('online', () => Promise.reject(new Error('no')))
      expect(await ask()).toEqual({ replies: new Map([['b', 'b:x']]), missing: ['c'] })
      await c.bus.unregister()
      await until(() => a.comings.includes('leave c'))
      expect(a.comings.toSorted()).toEqual(['join b', 'join c', 'leave c'])
    })

    test('lets a running request handler publish and reply as its bus unregisters', async () => {
      const { a, b } = await trio()
      let left
      b.bus.respond('slow', async () => {
        left = b.bus.unregister()
        await a.bus.request('c', 'nothing').catch(() => {})
        return String(b.bus.publish('t', 'last words'))
      })
      expect(await a.bus.request('b', 'slow')).toBe('true')
      await left
      expect([a.heard, b.bus.publish('t')]).toEqual([['last words'], false])
    })

    test('keeps a cache fresh', async () => {
      const { a, b } = await trio({ track: true })
      let saved = 'none'
      const [writer, reader] = [a, b].map(
        ({ bus }) => new SyncedCache(bus, { type: 'changed', load: async () => saved }),
      )
      expect(await reader.get('alice')).toBe('none')
      await writer.update('alice', () => {
        saved = 'halo'
      })
      await until(() => reader.peek('alice').value === 'halo')
      for (const cache of [writer, reader]) cache.close()
    })
  })
}
