import { readFileSync } from 'node:fs'
import { createConnection } from 'mysql2/promise'
import { describe, expect, onTestFinished, test } from 'vitest'
import { deferred } from '../../src/base/timing.ts'
import { until } from '../support/basics.ts'
import { withMySql } from '../support/lease-databases.ts'
import { mailContract, mailNetwork } from '../support/mail.ts'
import { startMariaDb, startMySql } from '../support/servers.ts'

describe.each([
  ['MariaDB', startMariaDb],
  ['MySQL', startMySql],
])('%s', (_, start) => {
  const { server, open } = withMySql(start)
  mailContract(open, 'mysql')

  test('a letter that commits after one with a higher number arrives, beside one that is left', async () => {
    const { server: gameServer, admin, insert } = await mailNetwork(open, 'mysql')
    const lease = await (await gameServer('hub', { checkEvery: 100 })).acquire()
    const got = new Set()
    lease.receive(({ id }) => got.add(id) && id !== 'left')
    const slow = await admin.getConnection()
    await slow.query('BEGIN')
    await insert('alex', 'slow', '', slow)
    await insert('alex', 'left', '')
    await until(() => got.has('left'))
    await slow.query('COMMIT')
    slow.release()
    await until(() => got.has('slow'))
    expect([...got]).toEqual(['left', 'slow'])
  })

  test("a save that has marked and posted letters, and has not committed, holds up no store's INSERT", async () => {
    const network = await mailNetwork(() => open({ onConnect: 'SET innodb_lock_wait_timeout = 1' }), 'mysql')
    const { server: gameServer, insert, count } = network
    const hub = await gameServer('hub')
    const lease = await hub.acquire()
    for (const id of ['b', 'c', 'd']) await insert('alex', id, '')
    const [inside, resumed] = [deferred(), deferred()]
    hub.save.mockImplementationOnce((transaction) => {
      const { query } = transaction
      transaction.query = async (statement) => {
        if (statement.sql === 'COMMIT') await Promise.all([inside.resolve(), resumed.promise])
        return query.call(transaction, statement)
      }
    })
    lease.receive(() => lease.post('sam', '1'))
    await inside.promise
    for (const key of ['aaron', 'alex', 'sam', 'zoe']) for (const id of ['a', 'z']) await insert(key, id, '')
    expect(await count()).toBe(11)
    resumed.resolve()
  })

  test("a store's account needs only the grants that the guide names", async () => {
    const { db, server: gameServer, insert, count } = await mailNetwork(open, 'mysql')
    await (await gameServer('hub')).leases.post('makes the tables', '')
    const user = `store_${db.database}`
    const grant = `GRANT SELECT, INSERT, UPDATE ON ${db.database}.craftbus_mail TO ${user}`
    server().client(`CREATE USER ${user}; ${grant}`)
    const store = await createConnection({ host: '127.0.0.1', port: server().port, user, database: db.database })
    onTestFinished(() => store.end())
    for (const _ of ['once', 'again']) await insert('alex', 'order-1', '500', store)
    expect(await count("`key` = 'alex'")).toBe(1)
  })

  test('a pool in latin1, without backslash escapes, posts and receives the same text', async () => {
    const settings = { charset: 'latin1', onConnect: "SET sql_mode = 'NO_BACKSLASH_ESCAPES'" }
    const { server: gameServer, listen } = await mailNetwork(() => open(settings), 'mysql')
    const hub = await gameServer('hub', { load() {}, save() {} })
    const text = "Zoë's \\ 😀"
    const { got } = await listen(hub, text)
    await hub.leases.post(text, text, { id: text })
    await until(() => got.length > 0)
    expect(got).toEqual([{ id: text, payload: text }])
  })

  test("the changelog's SQL moves the purchases of 0.3 over, and a repeat of a delivered one adds nothing", async () => {
    const { db, admin, server: gameServer, listen } = await mailNetwork(open, 'mysql')
    const hub = await gameServer('hub', { name: 'wallet' })
    await hub.leases.post('makes the tables', '')
    await db.run(
      admin,
      `CREATE TABLE purchases (id VARCHAR(64) PRIMARY KEY, player CHAR(36) NOT NULL, item VARCHAR(64) NOT NULL,
        state ENUM('pending', 'claimed', 'done') NOT NULL, claimed_by VARCHAR(255), claimed_at DATETIME)`,
    )
    const rows = ['pending', 'claimed', 'done'].map((state) => [state, 'alex', 'coins', state, null, null])
    await db.run(admin, 'INSERT INTO purchases VALUES ?', [rows])
    const changelog = readFileSync(new URL('../../CHANGELOG.md', import.meta.url), 'utf8')
    const [, move] = /```sql\n(.*?)```/s.exec(changelog)
    for (const _ of ['once', 'again']) await db.run(admin, move)
    for (const id of ['claimed', 'done', 'new']) await hub.leases.post('alex', 'sword', { id })
    const { got } = await listen(hub)
    await until(() => got.length > 1)
    expect(got).toEqual([
      { id: 'pending', payload: 'coins' },
      { id: 'new', payload: 'sword' },
    ])
  })
})
