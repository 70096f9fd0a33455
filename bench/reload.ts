import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { freePort } from '../test/support/servers.ts'
import { interleaved, table, target } from './figures.ts'
import { configText, startRelay } from './measure.ts'
import { logIn, marker, startBackend } from './proxies.ts'

const SERVERS = 300
const ROUNDS = 9
/** Keeps measuring after the log line, in case work was left for later. */
const AFTER_MS = 200
const STALL = 'longest round trip, ms'

async function longestRoundTrip(client, during) {
  const packet = marker('echo')
  let done = false
  const work = during().finally(() => {
    done = true
  })
  let longest = 0
  while (!done) {
    const started = performance.now()
    client.write(packet)
    await once(client, 'data')
    longest = Math.max(longest, performance.now() - started)
  }
  await work
  return { [STALL]: longest }
}

export async function reload() {
  const backends = await Promise.all(Array.from({ length: SERVERS }, startBackend))
  const servers = {}
  for (const [i, { port }] of backends.entries()) servers[`s${i}`] = { listen: await freePort(), backend: port }
  const settings = { link: { listen: 0 }, servers }
  const relay = await startRelay(settings)
  const { client, server, close } = await logIn(relay.ports.s0, backends[0])
  server.on('data', (chunk) => server.write(chunk))

  const reloading = (text, expected) =>
    longestRoundTrip(client, async () => {
      relay.output = ''
      writeFileSync(relay.config, text)
      process.kill(relay.pid, 'SIGHUP')
      while (!/Reloaded|Kept the old/.test(relay.output)) await sleep(5)
      if (!expected.test(relay.output)) throw new Error(`The reload went otherwise: ${relay.output}`)
      await sleep(AFTER_MS)
    })
  let limit = 100
  const changed = () => configText({ limits: { 'messages-per-second': ++limit }, ...settings })
  const results = await interleaved(
    {
      'no reload': () => longestRoundTrip(client, () => sleep(AFTER_MS)),
      good: () => reloading(changed(), /Reloaded/),
      refused: () => reloading(`${changed()}gatewya = true\n`, /Kept the old.*gatewya/),
    },
    ROUNDS,
  )
  table(`One player's packets, while a config of ${SERVERS} servers is reloaded`, results)
  target('stall in a good reload, ms', results.good[STALL], { under: 100 })
  target('stall in a refused reload, ms', results.refused[STALL], { under: 100 })
  close()
  for (const backend of backends) backend.server.close()
  await relay.kill()
}
