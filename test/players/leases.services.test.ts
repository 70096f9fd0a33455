import { createPool } from 'mysql2/promise'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { deferred } from '../../src/base/timing.ts'
import { until } from '../support/basics.ts'
import { leasedNetwork, leasesContract } from '../support/leases.ts'
import { leasesFormat } from '../support/leases-format.ts'
import { startMariaDb, startMySql } from '../support/servers.ts'

describe.each([
  ['MariaDB', startMariaDb],
  ['MySQL', startMySql],
])('%s', (_, start) => {
  let server
  let databases = 0
  beforeAll(async () => {
    server = await start()
  })
  afterAll(() => server.kill())

  function open() {
    const database = `leases${++databases}`
    server.client(`CREATE DATABASE ${database}`)
    return {
      connect() {
        const pool = createPool({ uri: server.url.replace(/test$/, database), connectionLimit: 2 })
        onTestFinished(() => pool.end().catch(() => {}))
        return pool
      },
      run: async (connection, sql, values) => (await connection.query(sql, values))[0],
    }
  }

  leasesContract(open)
  leasesFormat(open, 'mysql')

  test('an owner that is frozen inside a transaction loses its locks, and its save', async () => {
    const { server: gameServer, write, stored } = await leasedNetwork(open)
    const [hub, game] = await Promise.all(['hub', 'game'].map((id) => gameServer(id, { takeOverAfter: 300 })))
    const old = await hub.acquire()
    const frozen = deferred()
    let hasWritten = false
    hub.save.mockImplementationOnce(async (transaction, key) => {
      await write(transaction, key, 'half-saved')
      hasWritten = true
      await frozen.promise
    })
    const late = old.save()
    await until(() => hasWritten)
    const lease = await game.acquire()
    expect(lease.value).toBe('none')
    await Object.assign(lease, { value: 'new' }).save()
    frozen.resolve()
    await expect(late).rejects.toThrow()
    await until(() => hub.ends.length > 0)
    expect([await stored(), hub.ends]).toEqual(['new', ['lost']])
  })

  test("a pool's connections go back as they were", async () => {
    const hub = await (await leasedNetwork(open)).server('hub')
    await (await hub.acquire()).release()
    const [[{ same }]] = await hub.pool.query('SELECT @@wait_timeout = @@global.wait_timeout AS same')
    expect(same).toBe(1)
  })
})
