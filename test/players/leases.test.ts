import { join } from 'node:path'
import Sqlite from 'libsql'
import { createPool } from 'mysql2'
import { expect, onTestFinished, test, vi } from 'vitest'
import { pause } from '../../src/base/timing.ts'
import { Leases, MessageBus } from '../../src/index.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { CHANNEL, member, recorder, tempDir } from '../support/basics.ts'
import { leasesContract } from '../support/leases.ts'
import { withVirtualClock } from '../support/virtual-clock.ts'
import { VirtualDatabase } from '../support/virtual-database.ts'
import { VirtualRelay, VirtualRoute } from '../support/virtual-link.ts'

leasesContract(() => {
  const path = join(tempDir(), 'network.db')
  return {
    connect() {
      const database = new Sqlite(path)
      database.exec('PRAGMA journal_mode = WAL')
      return database
    },
    run: (database, sql, values = []) => database.prepare(sql)[sql.startsWith('SELECT') ? 'all' : 'run'](values),
  }
})

const options = { name: 'items', load: () => 'loaded', save: () => {} }

/** `hub` holds the lease of alex. */
const withOwner = (name, body) =>
  test(name, () =>
    withVirtualClock(1, async (pass) => {
      const [relay, database] = [new VirtualRelay({ channel: CHANNEL }), new VirtualDatabase()]
      const server = (id, calls = {}) => {
        const [logger, pool] = [recorder(), database.pool({})]
        const bus = new MessageBus(new VirtualRoute(relay), CHANNEL, id, { logger })
        void bus.register()
        return { bus, logger, pool, leases: new Leases(bus, pool, { ...options, ...calls }) }
      }
      const hub = server('hub')
      const acquired = hub.leases.acquire('alex')
      await pass(1000)
      await body({ pass, database, server, hub, lease: await acquired })
    }),
  )

withOwner('idle leases cost the database nothing', async ({ pass, hub, lease }) => {
  const borrowed = vi.spyOn(hub.pool, 'getConnection')
  await pass(600_000)
  expect([lease.held, borrowed.mock.calls]).toEqual([true, []])
})

withOwner('an owner whose pool has no connection does not pass for silent', async ({ pass, server, hub }) => {
  const connection = await hub.pool.getConnection()
  vi.spyOn(hub.pool, 'getConnection').mockReturnValueOnce(pause(20_000).then(() => connection))
  const refused = server('game')
    .leases.acquire('alex')
    .catch(({ code }) => code)
  await pass(25_000)
  expect([await refused, hub.logger.lines]).toEqual([
    'SAVE_FAILED',
    [expect.stringContaining('still waiting for the database')],
  ])
})

withOwner('after a gap, an owner looks for newcomers until it succeeds', async ({ pass, database, hub, lease }) => {
  void (await hub.pool.getConnection()).query({ sql: 'UPDATE craftbus_leases SET ticket = 2', values: [] })
  await pass(1000)
  database.failing = 1
  hub.bus.watchers.doubt()
  await pass(100)
  expect(lease.held).toBe(true)
  database.failing = 0
  await pass(1000)
  expect(lease.held).toBe(false)
})

withOwner('a lease that lands after its player has quit is let go unsaved', async ({ pass, server, hub }) => {
  const [quit, save] = [new AbortController(), vi.fn()]
  const game = server('game', { save, load: (transaction) => transaction.onCommit(() => quit.abort('quit')) })
  const aborted = game.leases.acquire('sam', { signal: quit.signal }).catch((reason) => reason)
  await pass(1000)
  const next = hub.leases.acquire('sam')
  await pass(1000)
  expect([await aborted, (await next).held, save.mock.calls, hub.logger.lines]).toEqual(['quit', true, [], []])
})

withOwner('a slow snapshot does not replace a newer value', async ({ pass, lease }) => {
  lease.source(({ final }) => (final ? 'new' : pause(100).then(() => 'old')))
  void lease.save()
  void lease.release()
  await pass(1000)
  expect(lease.value).toBe('new')
})

test('a source that is given after the final save is told so at once', async () => {
  const { bus } = await member(new MemoryNetwork().service('hub'), 'hub')
  const lease = await new Leases(bus, new Sqlite(':memory:'), options).acquire('alex')
  await lease.release()
  const source = vi.fn()
  lease.source(source)
  expect(source.mock.calls).toEqual([[{ final: true }]])
})

test('bad arguments are named', async () => {
  const { bus } = await member(new MemoryNetwork().service('hub'), 'hub')
  const withCallbacks = createPool({})
  onTestFinished(() => withCallbacks.end())
  expect(() => new Leases(bus, withCallbacks, options)).toThrow(/mysql2\/promise/)
  expect(() => new Leases(bus, new Sqlite(':memory:'), { ...options, name: 'My Items' })).toThrow(/name of leases/)
  const leases = new Leases(bus, new Sqlite(':memory:'), options)
  for (const key of [undefined, '', 'é'.repeat(128)]) await expect(leases.acquire(key)).rejects.toThrow(/key must be/)
})
