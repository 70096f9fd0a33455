import { availableParallelism } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { startMariaDb } from '../test/support/servers.ts'
import { mapValues, quantile, table, target } from './figures.ts'
import { startRelay, worker } from './measure.ts'
import { KEYS, versionsTable } from './versions-table.ts'

const PARTS = 20
const WRITES_A_PART = 500_000
/** More than a part has histories, so that no seed is used twice. */
const SEEDS_A_PART = 10_000

/** Runs the parts on every core, and returns their totals. */
async function inParts(run) {
  const parts = []
  let next = 0
  async function work() {
    const { call, kill } = worker('simulation-worker.ts')
    while (next < PARTS) {
      const index = next++
      parts[index] = await run(call, 1000 + index * SEEDS_A_PART, index)
      console.log(`Part ${index + 1} of ${PARTS}: ${JSON.stringify(parts[index])}`)
    }
    kill()
  }
  await Promise.all(Array.from({ length: Math.min(PARTS, availableParallelism()) }, work))
  return { parts, sum: (figure) => parts.reduce((total, part) => total + part[figure], 0) }
}

export async function linkSimulation() {
  const { parts, sum } = await inParts((call, seed) => call('simulateLinks', seed, WRITES_A_PART))
  const needless = {}
  for (const [reason, count] of parts.flatMap((part) => Object.entries(part.needless)))
    needless[`needless gaps, ${reason}`] = (needless[`needless gaps, ${reason}`] ?? 0) + count
  const figures = ['histories', 'harmless', 'writes', 'messages', 'checked', 'gaps'].map((figure) => [
    figure,
    sum(figure),
  ])
  table('Simulation of the link', { link: { ...Object.fromEntries(figures), ...needless } })
  target('histories that break a rule', parts.flatMap(({ faults }) => faults).length, { atMost: 0 })
}

export async function simulation() {
  // One part is enough to show that the faults bite.
  const { parts, sum } = await inParts((call, seed, index) =>
    call('simulate', seed, WRITES_A_PART, { withPlain: index === 0 }),
  )
  const [first] = parts
  table(`Simulation, with ${sum('restarts')} restarts`, {
    SyncedCache: {
      writes: sum('writes'),
      histories: sum('histories'),
      'entries checked': sum('held'),
      stale: sum('stale'),
      'histories ending stale': parts.flatMap(({ staleSeeds }) => staleSeeds).length,
    },
    'plain recipe': {
      histories: first.histories,
      'entries checked': first.plainHeld,
      stale: first.plainStale,
      'histories ending stale': first.plainStaleHistories,
    },
  })
  target('stale entries', sum('stale'), { atMost: 0 })
  target('stale entries with the plain recipe', first.plainStale, { atLeast: 1 })
}

export async function freshness() {
  const database = await startMariaDb()
  const versions = versionsTable(database.url)
  await versions.reset()
  const members = Object.fromEntries(
    ['hub', 'survival', 'store', 'bot'].map((name) => [name, worker('freshness-worker.ts')]),
  )
  const relay = await startRelay({
    servers: {
      hub: { listen: 0, backend: await members.hub.call('listen') },
      survival: { listen: 0, backend: await members.survival.call('listen') },
    },
    link: { listen: 0 },
    services: { store: { token: 'store' }, bot: { token: 'bot' } },
  })
  for (const [name, { call }] of Object.entries(members))
    await call('start', name, relay.ports[name] ?? relay.ports.link, database.url, 4)

  const all = Object.values(members)
  const share = (index) => KEYS.filter((_, i) => i % all.length === index)
  const commits = (
    await Promise.all(all.map(({ call }, i) => call('write', share(i), 30_000 / all.length, 300 / all.length)))
  ).flat()
  await sleep(3000)
  const logs = await Promise.all(all.map(({ call }) => call('seen')))
  const byKey = logs.map((seen) =>
    Object.fromEntries(KEYS.map((key) => [key, seen.filter((change) => change.key === key)])),
  )
  const times = commits.map(({ key, version, at }) =>
    Math.max(...byKey.map((seen) => (seen[key].find((change) => change.version >= version)?.at ?? Infinity) - at)),
  )
  const quantiles = mapValues({ p50: 0.5, p99: 0.99, 'p99.99': 0.9999, max: 1 }, (q) => quantile(times, q))
  table(`From commit to fresh on all four members, over ${times.length} writes`, { milliseconds: quantiles })
  target('fresh within 1 s, %', (100 * times.filter((time) => time <= 1000).length) / times.length, { atLeast: 99.99 })
  await Promise.all([...all.map(({ kill }) => kill()), relay.kill(), versions.close()])
  await database.kill()
}
