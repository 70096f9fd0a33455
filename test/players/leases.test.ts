import Sqlite from 'libsql'
import { createPool } from 'mysql2'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Leases } from '../../src/index.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { member } from '../support/basics.ts'
import { openSqlite } from '../support/lease-databases.ts'
import { leasesContract } from '../support/leases.ts'
import { leasesFormat } from '../support/leases-format.ts'
import { mailContract } from '../support/mail.ts'

leasesContract(openSqlite)
leasesFormat(openSqlite, 'sqlite')
mailContract(openSqlite, 'sqlite')

const options = { name: 'items', load: () => 'loaded', save: () => {} }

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
  expect(() => new Leases(bus, new Sqlite(':memory:'), { ...options, checkEvery: 0 })).toThrow(/checkEvery must be/)
  const leases = new Leases(bus, new Sqlite(':memory:'), options)
  for (const key of [undefined, '', 'é'.repeat(128)]) await expect(leases.acquire(key)).rejects.toThrow(/key must be/)
})
