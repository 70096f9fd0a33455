import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { createPool } from 'mysql2/promise'
import { beforeAll, expect, onTestFinished, test } from 'vitest'
import { deliverPurchases, recordPurchase } from '../../examples/purchases.ts'
import { relayLink } from '../../src/index.ts'
import { CHANNEL, freePort, numbers, until, watchedBus } from '../support/basics.ts'
import { connectPlayer, joinPlayer, startServer } from '../support/minecraft.ts'
import { createOutbox, drained, INSERT, readOutbox, triggerFor } from '../support/outbox.ts'
import { launch, tokenOf } from '../support/relay.ts'
import { startMariaDb, startMySql } from '../support/servers.ts'

const ALICE = '10920508-d5d8-3eed-93d2-92f193afe7d7'
const AS_ALICE = ['1.21.4', { username: 'Alice' }]
const SCHEMA = readFileSync(new URL('../../examples/purchases.sql', import.meta.url), 'utf8')
const STUCK_SHOP = fileURLToPath(new URL('../support/stuck-shop.ts', import.meta.url))

let mariadb
let databases = 0
beforeAll(async () => {
  mariadb = await startMariaDb()
  return mariadb.kill
}, 180_000)

/** Coins are saved and swords are given. Neither has a unique key, so a repeat would show. */
async function openShop({ triggers = true, server = mariadb } = {}) {
  const name = `shop${databases++}`
  server.client(`CREATE DATABASE ${name}`)
  const url = server.url.replace(/test$/, name)
  const connect = () => {
    const pool = createPool(url)
    onTestFinished(() => pool.end().catch(() => {}))
    return pool
  }
  const pool = connect()
  const run = async (sql, values) => (await pool.query(sql, values))[0]
  const db = { url, run, script: (sql) => server.client(sql, name) }
  db.script(`${SCHEMA} CREATE TABLE coins (id VARCHAR(64))`)
  await createOutbox(db, ...(triggers ? triggerFor('purchases', 'player', 'purchase') : []))
  const { relay } = await readOutbox(db)
  const swords = []
  const rewards = {
    coins: { save: (transaction, { id }) => transaction.execute('INSERT INTO coins VALUES (?)', [id]) },
    sword: { give: (_, { id }) => swords.push(id) },
  }
  const state = async (id) => (await run('SELECT state FROM purchases WHERE id = ?', [id]))[0].state

  async function game(serverId, { register = true, ...more } = {}) {
    const { server, port } = await startServer()
    const { bus } = watchedBus(relayLink(relay.url, { token: tokenOf('fleet') }), serverId, { track: true })
    const problems = []
    const known = new Map(Object.entries({ ...rewards, ...more }))
    onTestFinished(deliverPurchases(server, bus, connect(), known, (problem) => problems.push(problem)))
    if (register) await bus.register()
    return { server, bus, problems, join: () => joinPlayer(port, ...AS_ALICE) }
  }

  return {
    ...db,
    pool,
    relay,
    game,
    state,
    buy: (id, item = id) => recordPurchase(pool, { id, player: ALICE, item }),
    done: (id) => until(async () => (await state(id)) === 'done'),
    rewarded: async () => [...swords, ...(await run('SELECT id FROM coins')).map(({ id }) => id)].sort(),
  }
}

test.each(['empty', 'down'])('what is bought while the server is %s arrives on join, once', async (condition) => {
  const shop = await openShop()
  const running = condition === 'empty' && (await shop.game('hub'))
  for (const item of ['coins', 'sword', 'coins', 'unknown']) await shop.buy(item)
  await drained(shop)
  expect(await shop.rewarded()).toEqual([])
  await (running || (await shop.game('hub'))).join()
  await shop.done('coins')
  await shop.done('sword')
  await shop.buy('sword')
  await shop.buy('online', 'sword')
  await shop.done('online')
  expect([await shop.rewarded(), await shop.state('unknown')]).toEqual([['coins', 'online', 'sword'], 'pending'])
})

test('a UUID in another spelling is refused', async () => {
  const { pool } = await openShop()
  for (const player of [ALICE.toUpperCase(), ALICE.replaceAll('-', '')])
    await expect(recordPurchase(pool, { id: 'a', player, item: 'sword' })).rejects.toThrow(/CONSTRAINT/)
})

test('with no message at all, joining, becoming ready and a gap each find a purchase', async () => {
  const shop = await openShop({ triggers: false })
  const hub = await shop.game('hub', { register: false })
  const gap = () => shop.run(INSERT, [CHANNEL, 'craftbus:gap', ''])
  for (const [id, cause] of Object.entries({ join: hub.join, ready: () => hub.bus.register(), gap })) {
    await shop.buy(id, 'sword')
    await cause()
    await shop.done(id)
  }
  expect(await shop.rewarded()).toEqual(['gap', 'join', 'ready'])
})

async function race(shop) {
  const games = [await shop.game('hub'), await shop.game('survival')]
  for (const game of games) await game.join()
  const ids = numbers(40)
  await Promise.all(ids.map((id) => shop.buy(id, id % 2 ? 'coins' : 'sword')))
  for (const id of ids) await shop.done(id)
  expect([await shop.rewarded(), games.flatMap(({ problems }) => problems)]).toEqual([ids.sort(), []])
}

