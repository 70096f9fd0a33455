import { expect, vi } from 'vitest'
import { deferred, pause } from '../../src/base/timing.ts'
import { Leases } from '../../src/index.ts'
import { numbers } from '../support/basics.ts'
import { follow, NEVER, scenario } from '../support/lease-scenario.ts'

const valuesOf = (outcomes) => new Set(outcomes.map(({ state, value }) => value ?? state))

for (const fault of ['reset', 'silent'])
  for (const side of ['owner', 'newcomer'])
    scenario(`a hand-over loses nothing while only the ${side}'s link is ${fault}`, async ({ pass, hub, game }) => {
      const keys = numbers(20, 'p')
      await hub.hold(keys)
      const victim = side === 'owner' ? hub : game
      if (fault === 'reset') victim.cut()
      else victim.route.state = 'swallows'
      const arrivals = []
      for (const key of keys) {
        arrivals.push(game.acquire(key))
        await pass(730)
      }
      await pass(2000)
      expect(valuesOf(arrivals)).toEqual(new Set(['new']))
      expect(Math.max(...arrivals.map(({ ms }) => ms))).toBeLessThan(1500)
    })

scenario(
  "a live server with the owner's id cannot give its leases away, or take them",
  async ({ pass, server, hub, game }) => {
    const [twin, keys] = [server('hub'), numbers(20, 'p')]
    await hub.hold(keys)
    await pass(1000)
    const arrivals = keys.map((key, at) => (at < 15 ? game : twin).acquire(key))
    await pass(2000)
    expect(valuesOf(arrivals)).toEqual(new Set(['new']))
  },
)

scenario('an owner whose bus has been unregistered still hands over', async ({ pass, hub, game }) => {
  await hub.hold()
  void hub.bus.unregister()
  await pass(1000)
  const arrival = game.acquire()
  await pass(1500)
  expect(arrival.value).toBe('new')
})

for (const link of ['up', 'cut'])
  scenario(
    `a stalled source is waited for, and never passed over, with the link ${link}`,
    async ({ pass, hub, game }) => {
      const [stall, [lease]] = [deferred(), await hub.hold()]
      lease.source(() => stall.promise)
      if (link === 'cut') hub.cut()
      const first = game.acquire()
      await pass(29_000)
      expect(first.state).toBe('waiting')
      await pass(600_000)
      expect(first).toMatchObject({
        state: 'SAVE_FAILED',
        message: expect.stringContaining('hub has not saved the items of alex in 30 s'),
      })
      const second = game.acquire()
      await pass(15_000)
      stall.resolve('late')
      await pass(5000)
      expect([second.value, hub.ends]).toEqual(['late', ['handed-over']])
    },
  )

scenario('a final save that keeps failing is never given up, until an admin frees the row', async (all) => {
  const { pass, database, hub, game } = all
  const [lease] = await hub.hold()
  lease.source(() => Promise.reject(new Error('no such player')))
  const released = follow(lease.release())
  await pass(600_000)
  const refused = game.acquire()
  await pass(31_000)
  expect([released.state, refused.state, hub.ends]).toEqual(['SAVE_FAILED', 'SAVE_FAILED', []])
  database.run('UPDATE craftbus_leases SET owner = NULL')
  await pass(5000)
  expect(hub.ends).toEqual(['lost'])
})

for (const [fault, startsMs] of [
  ['is down', 1600],
  ['blocks writes', 300],
])
  scenario(
    `a database that ${fault} does not pass for the death of an owner`,
    async ({ pass, database, hub, game }) => {
      await hub.hold()
      // The owner is the first to lose the database, and the last to find it again.
      Object.assign(hub, { thawed: pause(startsMs + 21_200) }).cut()
      const arrival = game.acquire()
      await pass(startsMs)
      Object.assign(database, fault === 'is down' ? { failing: 1 } : { writable: pause(20_000) })
      await pass(20_000)
      database.failing = 0
      await pass(4000)
      expect(arrival.value).toBe('new')
    },
  )

scenario('an answer that lands while a take by force is on its way stops that take', async ({ pass, hub, game }) => {
  const [thaw, stall, [lease]] = [deferred(), deferred(), await hub.hold()]
  lease.source(() => stall.promise)
  Object.assign(hub, { thawed: thaw.promise }).cut()
  game.onAnswer = async (sql) => {
    if (sql !== 'BEGIN') return
    thaw.resolve()
    await pause(500)
  }
  const arrival = game.acquire()
  await pass(5000)
  stall.resolve('late')
  await pass(2000)
  expect(arrival.value).toBe('late')
})

scenario('a check that hangs on a dead connection does not hold up the next', async ({ pass, hub, game }) => {
  await hub.hold()
  hub.cut()
  hub.onAnswer = vi.fn().mockReturnValueOnce(NEVER)
  const arrival = game.acquire()
  await pass(3000)
  expect(arrival.value).toBe('new')
})

