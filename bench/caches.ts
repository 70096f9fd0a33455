import { setTimeout as sleep } from 'node:timers/promises'
import { startMariaDb } from '../test/support/servers.ts'
import { simulate } from '../test/support/simulation.ts'
import { mapValues, quantile, table, target } from './figures.ts'
import { startRelay, worker } from './measure.ts'
import { KEYS, versionsTable } from './versions-table.ts'

export async function simulation() {
  const totals = await simulate(1000, 1_000_000)
  table(`Simulation: ${totals.writes} writes and ${totals.restarts} restarts in ${totals.histories} histories`, {
    SyncedCache: {
      'entries checked': totals.held,
      stale: totals.stale,
      'histories ending stale': totals.staleSeeds.length,
    },
    'plain recipe': {
      'entries checked': totals.plainHeld,
      stale: totals.plainStale,
      'histories ending stale': totals.plainStaleHistories,
    },
  })
  if (totals.stale > 0) console.log(`Seeds: ${totals.staleSeeds.join(', ')}`)
  target('stale entries', totals.stale, { atMost: 0 })
  target('stale entries with the plain recipe', totals.plainStale, { atLeast: 1 })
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
