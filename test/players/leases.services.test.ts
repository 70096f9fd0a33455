import { createPool } from 'mysql2/promise'
import { describe, expect, onTestFinished, test } from 'vitest'
import { deferred } from '../../src/base/timing.ts'
import { numbers, until } from '../support/basics.ts'
import { withMySql } from '../support/lease-databases.ts'
import { leasedNetwork, leasesContract } from '../support/leases.ts'
import { leasesFormat } from '../support/leases-format.ts'
import { startMariaDb, startMySql } from '../support/servers.ts'
import { sqlRoute } from '../support/sql-route.ts'

describe.each([
  ['MariaDB', startMariaDb],
  ['MySQL', startMySql],
])('%s', (_, start) => {
  const { server, open } = withMySql(start)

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
    hub.path.block()
    hub.loseDatabase()
    const lease = await game.acquire()
    expect(lease.value).toBe('none')
    await Object.assign(lease, { value: 'new' }).save()
    frozen.resolve()
    hub.regainDatabase()
    hub.path.resume()
    await expect(late).rejects.toThrow()
    await until(() => hub.ends.length > 0)
    expect([await stored(), hub.ends]).toEqual(['new', ['lost']])
  })

  test.for([1, 0])("a pool's connections go back as they were, with autocommit %i", async (autocommit) => {
    const network = await leasedNetwork(() => open({ onConnect: `SET autocommit = ${autocommit}` }))
    const [hub, game] = [await network.server('hub'), await network.server('game')]
    ;(await hub.acquire()).value = 'sword'
    hub.path.block()
    expect((await game.acquire()).value).toBe('sword')
    hub.path.resume()
    await hub.leases.close()
    for (const connection of [await hub.pool.getConnection(), await hub.pool.getConnection()]) {
      const [[session]] = await connection.query(
        'SELECT @@wait_timeout = @@global.wait_timeout AS same, @@autocommit AS autocommit, @craftbus_wait AS variable',
      )
      expect(session).toEqual({ same: 1, autocommit, variable: null })
      connection.release()
    }
  })

  test('a pool that counts only changed rows can autosave', async () => {
    const { server: gameServer, stored } = await leasedNetwork(() => open({ flags: ['-FOUND_ROWS'] }))
    await Object.assign(await (await gameServer('hub')).acquire(), { value: 'sword' }).save()
    expect(await stored()).toBe('sword')
  })

  test('new players who are autosaved at once, by a DELETE and an INSERT, are all saved through the deadlocks', async () => {
    const { server: gameServer, stored } = await leasedNetwork(() => open({ connectionLimit: 10 }))
    const [hub, keys, both] = [await gameServer('hub'), numbers(50, 'p'), deferred()]
    let deleted = 0
    hub.save.mockImplementation(async (transaction, key, item) => {
      await transaction.query('DELETE FROM items WHERE id = ?', [key])
      if (++deleted === 2) both.resolve()
      await both.promise
      await transaction.query('INSERT INTO items VALUES (?, ?)', [key, item]).catch((cause) => {
        throw new Error('As a query builder wraps it', { cause })
      })
    })
    const leases = await Promise.all(keys.map((key) => hub.acquire(key)))
    await Promise.all(leases.map((lease) => Object.assign(lease, { value: lease.key }).save()))
    expect([await Promise.all(keys.map((key) => stored(key))), hub.logger.lines]).toEqual([keys, []])
    expect(deleted).toBeGreaterThan(keys.length)
  })

  test('statements that a save has queued behind a deadlock do not commit by themselves', async () => {
    const { server: gameServer, write, stored } = await leasedNetwork(open)
    const hub = await gameServer('hub')
    // A deadlock ends the transaction as this does.
    hub.save.mockImplementationOnce(async (transaction, key) => {
      await Promise.all([transaction.query('ROLLBACK'), write(transaction, key, 'half-saved')])
      throw new Error('rolled back')
    })
    await expect((await hub.acquire()).save()).rejects.toThrow('rolled back')
    expect(await stored()).toBeUndefined()
  })

  async function overRoute() {
    const route = await sqlRoute(server().port)
    onTestFinished(route.close)
    return { route, ...(await leasedNetwork(() => open({ port: route.port }))) }
  }

  test('a hand-over takes 14 round trips, with a mail handler', async () => {
    const { route, server: gameServer } = await overRoute()
    const [hub, game] = [await gameServer('hub'), await gameServer('game')]
    const counts = []
    for (const turn of numbers(20).keys()) {
      const [from, to] = turn % 2 ? [game, hub] : [hub, game]
      route.commands.length = 0
      const lease = await to.acquire()
      lease.receive(() => {})
      // The statement of any look for mail is sent before this one.
      await to.pool.query('DO 1')
      await until(() => from.ends.length >= turn >> 1)
      counts.push(route.commands.filter((command) => command !== 'DO 1').length)
    }
    // The others have made a table or a connection, or have met an owner's check.
    expect(counts.sort((a, b) => a - b)[10]).toBe(14)
  })

  test('a final commit whose answer is lost is reported as saved', async () => {
    const { route, server: gameServer, stored } = await overRoute()
    const hub = await gameServer('hub')
    const lease = Object.assign(await hub.acquire(), { value: 'sword' })
    let commits = 0
    route.loseAnswer = (command) => command === 'COMMIT' && commits++ === 0
    await lease.release()
    expect([await stored(), hub.ends, hub.save.mock.calls.length, commits]).toEqual(['sword', ['released'], 1, 2])
  })

  test('an account that may not make tables is told which to have made, and then needs no more', async () => {
    const { db, server: gameServer } = await leasedNetwork(open)
    const { database } = db
    server().client(`CREATE USER ${database}; GRANT SELECT, INSERT, UPDATE ON ${database}.* TO ${database}`)
    db.connect = () =>
      createPool({ host: '127.0.0.1', port: server().port, user: database, database, connectionLimit: 2 })
    const hub = await gameServer('hub', { save() {}, checkEvery: 5000 })
    onTestFinished(() => hub.pool.end())
    for (const table of ['craftbus_leases', 'craftbus_lease_answers', 'craftbus_mail']) {
      const { code, message } = await hub.acquire().catch((error) => error)
      expect([code, message]).toEqual(['REFUSED', expect.stringContaining(`Leases cannot use ${table}`)])
      server().client(message.slice(message.indexOf('CREATE TABLE')), database)
    }
    await hub.acquire()
    await (await hub.acquire()).release()
    expect(hub.ends).toEqual(['handed-over', 'released'])
  })
})
