import { interleaved, mapValues, quantile, ratio, table, target } from './figures.ts'
import { machineMs, startRelay, worker } from './measure.ts'

const SERVERS = 200
const PROCESSES = 2
const SWITCHES = { count: 300, everyMs: 10 }
const COST = "a member's CPU for each switch, µs"

async function open(players) {
  const relay = await startRelay({ link: { listen: 0 }, services: { fleet: { token: 'fleet', names: ['m*'] } } })
  const workers = Array.from({ length: PROCESSES }, () => worker('directory-worker.ts'))
  const each = SERVERS / PROCESSES
  const started = performance.now()
  await Promise.all(
    workers.map(({ call }, at) => call('start', relay.url, { servers: SERVERS, players }, at * each, each)),
  )
  return { relay, workers, played: 0, seconds: (performance.now() - started) / 1000 }
}

async function round(fleet) {
  const { count, everyMs } = SWITCHES
  const startsAt = machineMs() + 100
  const parts = await Promise.all(fleet.workers.map(({ call }) => call('play', startsAt, fleet.played, count, everyMs)))
  fleet.played += count
  const delays = parts[0].delays.map((_, at) => Math.max(...parts.map((part) => part.delays[at])))
  return {
    'until it shows everywhere, median, ms': quantile(delays, 0.5),
    'until it shows everywhere, p99, ms': quantile(delays, 0.99),
    [COST]: parts.reduce((sum, { micros }) => sum + micros, 0) / SERVERS / count,
    "the whole fleet's start, s": fleet.seconds,
  }
}

export async function directory() {
  const fleets = { '1,000 players': await open(1000), '10,000 players': await open(10_000) }
  const candidates = mapValues(fleets, (fleet) => () => round(fleet))
  await interleaved(candidates, 1)
  const results = await interleaved(candidates, 5)
  table(`${SERVERS} directories, and ${1000 / SWITCHES.everyMs} switches a second`, results)
  const [few, many] = Object.values(results)
  target('p99, ms', many['until it shows everywhere, p99, ms'], { under: 100 })
  // A cost in proportion to the players would give 10.
  target("a member's cost, with 10,000 players against 1,000", ratio(COST, many, few), { atMost: 1.5 })
  for (const { relay, workers } of Object.values(fleets))
    await Promise.all([relay, ...workers].map(({ kill }) => kill()))
}
