// Java and TypeScript servers, each in its own process, hand players over to each other on real databases.
import { expect, test } from 'vitest'
import { seededRandom } from '../../src/testing/random.ts'
import { numbers, until } from '../support/basics.ts'
import { startMariaDb, startMySql } from '../support/servers.ts'
import { startLeaseDatabase, startLeaseServers } from './lease-network.ts'

/** Returns what the player has collected. The old server sees each quit before, during or after the next login. */
async function roam(player, seed, servers, switches, trouble = async () => {}) {
  const random = seededRandom(seed)
  const pick = (items) => items[Math.floor(random() * items.length)]
  const [collected, pending] = [[], []]
  let visit
  for (const item of numbers(switches, 'item')) {
    const [old, order, server] = [visit, pick(['before', 'during', 'after']), pick(servers)]
    const [saves, isTroubled, detour] = [random() < 0.4, random() < 0.3, random() < 0.2 && pick(servers)]
    if (order === 'before') await old?.call('quit')
    if (order === 'during') pending.push(old?.call('quit'))
    const passing = detour ? detour.enter(player) : undefined
    visit = server.enter(player)
    pending.push(passing?.call('quit'))
    if (isTroubled) await trouble()
    const isIn = (await visit.acquired) === 'ok'
    pending.push(old?.call('quit'))
    if (!isIn || (await visit.call('give', item)) !== 'ok') continue
    collected.push(item)
    if (saves) pending.push(visit.call('save'))
  }
  await Promise.all([...pending, visit.call('quit')])
  return collected
}

test.for([
  ['MariaDB', startMariaDb, 'mariadb'],
  ['MySQL', startMySql, 'mysql'],
] as const)('on %s, hand-overs keep the three rules', { timeout: 240_000 }, async ([, start, driver]) => {
  const [{ admin, select, ...database }, { relay, status, java, node }] = await Promise.all([
    startLeaseDatabase(start),
    startLeaseServers(),
  ])
  const jdbc = `jdbc:${driver}://127.0.0.1:${database.port}/test?user=root`
  const servers = await Promise.all([
    java(['java1', jdbc, 'true']),
    java(['java2', jdbc, 'false']),
    ...['node1', 'node2'].map((id) => node([id, database.url])),
  ])
  const [java1, java2, node1, node2] = servers

  /** It checks the first two rules on the way: only the last to load has saved, and no save was undone. */
  async function storedItems(player) {
    let [owner, stored] = ['', []]
    for (const { kind, data } of await select('SELECT kind, data FROM history WHERE player = ? ORDER BY id', [
      player,
    ])) {
      const [load, ...items] = data.split(' ')
      if (kind === 'load') owner = load
      expect([load, items.slice(0, stored.length)], player).toEqual([owner, stored])
      stored = items
    }
    return stored
  }

  /** The third rule. */
  async function losesNothing(phase, among, switches, trouble?) {
    const players = numbers(4, phase)
    const collected = await Promise.all(players.map((player, i) => roam(player, i + 1, among, switches, trouble)))
    expect(await Promise.all(players.map(storedItems))).toEqual(collected)
    expect(collected.flat().length).toBeGreaterThanOrEqual(switches)
  }

  async function withUnsavedItem(server, player, name, item) {
    const visit = server.enter(player, name)
    const answers = [await visit.acquired, await visit.call('give', 'kept'), await visit.call('save')]
    expect([...answers, await visit.call('give', item)]).toEqual(['ok', 'ok', 'ok', 'ok'])
    return visit
  }

  async function takeOver(server, player, name) {
    const visit = server.enter(player, name)
    expect([await visit.acquired, await visit.call('give', 'new'), await visit.call('quit')]).toEqual([
      'ok',
      'ok',
      'ok',
    ])
  }

  await losesNothing('calm', servers, 30)
  expect(servers.filter(({ output }) => /Took |Lost the|failed/.test(output)).map(({ output }) => output)).toEqual([])

  const refused = await withUnsavedItem(java1, 'refused', 'patient', 'retried')
  await admin.query('RENAME TABLE history TO away')
  const waiting = node1.enter('refused')
  await java1.says('The final save of the patient of refused failed')
  await until(async () => (await status()).findings.some(({ id }) => id === 'save-failing/java1'))
  await admin.query('RENAME TABLE away TO history')
  expect([await waiting.acquired, await waiting.call('quit')]).toEqual(['ok', 'ok'])
  expect([await refused.call('ended'), await storedItems('refused')]).toEqual(['HANDED_OVER', ['kept', 'retried']])
  for (const server of [java1, java2]) expect(await server.call('changed')).toBe('0')

  const pairs = [
    [java1, node2],
    [node1, java2],
  ]
  await Promise.all(
    pairs.map(async ([owner, newcomer], i) => {
      const visit = await withUnsavedItem(owner, `frozen${i}`, 'hasty', 'stall')
      const late = visit.call('save')
      await owner.call('inside')
      owner.child.kill('SIGSTOP')
      await takeOver(newcomer, `frozen${i}`, 'hasty')
      owner.child.kill('SIGCONT')
      await owner.call('resume')
      expect(await late).not.toBe('ok')
      expect([await visit.call('ended'), await storedItems(`frozen${i}`)]).toEqual(['LOST', ['kept', 'new']])
    }),
  )

  for (const [i, [owner, newcomer]] of pairs.entries()) {
    await withUnsavedItem(owner, `killed${i}`, 'patient', 'unsaved')
    await owner.kill()
    await takeOver(newcomer, `killed${i}`, 'patient')
    expect(await storedItems(`killed${i}`)).toEqual(['kept', 'new'])
  }

  const reported = async () =>
    (await status()).leaseReports.map(({ what, key, from = '-', server }) => `${what} ${key} ${from} ${server}`).sort()
  await until(async () => (await reported()).length >= 7)
  expect(await reported()).toEqual([
    'lost frozen0 - java1',
    'lost frozen1 - node1',
    'saved refused - java1',
    'taken frozen0 java1 node2',
    'taken frozen1 node1 java2',
    'taken killed0 java1 node2',
    'taken killed1 node1 java2',
  ])

  const survivors = [java2, node2]
  await losesNothing('coupé', survivors, 12, async () => {
    const others = 'SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id != CONNECTION_ID()'
    for (const { id } of await select(others)) await admin.query('KILL ?', [id]).catch(() => {})
  })

  await relay.kill()
  await losesNothing('outage', survivors, 5)
})
