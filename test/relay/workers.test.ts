import { setImmediate as turn } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { numbers, until, watchedBus } from '../support/basics.ts'
import { startRelay } from '../support/relay.ts'

async function worker(relay, handler) {
  const watched = watchedBus(relay.link('bot'), 'bot')
  if (handler) watched.bus.respond('where', handler)
  await watched.bus.register()
  return watched
}

test('a request runs once, on a worker with its handler; messages reach all; and nobody sees a gap', async () => {
  const relay = await startRelay({ services: ['bot', 'hub'] })
  const hub = await relay.service('hub')
  const ran = []
  const handler =
    (name) =>
    ({ payload }) =>
      void ran.push([name, payload])
  const workers = [await worker(relay), await worker(relay, handler('one')), await worker(relay, handler('two'))]
  await Promise.all(numbers(20).map((payload) => hub.bus.request('bot', 'where', payload)))
  expect(await hub.bus.requestAll('where', '20')).toEqual({ replies: new Map([['bot', '']]), missing: [] })
  expect(ran.map(([, payload]) => payload).sort((a, b) => a - b)).toEqual(numbers(21))
  expect(new Set(ran.map(([name]) => name))).toEqual(new Set(['one', 'two']))
  await expect(hub.bus.request('bot', 'unknown')).rejects.toMatchObject({ code: 'NO_HANDLER' })
  workers[0].bus.respond('late', () => 'added')
  await workers[0].bus.request('hub', 'unknown').catch(() => {})
  expect(await Promise.all(numbers(3).map(() => hub.bus.request('bot', 'late')))).toEqual(Array(3).fill('added'))
  hub.bus.send('bot', 't', 'direct')
  await until(() => workers.every(({ heard }) => heard[0] === 'direct'))

  for (const { gaps, logger } of [hub, ...workers]) expect([gaps, logger.lines]).toEqual([[], []])
  expect(hub.comings).toEqual(['join bot'])
})

test('rolling the workers under load loses and repeats no request', async () => {
  const relay = await startRelay({ services: ['bot', 'hub'], limits: { 'service-messages-per-second': 0 } })
  const hub = await relay.service('hub')
  const runs = new Map()
  const handler = async ({ payload }) => {
    runs.set(payload, (runs.get(payload) ?? 0) + 1)
    for (let turns = payload % 7; turns > 0; turns--) await turn()
    return payload
  }
  const workers = [await worker(relay, handler), await worker(relay, handler)]
  let asked = 0
  let rolling = true
  const load = numbers(16).map(async () => {
    while (rolling) {
      const payload = String(asked++)
      expect(await hub.bus.request('bot', 'where', payload)).toBe(payload)
    }
  })
  const roll = async () => {
    for (let round = 1; round <= 10; round++) {
      await until(() => asked > round * 50)
      await workers.shift().bus.unregister()
      workers.push(await worker(relay, handler))
    }
    rolling = false
  }
  await Promise.all([roll(), ...load])
  expect([runs.size, new Set(runs.values()), hub.gaps]).toEqual([asked, new Set([1]), []])
})

test('a publish-only member has no handler, so nobody waits for it', async () => {
  const relay = await startRelay({ services: { bot: {}, hub: {}, store: { 'publish-only': true } } })
  await worker(relay, () => 'here')
  await relay.service('store')
  const { bus } = await relay.service('hub')
  await until(() => bus.members().length === 2)
  expect(await bus.requestAll('where', '')).toEqual({ replies: new Map([['bot', 'here']]), missing: [] })
  await expect(bus.request('store', 'where', '')).rejects.toMatchObject({ code: 'NO_HANDLER' })
})
