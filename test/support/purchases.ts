// What a purchase recipe must do in any language.
import { beforeAll, expect, test } from 'vitest'
import { CHANNEL, numbers, until } from './basics.ts'
import { drained, INSERT } from './outbox.ts'
import { startMariaDb } from './servers.ts'
import { ALICE, openShop } from './shop.ts'

const LOCK_SWORD = "SELECT id FROM purchases WHERE id = 'sword' FOR UPDATE"

export async function race(shop) {
  const games = [await shop.game('hub'), await shop.game('survival')]
  for (const game of games) await game.join()
  const ids = numbers(40)
  await Promise.all(ids.map((id) => shop.buy(id, id % 2 ? 'coins' : 'sword')))
  for (const id of ids) await shop.done(id)
  const seen = await Promise.all(games.map((game) => game.seen()))
  expect([await shop.rewarded(), seen.flatMap(({ problems }) => problems)]).toEqual([ids.sort(), []])
}

/**
 * `openGame(shop, serverId)` gives a game server with the rewards of node-shop.ts. It has `register`, Alice's `join`
 * and `quit`, a `stop` that closes its pool once the recipe allows, and `seen` for what it has tried and reported.
 * `killMidway(shop)` lets Alice join the server "doomed", and kills its process inside her first reward.
 * Returns the function that opens a shop on this file's MariaDB.
 */
export function purchaseContract({ openGame, killMidway }) {
  let mariadb
  beforeAll(async () => {
    mariadb = await startMariaDb()
    return mariadb.kill
  }, 180_000)
  const open = (options) => openShop(mariadb, openGame, options)

  test.each(['empty', 'down'])('what is bought while the server is %s arrives on join, once', async (condition) => {
    const shop = await open()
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

  test('with no message at all, joining, becoming ready and a gap each find a purchase', async () => {
    const shop = await open({ triggers: false })
    const hub = await shop.game('hub', { register: false })
    const gap = () => shop.run(INSERT, [CHANNEL, 'craftbus:gap', ''])
    for (const [id, cause] of Object.entries({ join: hub.join, ready: hub.register, gap })) {
      await shop.buy(id, 'sword')
      await cause()
      await shop.done(id)
    }
    expect(await shop.rewarded()).toEqual(['gap', 'join', 'ready'])
  })

  test('two servers that both hold the player reward each purchase once', async () => race(await open()))

  test('killed in a saved reward, the next server rewards exactly once', async () => {
    const shop = await open()
    await shop.buy('coins')
    await killMidway(shop)
    expect([await shop.state('coins'), await shop.rewarded()]).toEqual(['pending', []])
    await (await shop.game('hub')).join()
    await shop.done('coins')
    expect(await shop.rewarded()).toEqual(['coins'])
  })

  test('killed before a given reward, the row stays claimed until an operator puts it back', async () => {
    const shop = await open()
    await shop.buy('sword')
    await killMidway(shop)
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

  test.each(['quit', 'stop'])('after a %s during the claim, the next server rewards the player', async (event) => {
    const shop = await open()
    const hub = await shop.game('hub')
    await shop.buy('sword')
    await drained(shop)
    const unlock = await shop.lock(LOCK_SWORD)
    await hub.join()
    await until(shop.updating)
    await hub[event]()
    unlock()
    await shop.putBackBy('hub')
    expect(await shop.rewarded()).toEqual([])
    await (await shop.game('survival')).join()
    await shop.done('sword')
    expect(await shop.rewarded()).toEqual(['sword'])
  })

  test('a reward that throws blocks no other: a saved one is tried again, and a given one is not', async () => {
    const shop = await open({ triggers: false })
    const hub = await shop.game('hub', { register: false })
    for (const item of ['broken', 'flaky', 'sword']) await shop.buy(item)
    await hub.join()
    await shop.done('flaky')
    await shop.done('sword')
    expect([await shop.rewarded(), await shop.state('broken')]).toEqual([['flaky', 'sword'], 'claimed'])
    expect(await hub.seen()).toEqual({
      tried: ['broken', 'flaky', 'sword', 'flaky'],
      problems: ['Purchase broken failed', 'Purchase flaky failed'],
    })
  })

  test('a player who joins while the database is down is rewarded when it is back', async () => {
    const shop = await open({ triggers: false })
    const hub = await shop.game('hub', { register: false })
    await shop.buy('sword')
    await mariadb.crash()
    await hub.join()
    await hub.reports('Reading purchases failed')
    await mariadb.start()
    await shop.done('sword')
    expect(await shop.rewarded()).toEqual(['sword'])
  })

  test('a reward that was given but cannot be marked is reported as that, and is not given again', async () => {
    const shop = await open()
    await shop.run("ALTER TABLE purchases ADD CHECK (item <> 'sword' OR state <> 'done')")
    const hub = await shop.game('hub')
    await hub.join()
    await shop.buy('sword')
    await hub.reports('Purchase sword should be marked done')
    await shop.buy('coins')
    await shop.done('coins')
    expect([await shop.rewarded(), await shop.state('sword')]).toEqual([['coins', 'sword'], 'claimed'])
  })

  async function locked(sql, problem) {
    const shop = await open({ triggers: false })
    const hub = await shop.game('hub', { register: false })
    await shop.buy('sword')
    const unlock = await shop.lock(sql)
    await hub.join()
    await hub.reports(problem)
    unlock()
    await shop.done('sword')
    expect(await shop.rewarded()).toEqual(['sword'])
  }

  async function endlessReward() {
    const shop = await open({ triggers: false })
    const hub = await shop.game('hub', { register: false })
    for (const item of ['endless', 'sword']) await shop.buy(item)
    await hub.join()
    await shop.done('sword')
    expect(await shop.state('endless')).toBe('claimed')
    expect(await hub.seen()).toEqual({ tried: ['endless', 'sword'], problems: ['Purchase endless failed'] })
  }

  // These run together, since each waits out the recipe's 10 s.
  test('a read, a claim or a reward that hangs is reported, and the player is served afterwards', async () => {
    await Promise.all([
      locked('LOCK TABLES purchases WRITE', 'Reading purchases failed'),
      locked(LOCK_SWORD, 'Purchase sword failed'),
      endlessReward(),
    ])
  })

  test('an order of 200 lines is claimed and finished with two updates for each', async () => {
    const shop = await open()
    await (await shop.game('hub')).join()
    const updates = async () => Number((await shop.run("SHOW GLOBAL STATUS LIKE 'Com_update'"))[0].Value)
    const before = await updates()
    await shop.run('INSERT INTO purchases (id, player, item) VALUES ?', [
      numbers(200).map((id) => [id, ALICE, 'sword']),
    ])
    await until(async () => (await shop.run("SELECT 1 FROM purchases WHERE state = 'done'")).length === 200)
    expect([await shop.rewarded(), (await updates()) - before]).toEqual([numbers(200).sort(), 400])
  })

  return open
}
