// The harm that each fault does with leases, in Node and Java, beside the usual recipe: save on quit, and on join sleep and load.
import { dirname } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import Sqlite from 'libsql'
import { createPool } from 'mysql2/promise'
import { deferred } from '../src/base/timing.ts'
import { fetchJar } from '../test/interop/java.ts'
import { OLD_DRIVERS } from '../test/interop/lease-process.ts'
import { isCommit } from '../test/support/sql-route.ts'
import { table, target } from './figures.ts'
import { leaseNetwork, playersOf } from './lease-network.ts'
import { scratchFile } from './measure.ts'

const PLAYERS = 20
const RECIPE_SLEEP_MS = 500
const CRASH = 'the old server crashes before any save'
const count = async (promises, isHarmed) => (await Promise.all(promises)).filter(isHarmed).length
const cut = (...servers) => servers.map(({ link }) => link.block())

/**
 * Each player gets an item and switches. `quitMs` is from the new login until the old server sees the quit, `saveMs` is how
 * long the recipe's save then takes, and `strike` comes just before the switch.
 */
const SWITCHES = {
  none: {},
  'the save takes 1 s': { item: 'slow', saveMs: 1000 },
  'the quit comes 1 s late': { quitMs: 1000 },
  'the relay is down and the quit is 1 s late': { quitMs: 1000, strike: ({ from, to }) => cut(from, to) },
  "only the owner's link is reset, and the quit is 3 s late": { quitMs: 3000, strike: ({ from }) => cut(from) },
  "a second server has the owner's id, and the quit is 3 s late": {
    quitMs: 3000,
    strike: ({ from, start }) => start({ id: from.id }),
  },
  'the game stalls for 15 s': { quitMs: 15_000, strike: ({ from }) => void from.call('stall', 15_000) },
  '500 players are asked for during `close()`, with a pool of 2 that is 30 ms away': {
    players: 500,
    poolSize: 2,
    saveMs: 30,
    strike({ from }) {
      from.sql.distanceMs = 30
      void from.call('close')
    },
  },
  [CRASH]: { quitMs: Infinity, strike: ({ from }) => from.child.kill('SIGKILL') },
}

/** Those who arrive with their old data, or are turned away. */
async function switchWithLeases(
  start,
  { players = PLAYERS, item = 'shield', poolSize, quitMs = 20, strike },
  settings = {},
) {
  const [from, to] = await Promise.all([start({ poolSize, ...settings }), start(settings)])
  const names = playersOf(players)
  const visits = await from.hold(names, item)
  await strike?.({ from, to, start })
  if (quitMs < Infinity) void sleep(quitMs).then(() => from.child.killed || visits.map((visit) => visit.call('quit')))
  const arrive = async (name) => {
    const { acquired, call } = to.enter(name, 'plain')
    return (await acquired) === 'ok' && call('items')
  }
  return count(names.map(arrive), (items) => items !== item)
}

async function switchWithRecipe(url, { players = PLAYERS, poolSize = PLAYERS, quitMs = 20, saveMs = 0 }) {
  const [from, to] = [createPool({ uri: url, connectionLimit: poolSize }), createPool(url)]
  const names = playersOf(players)
  const save = (name) => from.query("REPLACE INTO items VALUES (?, IF(SLEEP(?), '', 'shield'))", [name, saveMs / 1000])
  const quits = quitMs < Infinity && sleep(quitMs).then(() => Promise.all(names.map(save)))
  await sleep(RECIPE_SLEEP_MS)
  const loads = names.map((name) => to.query('SELECT item FROM items WHERE id = ?', [name]))
  const harmed = await count(loads, ([rows]) => rows.length === 0)
  await quits
  await Promise.all([from.end(), to.end()])
  return harmed
}

const callAll = (visits, command) => visits.map(({ call }) => call(command))