scenario('checks that fail are tried again at once, and a run of them is logged once', async (all) => {
  const { pass, database, hub, game } = all
  await hub.hold(['alex', 'sam'])
  hub.cut()
  hub.onAnswer = vi.fn()
  for (const _ of numbers(3)) hub.onAnswer.mockRejectedValueOnce(new Error('reset'))
  const arrival = game.acquire()
  await pass(3000)
  expect(arrival.value).toBe('new')
  database.failing = 1
  await pass(60_000)
  expect(hub.logger.lines.filter((line) => line.includes('cannot be checked'))).toHaveLength(1)
})

scenario("an owner's slow saves leave it a connection to answer with", async ({ pass, write, server, game }) => {
  const [small, keys] = [server('small', { poolSize: 2 }), numbers(6, 'p')]
  const leases = await small.hold(keys)
  small.save.mockImplementation((...args) => pause(4000).then(() => write(...args)))
  small.cut()
  for (const lease of leases) void lease.release()
  const arrivals = keys.map((key) => game.acquire(key))
  await pass(30_000)
  expect(valuesOf(arrivals)).toEqual(new Set(['new']))
})

scenario('so do those of several Leases that share its pool', async ({ pass, write, server, game }) => {
  const small = server('small', { poolSize: 2 })
  const slowSave = (...args) => pause(4000).then(() => write(...args))
  const hats = new Leases(small.bus, small.pool, { name: 'hats', load: () => 'cap', save: slowSave })
  const hat = follow(hats.acquire('sam'))
  const [saving] = await small.hold(['kim', 'alex'])
  small.save.mockImplementationOnce(slowSave)
  small.cut()
  for (const lease of [hat.lease, saving]) void lease.save()
  const arrival = game.acquire()
  await pass(10_000)
  expect(arrival.value).toBe('new')
})

scenario("an owner's replies are those that a newcomer of 0.3 waits on", async ({ pass, hub, game }) => {
  const [stall, [lease]] = [deferred(), await hub.hold()]
  lease.source(() => stall.promise)
  const replies = []
  const ask = (question) =>
    void game.bus.request('hub', 'craftbus.lease.items', question).then((reply) => replies.push(reply))
  for (const question of ['1 alex', '2 sam', '2 alex']) ask(question)
  await pass(1100)
  ask('2 alex')
  await pass(100)
  stall.resolve('late')
  await pass(100)
  expect(replies).toEqual(['none', 'none', 'failing', 'free'])
})

scenario('an owner whose pool has no connection answers over the bus', async ({ pass, hub, game }) => {
  await hub.hold()
  const hogged = await Promise.all(numbers(10).map(() => hub.pool.getConnection()))
  const arrival = game.acquire()
  await pass(25_000)
  for (const connection of hogged) connection.release()
  await pass(1000)
  expect(arrival.value).toBe('new')
})

scenario('an owner answers for a lease whose take has committed, before it hears that it has', async (all) => {
  const { pass, hub, game } = all
  hub.onAnswer = vi.fn((sql) => sql === 'COMMIT' && pause(5000))
  hub.cut()
  const first = hub.acquire()
  await pass(200)
  const second = game.acquire()
  await pass(4000)
  expect([first.state, second.state]).toEqual(['waiting', 'waiting'])
  await pass(8000)
  expect([second.state, game.logger.lines]).toEqual(['done', []])
})

scenario('close saves 500 players through a pool of 2 that is far away, and newcomers wait', async (all) => {
  const { pass, stored, server, game } = all
  const [far, keys] = [server('far', { poolSize: 2 }), numbers(500, 'p')]
  await far.hold(keys)
  far.distanceMs = 30
  // One save fails late in the queue, long after `takeOverAfter`.
  const save = far.save.getMockImplementation()
  const failsOnce = vi.fn(save).mockRejectedValueOnce(new Error('blip'))
  far.save.mockImplementation((transaction, key, value) => (key === 'p490' ? failsOnce : save)(transaction, key, value))
  far.cut()
  const closed = follow(far.leases.close())
  const arrivals = keys.filter((_, at) => at % 50 === 49).map((key) => game.acquire(key))
  await pass(120_000)
  expect([closed.state, stored.size]).toEqual(['done', 500])
  expect(closed.ms).toBeGreaterThan(60_000)
  expect(valuesOf(arrivals)).toEqual(new Set(['new']))
})

scenario('close gives up on a pool that never answers', async ({ pass, hub }) => {
  await hub.hold(numbers(50, 'p'))
  vi.spyOn(hub.pool, 'getConnection').mockReturnValue(NEVER)
  const closed = follow(hub.leases.close())
  await pass(45_000)
  expect([closed.state, new Set(hub.ends)]).toEqual(['SAVE_FAILED', new Set(['lost'])])
})

for (const fate of ['has died', 'has died and restarted'])
  scenario(`the players of an owner that ${fate} wait 3 s at most`, async ({ pass, server, hub, game }) => {
    await hub.hold()
    hub.kill()
    if (fate.includes('restarted')) server('hub')
    game.distanceMs = 30
    const arrival = game.acquire()
    await pass(3000)
    expect([arrival.value, game.logger.has('Took the items of alex over from hub')]).toEqual(['old', true])
  })