test('two servers that both hold the player reward each purchase once', async () => race(await openShop()))

test('they do on MySQL too', { timeout: 180_000 }, async () => {
  const server = await startMySql()
  onTestFinished(() => server.kill())
  await race(await openShop({ server }))
})

async function killMidway(shop, item) {
  const port = await freePort()
  const args = [shop.url, shop.relay.url, tokenOf('fleet'), CHANNEL, port]
  const doomed = launch(process.execPath, ['--import', 'tsx', STUCK_SHOP, ...args])
  await doomed.says('registered')
  await shop.buy(item)
  connectPlayer(port, ...AS_ALICE)
  await doomed.says('stuck')
  await doomed.kill()
}

test('killed in a saved reward, the next server rewards exactly once', async () => {
  const shop = await openShop()
  await killMidway(shop, 'coins')
  expect([await shop.state('coins'), await shop.rewarded()]).toEqual(['pending', []])
  await (await shop.game('hub')).join()
  await shop.done('coins')
  expect(await shop.rewarded()).toEqual(['coins'])
})

test('killed before a given reward, the row stays claimed until an operator puts it back', async () => {
  const shop = await openShop()
  await killMidway(shop, 'sword')
  await (await shop.game('doomed')).join()
  await shop.buy('coins')
  await shop.done('coins')
  expect(await shop.run("SELECT id, claimed_by FROM purchases WHERE state = 'claimed'")).toEqual([
    { id: 'sword', claimed_by: 'doomed' },
  ])
  expect(await shop.rewarded()).toEqual(['coins'])
  await shop.run("UPDATE purchases SET state = 'pending' WHERE id = 'sword' AND state = 'claimed'")
  await shop.done('sword')
  expect(await shop.rewarded()).toEqual(['coins', 'sword'])
})

test('a player who leaves during the claim is rewarded by the next server', async () => {
  const shop = await openShop()
  const hub = await shop.game('hub')
  await shop.buy('sword')
  await drained(shop)
  const lock = await shop.pool.getConnection()
  await lock.beginTransaction()
  await lock.query("SELECT id FROM purchases WHERE id = 'sword' FOR UPDATE")
  const alice = await hub.join()
  await until(async () => (await shop.run('SHOW PROCESSLIST')).some(({ Info }) => Info?.startsWith('UPDATE purchases')))
  alice.quit()
  await until(() => Object.keys(hub.server.clients).length === 0)
  await lock.commit()
  lock.release()
  await until(async () => (await shop.run("SELECT 1 FROM purchases WHERE state = 'pending' AND claimed_by = 'hub'"))[0])
  expect(await shop.rewarded()).toEqual([])
  await (await shop.game('survival')).join()
  await shop.done('sword')
  expect(await shop.rewarded()).toEqual(['sword'])
})

test('a reward that throws blocks no other: a saved one is tried again, and a given one is not', async () => {
  const shop = await openShop({ triggers: false })
  const tries = { save: 0, give: 0 }
  const save = async (transaction, { id }) => {
    await transaction.execute('INSERT INTO coins VALUES (?)', [id])
    if (++tries.save === 1) throw new Error('once')
  }
  const give = () => Promise.reject(new Error(`try ${++tries.give}`))
  const hub = await shop.game('hub', { broken: { give }, flaky: { save } })
  for (const item of ['broken', 'flaky', 'sword']) await shop.buy(item)
  await hub.join()
  await shop.done('flaky')
  await shop.done('sword')
  expect([await shop.rewarded(), await shop.state('broken')]).toEqual([['flaky', 'sword'], 'claimed'])
  expect([tries, hub.problems]).toEqual([{ save: 2, give: 1 }, ['Purchase broken failed', 'Purchase flaky failed']])
})

test('a player who joins while the database is down is rewarded when it is back', async () => {
  const shop = await openShop({ triggers: false })
  const hub = await shop.game('hub', { register: false })
  await shop.buy('sword')
  await mariadb.crash()
  await hub.join()
  await until(() => hub.problems.includes('Reading purchases failed'))
  await mariadb.start()
  await shop.done('sword')
  expect(await shop.rewarded()).toEqual(['sword'])
})

test('a database that hangs is reported, and the player is rewarded when it answers', async () => {
  const shop = await openShop({ triggers: false })
  const hub = await shop.game('hub', { register: false })
  await shop.buy('sword')
  const lock = await shop.pool.getConnection()
  await lock.query('LOCK TABLES purchases WRITE')
  await hub.join()
  await until(() => hub.problems.includes('Reading purchases failed'))
  lock.destroy()
  await shop.done('sword')
  expect(await shop.rewarded()).toEqual(['sword'])
})

test('an order of 200 lines is claimed and finished with two updates for each', async () => {
  const shop = await openShop()
  await (await shop.game('hub')).join()
  const updates = async () => Number((await shop.run("SHOW GLOBAL STATUS LIKE 'Com_update'"))[0].Value)
  const before = await updates()
  await shop.run('INSERT INTO purchases (id, player, item) VALUES ?', [numbers(200).map((id) => [id, ALICE, 'sword'])])
  await until(async () => (await shop.run("SELECT 1 FROM purchases WHERE state = 'done'")).length === 200)
  expect([await shop.rewarded(), (await updates()) - before]).toEqual([numbers(200).sort(), 400])
})
