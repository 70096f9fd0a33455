import { setTimeout as sleep } from 'node:timers/promises'
import { freePort, startNats } from '../test/support/servers.ts'
import { interleaved, mapValues, ratio, repeated, table, target } from './figures.ts'
import { cpuSeconds, peakResidentBytes, residentBytes, SETTLE_MS, startRelay, worker } from './measure.ts'

const MEMBERS = 1000
const PER_SECOND = 20
const TURN_SECONDS = 2
/** Holds a heartbeat from every member, and a ping from the relay to each. */
const IDLE_SECONDS = 5

/** On a fixed port, so that it can be restarted. */
const startHub = async () =>
  startRelay({ link: { listen: await freePort() }, services: { fleet: { token: 'fleet', names: ['m*'] } } })

async function join(kind, server) {
  const members = worker('fleet-worker.ts')
  return { ...members, seconds: await members.call('join', kind, server.url, MEMBERS) }
}

async function joinAndRestart() {
  const relay = await startHub()
  const members = await join('link', relay)
  const killed = performance.now()
  await relay.kill()
  await relay.start()
  await members.call('reconnected', 2)
  // Only an answer from each shows that the bus works again.
  await members.call('askAll')
  const recovery = (performance.now() - killed) / 1000
  const gaps = await members.call('gaps')
  await Promise.all([members.kill(), relay.kill()])
  return {
    'join, s': members.seconds,
    'relay restart, s': recovery,
    'gaps for each member in a restart': gaps / MEMBERS,
  }
}

async function idle(pids) {
  const [before, started] = [mapValues(pids, cpuSeconds), performance.now()]
  await sleep(IDLE_SECONDS * 1000)
  const seconds = (performance.now() - started) / 1000
  const { relay, members } = mapValues(pids, (pid, name) => (100 * (cpuSeconds(pid) - before[name])) / seconds)
  return {
    'idle relay, % of a core': relay,
    'idle members, % of a core': members,
    'idle sum, % of a core': relay + members,
  }
}

export async function fleet() {
  const relay = await startHub()
  const [starts] = await Promise.all([repeated(joinAndRestart, 3), sleep(SETTLE_MS)])
  const settled = residentBytes(relay.pid)
  const link = await join('link', relay)
  const resting = await repeated(() => idle({ relay: relay.pid, members: link.pid }), 5)

  const broker = await startNats()
  const nats = await join('nats', broker)
  const turns = mapValues(
    { link, 'nats.js': nats },
    ({ call }) =>
      () =>
        call('broadcast', TURN_SECONDS * PER_SECOND, PER_SECOND),
  )
  await interleaved(turns, 1)
  const delays = await interleaved(turns, 9)
  const asking = await repeated(async () => ({ 'requestAll, ms': await link.call('askAll') }), 9)
  const kilobytes = (peakResidentBytes(relay.pid) - settled) / MEMBERS / 1000
  const gaps = await link.call('gaps')
  await Promise.all([link, nats, relay, broker].map(({ kill }) => kill()))

  table('1,000 tracked members on one relay', { ...delays, link: { ...delays.link, ...resting, ...asking, ...starts } })
  target('idle relay, % of a core', resting['idle relay, % of a core'], { under: 25 })
  target('idle members, % of a core', resting['idle members, % of a core'], { under: 25 })
  target('gaps, idle and under load', gaps, { atMost: 0 })
  target('p99 delay, against nats.js', ratio('delay, p99, ms', delays.link, delays['nats.js']), { atMost: 1 })
  target("relay's peak KB for each member", kilobytes, { under: 100 })
}
