// Java's leases on real drivers and a real pool.
import { join } from 'node:path'
import Sqlite from 'libsql'
import { expect, onTestFinished, test } from 'vitest'
import { numbers, tempDir, until } from '../support/basics.ts'
import { startMariaDb } from '../support/servers.ts'
import { isCommit, sqlRoute } from '../support/sql-route.ts'
import { fetchJar } from './java.ts'
import { startLeaseDatabase, startLeaseServers } from './lease-network.ts'
import { OLD_DRIVERS } from './lease-process.ts'

async function start() {
  const [database, servers] = await Promise.all([startLeaseDatabase(startMariaDb), startLeaseServers()])
  const route = await sqlRoute(database.port)
  onTestFinished(route.close)
  const jdbc = (scheme, settings = '') => `jdbc:${scheme}://127.0.0.1:${route.port}/test?user=root${settings}`
  return { ...servers, database, route, jdbc }
}

async function holding(server, player, name, item) {
  const visit = server.enter(player, name)
  expect([await visit.acquired, await visit.call('give', item)], server.output).toEqual(['ok', 'ok'])
  return visit
}

test.for(['mariadb', 'mysql'])(
  'on jdbc:%s, a hand-over takes 14 round trips, deadlocks are retried, and a lost commit is found saved',
  { timeout: 120_000 },
  async (scheme) => {
    const { java, database, route, jdbc } = await start()
    const servers = await Promise.all(['a', 'b'].map((id) => java([id, jdbc(scheme), 'true'])))
    const counts = []
    for (const turn of numbers(20).keys()) {
      route.commands.length = 0
      await holding(servers[turn % 2], 'alex', 'plain', turn)
      counts.push(route.commands.length)
    }
    // The others have made a table or a connection, or have met an owner's check.
    expect(counts.sort((a, b) => a - b)[5], route.commands.join('\n')).toBe(14)

    route.commands.length = 0
    await until(() => route.commands.length >= 3)
    expect(route.commands.slice(-2), 'an idle lease costs only reads').toEqual(
      Array(2).fill(expect.stringMatching(/^SELECT l/)),
    )

    const [server] = servers
    const visits = await Promise.all(numbers(50, 'p').map((player) => holding(server, player, 'plain', 'deadlock')))
    route.commands.length = 0
    expect(new Set(await Promise.all(visits.map((visit) => visit.call('save'))))).toEqual(new Set(['ok']))
    expect(await database.select("SELECT id FROM items WHERE item = ' deadlock'")).toHaveLength(50)
    expect(route.commands.filter((command) => command.startsWith('DELETE')).length).toBeGreaterThan(50)

    const visit = await holding(server, 'sam', 'plain', 'sword')
    let commits = 0
    route.loseAnswer = (command) => isCommit(command) && commits++ === 0
    expect([await visit.call('quit'), await visit.call('ended')]).toEqual(['ok', 'RELEASED'])
    await server.says('The final save of the plain of sam failed. Trying again')
  },
)

test('wherever a connection with several hosts dies in a save, it goes back as it came or not at all', async () => {
  const { java, database, route, jdbc } = await start()
  const server = await java(['a', jdbc('mariadb:sequential'), 'true'])
  const visit = await holding(server, 'alex', 'plain', 'sword')
  const steps = [
    'set autocommit=0',
    'SET @craftbus_wait',
    'UPDATE craftbus_leases',
    'REPLACE',
    'set autocommit=1',
    'SET wait_timeout',
  ]
  let writes = 0
  for (const deaths of [1, 2, 4]) {
    for (const step of steps) {
      // Further deaths hit the statements that put the connection right.
      let left = deaths
      route.loseAnswer = (command) =>
        left > 0 && (left < deaths ? /^(ROLLBACK|SET wait)/.test(command) : command.startsWith(step)) && left-- > 0
      await visit.call('save')
      route.loseAnswer = () => false
      const where = `${deaths} deaths from ${step}`
      expect(left, where).toBeLessThan(deaths)
      expect([await server.call('write'), await server.call('changed')], where).toEqual(['ok', '0'])
      writes += 3
      expect(await database.select("SELECT id FROM items WHERE item = 'other'"), where).toHaveLength(writes)
    }
  }
}, 120_000)