scenario(
  'a frozen process is taken over after takeOverAfter, and learns of it',
  async ({ pass, stored, hub, game }) => {
    await hub.hold()
    hub.thawed = pause(12_000)
    // The relay has not given up on it yet.
    vi.spyOn(game.bus, 'request').mockRejectedValue(new Error('timeout'))
    const arrival = game.acquire()
    await pass(9900)
    expect(arrival.state).toBe('waiting')
    await pass(4000)
    expect([arrival.value, hub.ends, stored.size]).toEqual(['old', ['lost'], 0])
    expect(arrival.ms).toBeLessThan(10_500)
  },
)

scenario('a newcomer waits for as long as the checkEvery of the owner needs', async ({ pass, server, game }) => {
  const slow = server('slow', { checkEvery: 60_000 })
  await slow.hold(['alex', 'sam'])
  slow.cut()
  const alive = game.acquire('alex')
  await pass(80_000)
  slow.kill()
  const dead = game.acquire('sam')
  await pass(140_000)
  expect([alive.value, dead.value]).toEqual(['new', 'old'])
})

scenario("an earlier owner's checkEvery does not slow the take-over from a later one", async (all) => {
  const { pass, server, hub, game } = all
  await server('slow', { checkEvery: 60_000 }).hold()
  await hub.hold()
  hub.kill()
  const arrival = game.acquire()
  await pass(3000)
  expect(arrival.state).toBe('done')
})

for (const [checkEvery, held, queries] of [
  [undefined, 0, 0],
  [undefined, 1000, 60],
  [20_000, 1, 3],
])
  scenario(`${held} idle leases cost ${queries} queries a minute`, async ({ pass, server }) => {
    const idle = server('idle', { checkEvery })
    const [gone] = await idle.hold(['gone'])
    void gone.release()
    await idle.hold(numbers(held))
    await pass(1100)
    idle.onAnswer = vi.fn()
    await pass(60_000)
    expect(idle.onAnswer).toHaveBeenCalledTimes(queries)
  })

scenario('an autosave that fails is logged, and its promise may be dropped', async ({ pass, hub }) => {
  const [lease] = await hub.hold()
  hub.save.mockRejectedValueOnce(new Error('Data too long'))
  void lease.save()
  await pass(1000)
  expect([hub.logger.lines, hub.logger.errors.map(String)]).toEqual([
    ['warn: A save of the items of alex failed'],
    ['Error: Data too long'],
  ])
})

scenario(
  'a final commit whose answer is lost is reported as saved, and is not written twice',
  async ({ pass, hub }) => {
    const [lease] = await hub.hold()
    const lost = vi.fn().mockRejectedValueOnce(new Error('reset'))
    hub.onAnswer = (sql) => sql === 'COMMIT' && lost()
    const released = follow(lease.release())
    await pass(1000)
    expect([released.state, hub.ends, hub.save.mock.calls.length]).toEqual(['done', ['released'], 1])
  },
)

scenario('it is reported as unknown if another server has taken the lease by then', async ({ pass, hub, game }) => {
  const [[lease], answer] = [await hub.hold(), deferred()]
  hub.onAnswer = (sql) => sql === 'COMMIT' && answer.promise
  const [released, arrival] = [follow(lease.release()), game.acquire()]
  await pass(2000)
  hub.onAnswer = undefined
  answer.reject(new Error('reset'))
  await pass(1000)
  expect([arrival.value, released.state, hub.ends]).toEqual(['new', 'SAVE_UNKNOWN', ['unknown']])
})

scenario('a take whose answer is lost leaves the lease free', async ({ pass, hub, game }) => {
  const lost = vi.fn().mockRejectedValueOnce(new Error('reset'))
  hub.onAnswer = (sql) => sql === 'COMMIT' && lost()
  const failed = hub.acquire()
  await pass(1000)
  const arrival = game.acquire()
  await pass(200)
  expect([failed.message, arrival.state, game.logger.lines]).toEqual(['reset', 'done', []])
})

scenario('a lease that lands after its player has quit is let go unsaved', async ({ pass, server, hub }) => {
  const quit = new AbortController()
  const late = server('late', { load: (transaction) => transaction.onCommit(() => quit.abort('quit')) })
  const aborted = late.acquire('sam', { signal: quit.signal })
  await pass(1000)
  const next = hub.acquire('sam')
  await pass(1000)
  expect([aborted.state, next.state, late.save.mock.calls, hub.logger.lines]).toEqual(['quit', 'done', [], []])
})

scenario('a slow snapshot does not replace a newer value', async ({ pass, hub }) => {
  const [lease] = await hub.hold()
  lease.source(({ final }) => (final ? 'newer' : pause(100).then(() => 'older')))
  void lease.save()
  void lease.release()
  await pass(1000)
  expect(lease.value).toBe('newer')
})
