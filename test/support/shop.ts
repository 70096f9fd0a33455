// A store's database, with a relay that reads its outbox.
import { readFileSync } from 'node:fs'
import { createPool } from 'mysql2/promise'
import { onTestFinished } from 'vitest'
import { recordPurchase } from '../../examples/purchases.ts'
import { until } from './basics.ts'
import { createOutbox, readOutbox, triggerFor } from './outbox.ts'

export const ALICE = '10920508-d5d8-3eed-93d2-92f193afe7d7'
const SCHEMA = readFileSync(new URL('../../examples/purchases.sql', import.meta.url), 'utf8')

let databases = 0
/** What `craftbus outbox sql` printed, with triggers and without. Each run of it is a process. */
const printed = new Map()

export function poolFor(url) {
  const pool = createPool(url)
  onTestFinished(() => pool.end().catch(() => {}))
  return pool
}

/** Coins are saved and swords are given. Neither has a unique key, so a repeat would show. */
export async function openShop(server, openGame, { triggers = true } = {}) {
  const name = `shop${databases++}`
  server.client(`CREATE DATABASE ${name}`)
  const url = server.url.replace(/test$/, name)
  const pool = poolFor(url)
  const run = async (sql, values) => (await pool.query(sql, values))[0]
  server.client(`${SCHEMA} CREATE TABLE coins (id VARCHAR(64))`, name)
  if (!printed.has(triggers)) {
    const args = triggers ? triggerFor('purchases', 'player', 'purchase') : []
    await createOutbox({ url, script: (sql) => printed.set(triggers, sql) }, ...args)
  }
  server.client(printed.get(triggers), name)
  const { relay, hub } = await readOutbox({ url, run })
  // A game server takes this name.
  await hub.bus.unregister()
  const games = []
  const ids = async (sql) => (await run(sql)).map(({ id }) => id)
  const state = async (id) => (await run('SELECT state FROM purchases WHERE id = ?', [id]))[0].state

  const shop = {
    url,
    run,
    pool,
    relay,
    state,
    buy: (id, item = id) => recordPurchase(pool, { id, player: ALICE, item }),
    done: (id) => until(async () => (await state(id)) === 'done'),
    putBackBy: (serverId) =>
      until(
        async () => (await run("SELECT 1 FROM purchases WHERE state = 'pending' AND claimed_by = ?", [serverId]))[0],
      ),
    async game(serverId, { register = true } = {}) {
      const game = await openGame(shop, serverId)
      games.push(game)
      if (register) await game.register()
      return { ...game, reports: (problem) => until(async () => (await game.seen()).problems.includes(problem)) }
    },
    async rewarded() {
      const swords = await ids("SELECT id FROM purchases WHERE item = 'sword'")
      const tried = (await Promise.all(games.map((game) => game.seen()))).flatMap(({ tried }) => tried)
      return [...tried.filter((id) => swords.includes(id)), ...(await ids('SELECT id FROM coins'))].sort()
    },
    /** Holds the locks that `sql` takes, until the result is called. */
    async lock(sql) {
      const connection = await pool.getConnection()
      await connection.beginTransaction()
      await connection.query(sql)
      return () => connection.destroy()
    },
    updating: async () =>
      (await run('SHOW PROCESSLIST')).some(({ db, Info }) => db === name && Info?.startsWith('UPDATE purchases')),
  }
  return shop
}