const SAVES = {
  async '50 new players are autosaved by a `DELETE` and an `INSERT`: saves that fail'({ start }) {
    const visits = await (await start()).hold(playersOf(50), 'deadlock')
    return count(callAll(visits, 'save'), (answer) => answer !== 'ok')
  },
  async 'autosaves fail, as their data is too long: players missing from the log'({ start }) {
    const [server, names] = [await start(), playersOf(PLAYERS)]
    await Promise.all(callAll(await server.hold(names, 'x'.repeat(70_000)), 'save'))
    await sleep(500)
    return names.filter((name) => !server.output.includes(`of ${name} `)).length
  },
  async "the final commit's answer is lost, and another server joins: saves reported as lost"({ start }) {
    const [[from, to], names] = [await Promise.all([start({ poolSize: 2 * PLAYERS }), start()]), playersOf(8)]
    const visits = await from.hold(names, 'shield')
    const arrived = deferred()
    from.sql.loseAnswer = (command) => isCommit(command) && arrived.promise
    await to.hold(names, 'bow')
    from.sql.loseAnswer = () => false
    arrived.resolve()
    return count(callAll(visits, 'ended'), (reason) => reason === 'LOST')
  },
}

const DRIVERS = {
  async "a `sequential://` connection dies in each of 20 saves: other code's writes that vanish"({ network }) {
    const server = await network.start('mariadb:sequential', { poolSize: 3 })
    let written = 0
    for (const { call } of await server.hold(playersOf(PLAYERS), 'shield')) {
      let deaths = 1
      server.sql.loseAnswer = (command) => command.startsWith('REPLACE') && deaths-- > 0
      await call('save')
      await server.call('write')
      written += 3
    }
    return written - Number(network.database.client("SELECT COUNT(*) FROM items WHERE item = 'other'").split('\n')[1])
  },
  async "`transactionReplay=true`, and a frozen owner's save: data overwritten"({ network, start }) {
    const settings = '&transactionReplay=true'
    const [owner, next] = await Promise.all([network.start('mariadb:sequential', { settings }), start()])
    const names = playersOf(1)
    const late = callAll(await owner.hold(names, 'halfway', 'hasty'), 'save')
    await owner.call('inside')
    owner.child.kill('SIGSTOP')
    await Promise.all(callAll(await next.hold(names, 'new', 'hasty'), 'quit'))
    owner.child.kill('SIGCONT')
    await Promise.all([owner.call('resume'), ...late])
    return Number(network.database.client('SELECT data FROM history ORDER BY id DESC LIMIT 1').includes('halfway'))
  },
  async 'Connector/J 5.1.14, sqlite-jdbc 3.7.2 and 3.21: switches that fail'({ network }) {
    let harmed = 0
    for (const { group, name, version, driver } of OLD_DRIVERS) {
      const file = scratchFile(`${name}-${version}.db`, '')
      new Sqlite(file).exec('CREATE TABLE items (id TEXT PRIMARY KEY, item TEXT)')
      const jar = await fetchJar(dirname(file), group, name, version)
      const jdbc = group === 'mysql' ? undefined : `jdbc:sqlite:${file}`
      harmed += await switchWithLeases((options) => network.start('mysql', options), {}, { jar, driver, jdbc })
    }
    return harmed
  },
}

export async function leaseFaults() {
  const network = await leaseNetwork()
  const harm = { 'Node leases': {}, 'Java leases': {}, recipe: {} }
  for (const [column, client] of [
    ['Node leases', 'node'],
    ['Java leases', 'mariadb'],
  ]) {
    const start = (options) => network.start(client, options)
    for (const [name, fault] of Object.entries(SWITCHES)) {
      harm[column][name] = await switchWithLeases(start, fault)
      network.stopServers()
    }
    for (const [name, run] of Object.entries({ ...SAVES, ...(client !== 'node' && DRIVERS) })) {
      harm[column][name] = await run({ network, start })
      network.stopServers()
    }
  }
  for (const [name, fault] of Object.entries(SWITCHES))
    harm.recipe[name] = await switchWithRecipe(network.database.url, fault)
  table(`Harm. Unless a row says otherwise, of ${PLAYERS} players who switch, those who do not get their data`, harm)
  for (const column of ['Node leases', 'Java leases']) {
    const survived = Object.entries(harm[column]).filter(([name]) => name !== CRASH)
    target(`${column}, while the old server lives`, Math.max(...survived.map(([, harmed]) => harmed)), { atMost: 0 })
  }
  await network.close()
}
