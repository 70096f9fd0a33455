// The proxy plugin: what sharing the proxy's port costs, and the memory that its relay adds.
import { randomUUID } from 'node:crypto'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fingerprintOf } from '../dist/base/fingerprint.js'
import { buildPlugin, relayOf, testProxyArguments } from '../test/interop/plugin-build.ts'
import { freePort, startProgram } from '../test/support/servers.ts'
import { interleaved, mapValues, note, ratio, repeated, table, target } from './figures.ts'
import { configText, residentBytes, scratchFile, startRelay, worker } from './measure.ts'

const MEMBERS = 100
const BATCH = 1000
const settings = (link) => ({
  link,
  services: Object.fromEntries(Array.from({ length: MEMBERS }, (_, id) => [`m${id}`, { token: `m${id}` }])),
  limits: { 'service-messages-per-second': 0 },
})
const trusting = (config) => ({ fingerprint: fingerprintOf(readFileSync(config.replace(/toml$/, 'crt'), 'utf8')) })

async function startProxy() {
  const cwd = join(dirname(scratchFile('proxies', '')), randomUUID())
  const config = join(cwd, 'craftbus.toml')
  mkdirSync(cwd)
  writeFileSync(config, configText(settings({ private: true })))
  const port = await freePort()
  const proxy = await startProgram('java', ['-Xmx256m', ...testProxyArguments(cwd, port, 1)], 'craftbus relay ready')
  return Object.assign(proxy, { url: `wss://127.0.0.1:${port}`, tls: trusting(config) })
}

async function startDirect(isPrivate) {
  const relay = await startRelay(settings({ listen: 0, private: isPrivate }))
  return isPrivate ? Object.assign(relay, { url: relay.url.replace('ws', 'wss'), tls: trusting(relay.config) }) : relay
}

async function link(server, subscribers) {
  const clients = worker('fanout-worker.ts')
  await clients.call('open', 'link', server.url, subscribers, server.tls)
  return { server, clients }
}

async function memory() {
  const proxy = await startProxy()
  const megabytes = async () => {
    await sleep(3000)
    return residentBytes(relayOf(proxy.pid)) / 1e6
  }
  const idle = await megabytes()
  const { clients } = await link(proxy, MEMBERS - 1)
  await clients.call('lone', 200)
  const linked = await megabytes()
  await clients.call('flood', 20_000_000, BATCH)
  const flooded = await megabytes()
  await Promise.all([clients.kill(), proxy.kill()])
  return { 'idle MB': idle, [`${MEMBERS} members MB`]: linked, 'after a flood MB': flooded }
}

export async function sharedPort() {
  await buildPlugin()
  const setUps = {
    'shared port': await link(await startProxy(), 8),
    'direct, TLS': await link(await startDirect(true), 8),
    'direct, plain': await link(await startDirect(false), 8),
  }
  const candidates = mapValues(setUps, ({ clients }) => async () => {
    const { delivered, seconds } = await clients.call('flood', 3_200_000, BATCH)
    return {
      'million deliveries a second': delivered / seconds / 1e6,
      'lone message µs': await clients.call('lone', 2000),
    }
  })
  // A JVM needs longer to warm up than the one round that `interleaved` gives it.
  await interleaved(candidates, 2)
  const results = await interleaved(candidates, 9)
  table("Through the proxy's port, one publisher and 8 subscribers", results)
  const against = (peer) => ratio('million deliveries a second', results['shared port'], results[peer])
  target('deliveries, against a direct link with the same TLS', against('direct, TLS'), { atLeast: 0.7 })
  note('deliveries, against a direct link with no TLS', against('direct, plain'))
  for (const { server, clients } of Object.values(setUps)) await Promise.all([clients.kill(), server.kill()])
  table("The resident memory of the plugin's relay", { relay: await repeated(memory, 3) })
}
