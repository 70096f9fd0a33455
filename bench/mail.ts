// How fast mail is on MariaDB, and what it adds to a join. Each time includes the pipes to the servers' processes.
import { setTimeout as sleep } from 'node:timers/promises'
import { createConnection } from 'mysql2/promise'
import { interleaved, mapValues, median, quantile, table, target } from './figures.ts'
import { leaseNetwork, playersOf } from './lease-network.ts'

const POSTS = 500
const INSERTS = 100
const TURNS = 30
/** A letter every six seconds for a week. */
const BACKLOG = 100_000
const CHECK_MS = 1000
const INSERT = 'INSERT INTO craftbus_mail (name, `key`, id, payload)'
const [POST_P99, INSERT_MAX, JOIN_TRIPS, SWITCH_TRIPS] = [
  'from post to the handler, p99, ms',
  'from an INSERT to the handler, longest, ms',
  'round trips that mail adds to a first join',
  'round trips in a hand-over',
]

async function timed(work) {
  const started = performance.now()
  await work()
  return performance.now() - started
}

async function delays(admin, poster, owner) {
  const [player] = playersOf(1)
  await owner.enter(player).acquired
  const post = (id) => timed(() => Promise.all([poster.call('post', player, 1, id), owner.call('gets', id)]))
  const posts = []
  for (const id of playersOf(2 * POSTS)) posts.push(await post(id))
  const warm = posts.slice(POSTS)
  const insert = async (id, at) => {
    await sleep(at * 31)
    return timed(() =>
      Promise.all([admin.query(`${INSERT} VALUES ('wallet', ?, ?, '1')`, [player, id]), owner.call('gets', id)]),
    )
  }
  return {
    'from post to the handler, median, ms': median(warm),
    [POST_P99]: quantile(warm, 0.99),
    [INSERT_MAX]: Math.max(...(await Promise.all(playersOf(INSERTS).map(insert)))),
  }
}

/** The pause lets a look for mail be counted, which follows the join. The median leaves out the turns that meet a check. */
async function trips(servers) {
  const count = async (isCounted, join) => {
    const counts = []
    for (let turn = 0; turn < TURNS; turn++) {
      for (const { sql } of servers) sql.commands.length = 0
      await join(turn).acquired
      await sleep(20)
      counts.push(servers.flatMap(({ sql }) => sql.commands).filter(isCounted).length)
    }
    return median(counts)
  }
  const [player] = playersOf(1)
  const isForMail = (command) => command.includes('craftbus_mail') && !command.includes('craftbus_leases')
  return {
    [JOIN_TRIPS]: await count(isForMail, () => servers[0].enter(playersOf(1)[0])),
    [SWITCH_TRIPS]: await count(Boolean, (turn) => servers[turn % 2].enter(player)),
  }
}

async function backlog(admin, owner) {
  const [player] = playersOf(1)
  await owner.call('try', player)
  await admin.query(`${INSERT} SELECT 'wallet', ?, CONCAT('b', seq), '1' FROM seq_1_to_${BACKLOG}`, [player])
  const all = timed(() => owner.call('gets', `b${BACKLOG}`))
  return {
    'a join with 100,000 letters waiting, ms': await timed(() => owner.enter(player).acquired),
    'until the handler has had them all, s': (await all) / 1000,
  }
}

export async function mail() {
  const network = await leaseNetwork()
  const admin = await createConnection(network.database.url)
  const round = (client) => async () => {
    const servers = await Promise.all([0, 1].map(() => network.start(client, { kind: 'wallet' })))
    const [poster, owner] = servers
    const figures = {
      ...(await delays(admin, poster, owner)),
      ...(await trips(servers)),
      ...(await backlog(admin, owner)),
    }
    network.stopServers()
    return figures
  }
  const results = await interleaved(mapValues({ Node: 'node', Java: 'mariadb' }, round), 3)
  table('Mail between two servers', results)
  for (const [client, figures] of Object.entries(results)) {
    const bounds = {
      [POST_P99]: { under: 50 },
      [INSERT_MAX]: { atMost: 2 * CHECK_MS },
      [JOIN_TRIPS]: { atMost: 1 },
      [SWITCH_TRIPS]: { atMost: 14 },
    }
    for (const [figure, bound] of Object.entries(bounds)) target(`${figure}, ${client}`, figures[figure], bound)
  }
  await admin.end()
  await network.close()
}
