// What leases must do on any database. `open` is from lease-databases.ts.
import { expect, onTestFinished, test, vi } from 'vitest'
import { deferred } from '../../src/base/timing.ts'
import { Leases, relayLink } from '../../src/index.ts'
import { member, until } from './basics.ts'
import { startRelay, tokenOf } from './relay.ts'
import { route } from './route.ts'

const UUID = '069a79f4-44e9-4726-a5be-fca90e38aaf5'

/** A pool then gives no connection. SQLite's one connection finds its file locked, which leases wait out. */
function outageOf(database) {
  const method = 'getConnection' in database ? 'getConnection' : 'prepare'
  const real = database[method].bind(database)
  let outage
  database[method] = (...args) => {
    if (outage && method === 'prepare') throw new Error('database is locked')
    return outage ? outage.promise.then(real) : real(...args)
  }
  return {
    loseDatabase() {
      outage = deferred()
    },
    regainDatabase() {
      outage.resolve()
      outage = undefined
    },
  }
}

export async function leasedNetwork(open) {
  const db = await open()
  await db.run(db.connect(), 'CREATE TABLE items (id VARCHAR(64) PRIMARY KEY, item VARCHAR(64))')
  const relay = await startRelay({ services: { fleet: { names: ['*'] } } })
  const itemOf = async (transaction, key) =>
    (await db.run(transaction, 'SELECT item FROM items WHERE id = ?', [key]))[0]?.item
  const write = (transaction, key, item) => db.run(transaction, 'REPLACE INTO items VALUES (?, ?)', [key, item])
  const server = async (id, options = {}) => {
    const path = await route(relay.linkPort)
    const { bus, logger } = await member(relayLink(path.url, { token: tokenOf('fleet') }), id)
    const calls = {
      load: vi.fn(async (transaction, key) => (await itemOf(transaction, key)) ?? 'none'),
      save: vi.fn(write),
    }
    const pool = db.connect()
    const outage = outageOf(pool)
    // Past any test's time, so that a hand-over which ends has not waited for it.
    const leases = new Leases(bus, pool, { name: 'items', takeOverAfter: 600_000, ...calls, ...options })
    onTestFinished(() => void leases.close().catch(() => {}))
    const ends = []
    const acquire = async (key = 'alex', acquireOptions = {}) =>
      (await leases.acquire(key, acquireOptions)).on('end', ({ reason }) => ends.push(reason))
    return { bus, logger, path, pool, leases, acquire, ends, ...calls, ...outage }
  }
  const outside = db.connect()
  return { db, relay, server, write, stored: (key = 'alex') => itemOf(outside, key) }
}

