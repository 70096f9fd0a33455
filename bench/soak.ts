// Ten members, one of them Java, publish numbered messages while their routes are cut and the relay restarts.
import { existsSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { setup as buildJava } from '../test/interop/install.ts'
import { startJvm } from '../test/interop/java-members.ts'
import { typeScriptMember } from '../test/support/driven.ts'
import { forwarder } from '../test/support/forwarder.ts'
import { freePort } from '../test/support/servers.ts'
import { table, target } from './figures.ts'
import { CHANNEL, PATIENCE_MS, startRelay, until } from './measure.ts'

const MEMBERS = 10
const RESTARTS = 100
/** Each member publishes this many at a time, 20 times between one restart and the next. */
const BURST = 50
const BURSTS = 10
const EACH = 2 * RESTARTS * BURSTS * BURST

async function holds(isDone) {
  const deadline = performance.now() + PATIENCE_MS
  while (!(await isDone()) && performance.now() < deadline) await sleep(20)
  return performance.now() < deadline
}

export async function soak() {
  await buildJava()
  const services = { fleet: { token: 'fleet', names: ['m*'] } }
  const relay = await startRelay({ link: { listen: await freePort() }, services })
  const jvm = await startJvm()
  const members = []
  for (let at = 0; at < MEMBERS; at++) {
    const route = await forwarder(relay.ports.link)
    const options = { urls: route.url, token: 'fleet', channel: CHANNEL, id: `m${at}` }
    members.push({ ...(await (at === 0 ? jvm.open : typeScriptMember)(options)), route, sent: 0 })
  }
  const everyone = (act) => Promise.all(members.map(act))
  await everyone(({ call }) => call('register'))

  const talk = () =>
    everyone(async (member) => {
      for (let burst = 0; burst < BURSTS; burst++) {
        member.sent += await member.call('publishMany', 'n', member.sent, BURST)
        await sleep(60)
      }
    })
  const linked = async () => {
    if (!(await holds(async () => (await everyone(({ call }) => call('connected'))).every(Boolean))))
      throw new Error('A member did not link again')
  }
  const cut = async ({ route }) => {
    await sleep(Math.random() * 400)
    route.swallow()
    await sleep(Math.random() * 150)
    route.cut()
  }
  const restart = async () => {
    await sleep(200 + Math.random() * 300)
    process.kill(relay.pid, 'SIGTERM')
    await until('the relay to stop', () => !existsSync(`/proc/${relay.pid}`))
    await relay.kill()
    await relay.start()
  }
  const started = performance.now()
  for (let round = 0; round < RESTARTS; round++) {
    await Promise.all([talk(), everyone(cut)])
    await linked()
    await Promise.all([talk(), restart()])
    await linked()
  }

  const tallies = () => everyone(({ call }) => call('tally'))
  const total = async (figure) =>
    (await tallies()).flatMap(({ from }) => Object.values(from)).reduce((sum, tally) => sum + tally[figure], 0)
  const due = MEMBERS * (MEMBERS - 1) * EACH
  await holds(async () => (await total('received')) >= due)
  const gaps = (await tallies()).reduce((sum, tally) => sum + tally.gaps, 0)
  table('Through clean restarts and cuts', {
    link: {
      messages: members.reduce((sum, { sent }) => sum + sent, 0),
      restarts: RESTARTS,
      cuts: RESTARTS * MEMBERS,
      seconds: (performance.now() - started) / 1000,
    },
  })
  target('deliveries lost', due - (await total('received')) + (await total('repeats')), { atMost: 0 })
  target('repeated or out of order', (await total('repeats')) + (await total('outOfOrder')), { atMost: 0 })
  target('gaps', gaps, { atMost: 0 })
  for (const { route } of members) route.close()
  await Promise.all([jvm.kill(), relay.kill()])
}
