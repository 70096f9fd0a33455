// Java and TypeScript servers, each in its own process, sell coins and pay each other on real databases.
import { expect, onTestFinished, test } from 'vitest'
import { seededRandom } from '../../src/testing/random.ts'
import { numbers, until } from '../support/basics.ts'
import { startMariaDb, startMySql } from '../support/servers.ts'
import { isCommit, sqlRoute } from '../support/sql-route.ts'
import { startLeaseDatabase, startLeaseServers } from './lease-network.ts'

const PLAYERS = numbers(5, 'zoë')
/** One statement, so it sees one moment. */
const AUDIT = `SELECT (SELECT COALESCE(SUM(item), 0) FROM items) AS kept,
  (SELECT COALESCE(SUM(payload), 0) FROM craftbus_mail WHERE done_at IS NULL) AS inThePost,
  (SELECT COALESCE(SUM(payload), 0) FROM craftbus_mail WHERE id LIKE 'order%') AS bought`

test.for([
  ['MariaDB', startMariaDb, 'mariadb'],
  ['MySQL', startMySql, 'mysql'],
] as const)('on %s, no fault makes or loses a coin', { timeout: 300_000 }, async ([, start, driver]) => {
  const [{ admin, select, port, client }, network] = await Promise.all([
    startLeaseDatabase(start),
    startLeaseServers('wallet'),
  ])
  const route = await sqlRoute(port)
  onTestFinished(route.close)
  const jdbc = `jdbc:${driver}://127.0.0.1:${route.port}/test?user=root&useSSL=false`
  const starts = [
    () => network.java(['java1', jdbc, 'true']),
    () => network.node(['node1', `mysql://root@127.0.0.1:${route.port}/test`]),
    () => network.java(['java2', jdbc, 'false']),
    () => network.node(['node2', `mysql://root@127.0.0.1:${route.port}/test`]),
  ]
  const servers = await Promise.all(starts.map((launch) => launch()))

  // Either language makes the same tables.
  const made = []
  for (const server of servers.slice(0, 2)) {
    client('DROP TABLE IF EXISTS craftbus_mail, craftbus_leases, craftbus_lease_answers')
    expect(await server.call('try', 'nobody')).toBe('0')
    made.push(client('SHOW CREATE TABLE craftbus_mail; SHOW CREATE TABLE craftbus_lease_answers'))
  }
  expect(made[0].replace(/_(utf8mb[34]|latin1)/g, '')).toBe(made[1].replace(/_(utf8mb[34]|latin1)/g, ''))

  for (const { child } of servers) child.stdin.on('error', () => {})
  const random = seededRandom(7)
  const pick = (items) => items[Math.floor(random() * items.length)]
  const [visits, confirmed, totals] = [{}, [], { orders: 0, payments: 0 }]
  const logins = new Map(servers.map((server) => [server, []]))
  const move = (player, server = pick(servers)) => {
    const old = visits[player]
    visits[player] = server.enter(player)
    logins.get(server).push(visits[player].acquired)
    void visits[player].acquired.then(() => old?.call('quit'))
    return visits[player].acquired
  }
  async function audit() {
    const [{ kept, inThePost, bought }] = await select(AUDIT)
    expect(Number(kept) + Number(inThePost)).toBe(Number(bought))
    return Number(inThePost)
  }
  async function buy(player) {
    const id = `order${totals.orders++}`
    const insert = "INSERT INTO craftbus_mail (name, `key`, id, payload) VALUES ('wallet', ?, ?, '500')"
    const answer = pick(servers).call('post', player, 500, id)
    void answer.then((word) => word === 'ok' && confirmed.push(id))
    if (random() < 0.5) await admin.query(`${insert} ON DUPLICATE KEY UPDATE id = id`, [player.replace('z', 'Z'), id])
  }
  async function pay(player) {
    if ((await visits[player].call('pay', pick(PLAYERS), pick([1, 7, 30]))) === 'ok') totals.payments++
  }
  /** Unless all is calm, no answer is waited for, as its server may be frozen or dead. */
  async function trade(steps, isCalm = false) {
    for (let step = 0; step < steps; step++) {
      const [player, dice] = [pick(PLAYERS), random()]
      if (dice < 0.15) void move(player)
      else if (dice < 0.3) await buy(player)
      else if (isCalm) await pay(player)
      else void pay(player)
      await audit()
    }
  }
  /** Each player is then on a running server, and has paid someone from there. */
  async function settle(among = servers) {
    await Promise.all(among.flatMap((server) => logins.get(server)))
    const pays = async (player) =>
      (await move(player, pick(among))) === 'ok' && (await visits[player].call('pay', pick(PLAYERS), 3)) === 'ok'
    await Promise.all(PLAYERS.map((player) => until(() => pays(player))))
  }

  await settle()
  await trade(150, true)
  await trade(100)
  await settle()
  for (const server of servers) expect(await server.call('try', PLAYERS[0])).toBe('occupied')

  let lostAnswers = 0
  route.loseAnswer = (command) =>
    (isCommit(command) || command.includes('INTO craftbus_mail')) && random() < 0.2 && ++lostAnswers > 0
  while (lostAnswers < 15) await trade(20)
  route.loseAnswer = () => false
  await settle()

  await network.relay.kill()
  await trade(100)
  await settle()
  for (const server of servers) expect(await server.call('try', PLAYERS[0])).toBe('occupied')
  await network.restartRelay()

  for (const signal of ['SIGSTOP', 'SIGKILL']) {
    const [victims, others] = [servers.slice(0, 2), servers.slice(2)]
    await settle()
    await settle(victims)
    await trade(40)
    for (const { child } of victims) child.kill(signal)
    await trade(40)
    await settle(others)
    for (const { child } of victims) child.kill('SIGCONT')
  }
  servers.splice(0, 2)
  await trade(50)
  await settle()

  await until(async () => (await audit()) === 0)
  const done = await select("SELECT CAST(id AS CHAR) AS id FROM craftbus_mail WHERE id LIKE 'order%'")
  expect(done.map(({ id }) => id)).toEqual(expect.arrayContaining(confirmed))
  expect(new Set(done.map(({ id }) => id)).size).toBe(done.length)
  expect(confirmed.length).toBeGreaterThan(20)
  expect(totals.payments).toBeGreaterThan(50)
  expect(servers.map(({ output }) => output).join()).toContain('Took the wallet of')
})