test('a commit on a session that the driver has silently replaced is not taken for a save', async () => {
  const { java, database, route, jdbc } = await start()
  const server = await java(['a', jdbc('mysql', '&autoReconnect=true'), 'true'])
  const visit = await holding(server, 'alex', 'patient', 'shrug')
  const released = visit.call('quit')
  await server.call('inside')
  route.cut()
  await server.call('resume')
  expect(await released).toBe('ok')
  expect(await database.select("SELECT id FROM history WHERE kind = 'save'")).toHaveLength(1)
}, 120_000)

test.for([
  ['its commit', 'stall'],
  ['its next statement', 'halfway'],
])(
  "a late save that the driver replays at %s does not overwrite the new owner's data",
  { timeout: 120_000 },
  async ([, item]) => {
    const { java, node, database, jdbc } = await start()
    const [owner, newcomer] = await Promise.all([
      java(['a', jdbc('mariadb:sequential', '&transactionReplay=true'), 'true']),
      node(['b', database.url]),
    ])
    const visit = await holding(owner, 'alex', 'hasty', item)
    const late = visit.call('save')
    await owner.call('inside')
    owner.child.kill('SIGSTOP')
    const next = await holding(newcomer, 'alex', 'hasty', 'new')
    expect(await next.call('quit')).toBe('ok')
    owner.child.kill('SIGCONT')
    await owner.call('resume')
    expect([await late, await visit.call('ended')]).toEqual(['FAILED', 'LOST'])
    const saves = await database.select("SELECT data FROM history WHERE kind = 'save'")
    expect(saves).toEqual([{ data: expect.stringMatching(/ new$/) }])
  },
)

test.for(OLD_DRIVERS)(
  'leases work on $name $version, with and without the bus',
  { timeout: 120_000 },
  async ({ group, name, version, driver }) => {
    const folder = tempDir()
    const [jar, { java, relay, jdbc }] = await Promise.all([
      fetchJar(folder, group, name, version),
      group === 'mysql' ? start() : startLeaseServers(),
    ])
    const file = new Sqlite(join(folder, 'network.db'))
    file.exec('CREATE TABLE items (id TEXT PRIMARY KEY, item TEXT)')
    file.close()
    const url = jdbc?.('mysql') ?? `jdbc:sqlite:${join(folder, 'network.db')}`
    const [a, b] = await Promise.all(['a', 'b'].map((id) => java([id, url, 'true', driver], jar)))
    const players = numbers(10, 'Zoë')
    const visitAll = (server, item) => Promise.all(players.map((player) => holding(server, player, 'plain', item)))
    for (const visit of await visitAll(a, 'sword')) expect(await visit.call('save')).toBe('ok')
    await visitAll(b, 'shield')
    await relay.kill()
    await until(() => /relay/.test(a.output))
    for (const visit of await visitAll(a, 'bow'))
      expect([await visit.call('items'), await visit.call('quit')]).toEqual(['sword shield bow', 'ok'])
    expect(a.output + b.output).not.toMatch(/Took|failed|cannot be checked/)
  },
)

test.for(OLD_DRIVERS)(
  'mail works on $name $version',
  { timeout: 120_000 },
  async ({ group, name, version, driver }) => {
    const folder = tempDir()
    const [jar, { java }, database] = await Promise.all([
      fetchJar(folder, group, name, version),
      startLeaseServers('wallet'),
      group === 'mysql' && startLeaseDatabase(startMariaDb),
    ])
    const file = new Sqlite(join(folder, 'network.db'))
    file.exec('CREATE TABLE items (id TEXT PRIMARY KEY, item TEXT)')
    file.close()
    const url = database
      ? `jdbc:mysql://127.0.0.1:${database.port}/test?user=root`
      : `jdbc:sqlite:${join(folder, 'network.db')}`
    const server = await java(['a', url, 'true', driver], jar)
    const ids = [...numbers(300), '0', 'é😀']
    expect(new Set(await Promise.all(ids.map((id) => server.call('post', 'Zoë', 1, id))))).toEqual(new Set(['ok']))
    const [payer, receiver] = ['zoë', 'sam'].map((player) => server.enter(player))
    await server.call('gets', 'é😀')
    expect([await payer.call('pay', 'SAM', 1), await payer.call('quit')]).toEqual(['ok', 'ok'])
    expect([await server.call('try', 'zoë'), await server.call('try', 'sam')]).toEqual(['300', 'occupied'])
    await receiver.call('quit')
    expect(server.output).not.toMatch(/failed|could not|cannot be checked/)
  },
)
