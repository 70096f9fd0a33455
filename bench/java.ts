import { spawn } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { BUILD_CLASS_PATH, maven } from '../test/interop/java.ts'
import { startNats, startRedis } from '../test/support/servers.ts'
import { interleaved, mapValues, median, ratio, table, target } from './figures.ts'
import { here, scratchFile, startRelay } from './measure.ts'

const BATCH_SIZES = [250, 1000, 2000]

async function classPath() {
  const file = scratchFile('classpath', '')
  await maven(here('../java'), ['install', '-DskipTests'])
  await maven(here('java'), [BUILD_CLASS_PATH, `-Dmdep.outputFile=${file}`])
  return readFileSync(file, 'utf8')
}

async function open(path, kind, server) {
  const args = ['-Xmx512m', '-cp', path, here('java/Fanout.java'), kind, server.url]
  const jvm = spawn('java', args, { stdio: ['pipe', 'pipe', 'inherit'] })
  const figures = createInterface(jvm.stdout)[Symbol.asyncIterator]()
  const run = async (command, count, size) => {
    jvm.stdin.write(`${command} ${count} ${size}\n`)
    const { value, done } = await figures.next()
    if (done) throw new Error(`The JVM for ${kind} ended`)
    return Number(value)
  }
  // This warms the JVM too. Each library gets the batch size that suits it best.
  await run('lone', 20_000, 1)
  const trial = (size) => async () => ({ rate: await run('flood', 1_600_000, size) })
  const trials = await interleaved(Object.fromEntries(BATCH_SIZES.map((size) => [size, trial(size)])), 3)
  const [size] = BATCH_SIZES.toSorted((a, b) => median(trials[b].rate) - median(trials[a].rate))
  return { run, size, stop: () => Promise.all([jvm.kill('SIGKILL'), server.kill()]) }
}

export async function java() {
  const path = await classPath()
  const relay = await startRelay({
    link: { listen: 0 },
    services: { fleet: { token: 'bench', names: ['m*'] } },
    // The flood limit would slow the publisher. Neither broker has one.
    limits: { 'service-messages-per-second': 0 },
  })
  const setUps = {
    link: await open(path, 'link', relay),
    jnats: await open(path, 'jnats', await startNats()),
    Jedis: await open(path, 'jedis', await startRedis()),
  }
  const candidates = mapValues(setUps, ({ run, size }) => async () => ({
    'million deliveries a second': (await run('flood', 1_600_000, size)) / 1e6,
    'lone message µs': await run('lone', 2000, 1),
    'publish call in a burst of 100, µs': await run('call', 5000, 100),
    'lone publish call, µs': await run('call', 2000, 1),
  }))
  const results = await interleaved(candidates, 9)
  table('Java: one publisher, 8 subscribers, a UUID payload, every message decoded', results)
  const { link, jnats, Jedis } = results
  const [rate, lone, inBurst, loneCall] = Object.keys(link)
  target('deliveries, against Jedis', ratio(rate, link, Jedis), { atLeast: 1.5 })
  // Jedis writes on the caller's thread, which a game cannot afford, so jnats is the fair peer for one message.
  target('lone message, against jnats', ratio(lone, link, jnats), { atMost: 1 })
  target('lone publish call, against jnats', ratio(loneCall, link, jnats), { atMost: 1 })
  target(inBurst, link[inBurst], { under: 2 })
  for (const { stop } of Object.values(setUps)) await stop()
}
