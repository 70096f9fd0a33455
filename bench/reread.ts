import { setTimeout as sleep } from 'node:timers/promises'
import { freePort, startMariaDb } from '../test/support/servers.ts'
import { interleaved, mapValues, ratio, table, target } from './figures.ts'
import { startRelay, worker } from './measure.ts'
import { keys, versionsTable } from './versions-table.ts'

const MEMBERS = 20
const HELD = 10_000
const ROUNDS = 5
const KILLS = { count: 20, everyMs: 2000 }
/** Past the minute for which the relay waits for a member to resume. */
const FORGOTTEN_MS = 65_000
const REREADING = 're-reading, s'

/** The time covered by at least one span, which leaves out only the moments at which every member was waiting. */
function covered(spans) {
  let [total, reached] = [0, 0]
  for (const { from, to } of spans.toSorted((a, b) => a.from - b.from)) {
    total += Math.max(0, to - Math.max(from, reached))
    reached = Math.max(reached, to)
  }
  return total
}

async function open(method, databaseUrl) {
  const services = { fleet: { token: 'fleet', names: ['m*'] } }
  const relay = await startRelay({ link: { listen: await freePort() }, services })
  const members = worker('reread-worker.ts')
  await members.call('join', method, relay.url, databaseUrl, MEMBERS, HELD)
  return { relay, members }
}

async function startDatabase() {
  const database = await startMariaDb()
  const versions = versionsTable(database.url)
  await versions.reset(keys(HELD))
  // Each member has a pool of its own.
  await versions.allowConnections(500)
  return { database, versions }
}

export async function kills() {
  const { database, versions } = await startDatabase()
  const { relay, members } = await open('loadMany', database.url)
  const before = await versions.selects()
  for (let kill = 0; kill < KILLS.count; kill++) {
    const victim = worker('victim-worker.ts')
    await Promise.all([victim.call('live', relay.url, `minigame-${kill}`), sleep(KILLS.everyMs)])
    victim.kill()
  }
  await sleep(FORGOTTEN_MS)
  await members.call('expect', 0)
  await members.call('verify')
  const reads = (await versions.selects()) - before
  target(`reads by ${MEMBERS} members with ${HELD} keys each, through ${KILLS.count} kills`, reads, { atMost: 0 })
  await Promise.all([members.kill(), relay.kill(), versions.close()])
  await database.kill()
}

export async function reread() {
  const { database, versions } = await startDatabase()
  const setUps = { load: await open('load', database.url), loadMany: await open('loadMany', database.url) }
  let version = 0
  const candidates = mapValues(setUps, ({ relay, members }) => async () => {
    // Unannounced, so that only the re-read can make a key fresh.
    await versions.writeAll(++version)
    await members.call('expect', version)
    const [before, killed] = [await versions.selects(), performance.now()]
    await relay.kill()
    await relay.start()
    const spans = await members.call('fresh')
    const whole = performance.now() - killed
    await members.call('verify')
    return {
      queries: (await versions.selects()) - before,
      [REREADING]: covered(spans) / 1000,
      'from the kill to fresh, s': whole / 1000,
    }
  })
  const results = await interleaved(candidates, ROUNDS)
  table(`${MEMBERS} members with ${HELD} keys each, through a relay restart`, results)
  target('queries with loadMany, in the worst round', Math.max(...results.loadMany.queries), { atMost: 1000 })
  target('times sooner with loadMany', ratio(REREADING, results.load, results.loadMany), { atLeast: 10 })
  for (const { relay, members } of Object.values(setUps)) await Promise.all([members.kill(), relay.kill()])
  await versions.close()
  await database.kill()
}