export function leasesContract(open) {
  const withTwo = (name, body, options = {}) =>
    test(name, async () => {
      const network = await leasedNetwork(open)
      const [hub, game] = [await network.server('hub', options), await network.server('game', options)]
      await body({ ...network, hub, game })
    })

  withTwo(
    'the owner saves and lets go before the newcomer loads, and can then save no more',
    async ({ hub, game, stored }) => {
      const old = await hub.acquire()
      const asked = []
      old.source(({ final }) => asked.push(final) && 'sword')
      const lease = await game.acquire()
      await until(() => hub.ends.length > 0)
      expect([lease.value, asked, hub.ends, old.held]).toEqual(['sword', [true], ['handed-over'], false])
      await expect(old.save()).rejects.toMatchObject({ code: 'LEASE_LOST' })
      await old.release()
      lease.value = 'shield'
      await lease.release()
      expect([await stored(), game.ends, hub.logger.lines, game.logger.lines]).toEqual(['shield', ['released'], [], []])
    },
  )

  withTwo('two spellings of a key are one lease, also on one server', async ({ hub }) => {
    await hub.acquire(UUID)
    await hub.acquire(UUID.replaceAll('-', '').toUpperCase())
    expect(hub.ends).toEqual(['handed-over'])
  })

  withTwo('an owner that has died is taken over without the wait, and its late save is refused', async (network) => {
    const { hub, game, stored } = network
    const old = await hub.acquire()
    hub.path.block()
    hub.loseDatabase()
    const lease = await game.acquire()
    expect(lease.value).toBe('none')
    expect(game.logger.has('Took the items of alex over from hub')).toBe(true)
    await Object.assign(lease, { value: 'new' }).save()
    const late = Object.assign(old, { value: 'late' }).save()
    hub.regainDatabase()
    hub.path.resume()
    await expect(late).rejects.toMatchObject({ code: 'LEASE_LOST' })
    expect([await stored(), hub.ends, hub.save.mock.calls]).toEqual(['new', ['lost'], []])
  })

  withTwo('an owner whose link is cut and whose source has stalled is waited for', async ({ db, hub, game }) => {
    const stall = deferred()
    ;(await hub.acquire()).source(() => stall.promise)
    hub.path.block()
    const next = game.acquire()
    const admin = db.connect()
    // The fourth answer comes after a dead owner would have been taken over.
    await until(async () => (await db.run(admin, 'SELECT stalled FROM craftbus_lease_answers'))[0].stalled >= 4)
    stall.resolve('sword')
    expect((await next).value).toBe('sword')
    hub.path.resume()
  })

  withTwo('a save is refused once the same server id has a later token', async ({ db, hub, stored }) => {
    const lease = await hub.acquire()
    // Without a later ticket, so that only the save can notice.
    await db.run(db.connect(), 'UPDATE craftbus_leases SET token = 2')
    await expect(lease.save()).rejects.toMatchObject({ code: 'LEASE_LOST' })
    expect([await stored(), hub.ends]).toEqual([undefined, ['lost']])
  })

  for (const call of ['save', 'release'])
    withTwo(`a ${call} on a row that an admin has freed does not report success`, async ({ db, hub, stored }) => {
      const lease = await hub.acquire()
      await db.run(db.connect(), 'UPDATE craftbus_leases SET owner = NULL')
      await expect(lease[call]()).rejects.toMatchObject({ code: 'LEASE_LOST' })
      expect([await stored(), hub.ends]).toEqual([undefined, ['lost']])
    })

  withTwo(
    'with the relay out of reach, the hand-over goes through the table and loses nothing',
    async ({ hub, game }) => {
      ;(await hub.acquire()).value = 'sword'
      for (const { path } of [hub, game]) path.refuse()
      for (const { path } of [hub, game]) path.swallow()
      expect((await game.acquire()).value).toBe('sword')
      for (const { path } of [hub, game]) path.resume()
      for (const { path } of [hub, game]) path.cut()
    },
  )

  withTwo(
    'a slow autosave lands before the final one, and saves that wait share a turn',
    async ({ hub, game, write }) => {
      const lease = await hub.acquire()
      const slow = deferred()
      hub.save.mockImplementationOnce((...args) => slow.promise.then(() => write(...args)))
      const saves = [Object.assign(lease, { value: 'first' }).save()]
      await until(() => hub.save.mock.calls.length === 1)
      for (const value of ['second', 'third']) saves.push(Object.assign(lease, { value }).save())
      saves.push(Object.assign(lease, { value: 'final' }).release())
      const next = game.acquire()
      slow.resolve()
      await Promise.all(saves)
      expect([(await next).value, hub.save.mock.calls.map(([, , value]) => value)]).toEqual([
        'final',
        ['first', 'third', 'final'],
      ])
    },
  )

  withTwo(
    'a load that fails, or whose player quits, leaves nothing to save and blocks nobody',
    async ({ hub, game }) => {
      hub.load.mockRejectedValueOnce(new Error('bad row'))
      await expect(hub.acquire()).rejects.toThrow('bad row')
      const quit = new AbortController()
      hub.load.mockImplementationOnce(() => quit.abort(new Error('quit')))
      await expect(hub.acquire('alex', { signal: quit.signal })).rejects.toThrow('quit')
      await game.acquire()
      expect([hub.save.mock.calls, game.logger.lines]).toEqual([[], []])
    },
  )

  withTwo('in a double switch the later newcomer wins', async ({ db, server, hub, game }) => {
    const third = await server('third')
    const slow = deferred()
    const lease = await hub.acquire()
    let isAsked = false
    lease.source(() => {
      isAsked = true
      return slow.promise
    })
    const overtaken = game.acquire()
    await until(() => isAsked)
    const latest = third.acquire()
    await expect(overtaken).rejects.toMatchObject({ code: 'LEASE_LOST' })
    slow.resolve('sword')
    expect([(await latest).value, game.load.mock.calls]).toEqual(['sword', []])
    const rows = await db.run(db.connect(), 'SELECT owner, token, ticket FROM craftbus_leases')
    expect(rows).toMatchObject([{ owner: 'third', token: 3, ticket: 3 }])
  })

  withTwo(
    'a final save that fails is reported and retried, and nobody is given the older data meanwhile',
    async ({ hub, game, write }) => {
      const lease = await hub.acquire()
      lease.value = 'sword'
      hub.save.mockRejectedValue(new Error('disk full'))
      const released = lease.release()
      await expect(released).rejects.toMatchObject({
        code: 'SAVE_FAILED',
        message: expect.stringContaining('disk full'),
      })
      expect(hub.logger.has('The final save of the items of alex failed')).toBe(true)
      const next = game.acquire()
      hub.save.mockImplementation(write).mockRejectedValueOnce(new Error('disk still full'))
      expect((await next).value).toBe('sword')
      await until(() => hub.ends.length > 0)
      expect(hub.ends).toEqual(['released'])
    },
    { takeOverAfter: 300 },
  )

  withTwo(
    'close saves every lease, and rejects if one could not be saved',
    async ({ hub, game, stored }) => {
      for (const key of ['a', 'b']) (await hub.acquire(key)).value = `${key}'s`
      await hub.leases.close()
      expect([await stored('a'), await stored('b')]).toEqual(["a's", "b's"])
      await expect(hub.acquire()).rejects.toMatchObject({ code: 'CLOSED' })
      await game.acquire()
      game.save.mockRejectedValue(new Error('disk full'))
      await expect(game.leases.close()).rejects.toMatchObject({ code: 'SAVE_FAILED' })
      expect(game.ends).toEqual(['lost'])
    },
    { takeOverAfter: 200 },
  )
}
