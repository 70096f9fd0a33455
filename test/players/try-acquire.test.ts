import { expect } from 'vitest'
import { deferred, pause } from '../../src/base/timing.ts'
import { follow, NEVER, scenario } from '../support/lease-scenario.ts'

const attempt = (server, options = {}) => follow(server.leases.tryAcquire('alex', options))
const REFUSED = { state: 'done', lease: undefined }

scenario('a free lease is given at once, and is handed to a login like any other', async ({ pass, hub, game }) => {
  for (const value of ['old', 'edited']) {
    const edit = attempt(hub)
    await pass(100)
    expect(edit.value).toBe(value)
    edit.lease.value = 'edited'
    const login = game.acquire()
    await pass(200)
    expect(login.value).toBe('edited')
    void login.lease.release()
    await pass(100)
  }
})

scenario('an owner on the bus is left in peace, and the refusal is quick', async ({ pass, hub, game }) => {
  const [lease] = await hub.hold()
  const attempts = [attempt(game), attempt(hub)]
  await pass(60_000)
  expect(attempts).toMatchObject([REFUSED, REFUSED])
  expect(Math.max(...attempts.map(({ ms }) => ms))).toBeLessThan(100)
  expect(lease.held).toBe(true)
})

const HIDDEN = {
  'whose link is cut': ({ hub }) => hub.cut(),
  'whose link is silent': ({ hub }) => Object.assign(hub.route, { state: 'swallows' }),
  'that has a twin': ({ server }) => server('hub'),
  'while the relay is down': ({ relay }) => relay.kill(),
}
for (const [how, hide] of Object.entries(HIDDEN))
  scenario(`an owner ${how} answers in the table, and is left in peace`, async (all) => {
    const { pass, hub, game } = all
    const [lease] = await hub.hold()
    hide(all)
    for (let turn = 0; turn < 10; turn++) {
      const outcome = attempt(game)
      await pass(1730)
      expect(outcome).toMatchObject(REFUSED)
    }
    expect(lease.held).toBe(true)
  })

scenario("a dead owner's lease is given within 3 s, to only one of those that try", async (all) => {
  const { pass, server, hub, game } = all
  await hub.hold()
  hub.kill()
  const attempts = [game, server('bot'), server('bot')].map((each) => attempt(each))
  await pass(3000)
  expect(attempts.map(({ state, value }) => value ?? state).sort()).toEqual(['done', 'done', 'old'])
  await pass(10_000)
  expect(attempts.find(({ lease }) => lease).lease.held).toBe(true)
})

scenario('of servers that try for a new key at once, one gets it and keeps it', async ({ pass, server, hub, game }) => {
  const attempts = [hub, hub, game, server('bot')].map((each) => attempt(each))
  await pass(10_000)
  expect(attempts.map(({ state, lease }) => `${state} ${lease?.held}`).sort()).toEqual([
    'done true',
    'done undefined',
    'done undefined',
    'done undefined',
  ])
})

scenario('a lease that is let go during the wait is given', async ({ pass, hub, game }) => {
  const [lease] = await hub.hold()
  hub.cut()
  const outcome = attempt(game)
  await pass(50)
  void lease.release()
  await pass(700)
  expect(outcome.value).toBe('new')
})

scenario('a login that has a ticket, and still queues behind other loads, is not overtaken', async (all) => {
  const { pass, server, game } = all
  const busy = server('busy', { poolSize: 2, load: (_, key) => pause(key === 'alex' ? 0 : 4000) })
  const logins = ['sam', 'kim', 'alex'].map((key) => busy.acquire(key))
  await pass(200)
  const outcome = attempt(game)
  await pass(9000)
  expect(outcome).toMatchObject(REFUSED)
  expect(logins.map(({ state }) => state)).toEqual(['done', 'done', 'done'])
})

scenario('a ticket that a login has left behind holds up nobody for long', async ({ pass, server, game }) => {
  const failed = server('broken', { load: () => Promise.reject(new Error('bad row')) }).acquire()
  await pass(200)
  const outcome = attempt(game)
  await pass(3000)
  expect([failed.message, outcome.value]).toEqual(['bad row', 'old'])
})

scenario("attempts do not keep a login from a dead owner's lease", async ({ pass, server, hub, game }) => {
  await hub.hold()
  hub.kill()
  const [login, bot] = [game.acquire(), server('bot')]
  await pass(100)
  for (let turn = 0; turn < 29; turn++) {
    attempt(bot)
    await pass(100)
  }
  expect(login.lease.held).toBe(true)
})

scenario('an owner that answers just before the take keeps its lease', async ({ pass, hub, game }) => {
  const [[lease], thaw] = [await hub.hold(), deferred()]
  hub.cut()
  hub.thawed = thaw.promise
  game.onAnswer = (sql) => sql === 'BEGIN' && Promise.all([thaw.resolve(), pause(2000)])
  const outcome = attempt(game)
  await pass(20_000)
  expect(outcome).toMatchObject(REFUSED)
  expect(lease.held).toBe(true)
})

scenario('a take that fails does not free the lease that a twin has taken meanwhile', async (all) => {
  const { pass, database, server, game } = all
  const hub = server('worker', { load: (transaction) => transaction.destroy() ?? pause(1000) })
  const [failed, twin] = [attempt(hub), server('worker')]
  await pass(200)
  const taken = attempt(twin)
  await pass(3000)
  const third = attempt(game)
  await pass(3000)
  expect([failed.message, taken.lease.held]).toEqual(['The database failed', true])
  expect([third.lease, database.run('SELECT owner FROM craftbus_leases')]).toEqual([undefined, [['worker']]])
})

scenario('an attempt can be aborted, and fails with the database', async ({ pass, database, hub, game }) => {
  await hub.hold()
  Object.assign(hub, { thawed: NEVER }).route.state = 'swallows'
  const stop = new AbortController()
  const [aborted, failed] = [attempt(game, { signal: stop.signal }), attempt(game)]
  await pass(1000)
  stop.abort('quit')
  database.failing = 1
  await pass(1000)
  expect([aborted.state, failed.state]).toEqual(['quit', expect.any(Error)])
})
