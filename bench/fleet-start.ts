// A whole fleet links at once, as when a network is started.
import { readFileSync } from 'node:fs'
import { repeated, table, target } from './figures.ts'
import { cpuSeconds, startRelay, worker } from './measure.ts'

const PER_PROCESS = 1000

const writeCalls = (pid) => Number(/syscw: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))[1])

async function start(size) {
  const relay = await startRelay({ link: { listen: 0 }, services: { fleet: { token: 'fleet', names: ['m*'] } } })
  const workers = Array.from({ length: size / PER_PROCESS }, () => worker('fleet-worker.ts'))
  const all = (method, argumentsOf = () => []) =>
    Promise.all(workers.map(({ call }, at) => call(method, ...argumentsOf(at))))
  await all('gaps')
  const before = { writes: writeCalls(relay.pid), cpu: cpuSeconds(relay.pid) }
  const seconds = await all('join', (at) => ['link', relay.url, PER_PROCESS, at * PER_PROCESS, size])
  const result = {
    'until each knows all, s': Math.max(...seconds),
    "relay's writes": writeCalls(relay.pid) - before.writes,
    "relay's CPU, s": cpuSeconds(relay.pid) - before.cpu,
    'links cut off': (await all('reconnects')).reduce((sum, count) => sum + count),
  }
  await Promise.all([...workers, relay].map(({ kill }) => kill()))
  return result
}

export async function fleetStart() {
  const results = { '1,000': await repeated(() => start(1000), 5), '5,000': await repeated(() => start(5000), 3) }
  table('Tracked members that link at once', results)
  target("relay's writes for 1,000", results['1,000']["relay's writes"], { under: 40_000 })
  target('seconds for 5,000', results['5,000']['until each knows all, s'], { under: 30 })
  target('most links cut off in a start of 5,000', Math.max(...results['5,000']['links cut off']), { atMost: 0 })
}
