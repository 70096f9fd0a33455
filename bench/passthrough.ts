import { once } from 'node:events'
import { createRequire } from 'node:module'
import { setTimeout as sleep } from 'node:timers/promises'
import { bytes, frame } from '../test/support/wire.ts'
import { interleaved, mapValues, median, note, ratio, table, target } from './figures.ts'
import { cpuSeconds } from './measure.ts'
import { arrival, logIn, marker, PROXIES, startBackend, THRESHOLD } from './proxies.ts'

const captured = (name) =>
  createRequire(import.meta.url)('minecraft-packets').pc['1.20.1']['from-server'][name].map(({ raw }) => raw)

/** About a megabyte of real packets: 50 entity moves to each chunk. */
function traffic() {
  const [chunks, moves] = ['map_chunk', 'rel_entity_move'].map((name) =>
    captured(name).map((packet) => frame(packet, THRESHOLD)),
  )
  const unit = bytes(
    ...chunks.flatMap((chunk) => [chunk, ...Array.from({ length: 50 }, (_, i) => moves[i % moves.length])]),
  )
  return bytes(...Array(Math.ceil(1e6 / unit.length)).fill(unit))
}

async function connectAll(names) {
  const links = {}
  for (const name of names) {
    const backend = await startBackend()
    const proxy = await PROXIES[name]([backend])
    const pair = await logIn(proxy.ports[0], backend, captured('login')[0])
    links[name] = {
      ...pair,
      pid: proxy.pid,
      stop: () => Promise.all([pair.close(), backend.server.close(), proxy.kill()]),
    }
  }
  return links
}

export async function throughput() {
  const block = traffic()
  const links = await connectAll(Object.keys(PROXIES))
  const run = async ({ client, server, pid }, blocks) => {
    const cpu = cpuSeconds(pid)
    const arrived = arrival(client, marker('end'))
    for (let i = 0; i < blocks; i++) if (!server.write(block)) await once(server, 'drain')
    server.write(marker('end'))
    await arrived
    const gigabytes = (blocks * block.length) / 1e9
    return { 'CPU s per GB': (cpuSeconds(pid) - cpu) / gigabytes }
  }
  const candidates = mapValues(links, (link, name) => () => run(link, name === 'minecraft-protocol' ? 3 : 1000))
  await interleaved(candidates, 1)
  const results = await interleaved(candidates)
  table('Passing game traffic through', results)
  note('CPU per GB, against the pipe', ratio('CPU s per GB', results.craftbus, results.pipe))
  for (const { stop } of Object.values(links)) await stop()
}

export async function latency() {
  const links = await connectAll(['pipe', 'craftbus', 'haproxy'])
  const packet = frame(captured('rel_entity_move')[0], THRESHOLD)
  await sleep(200)
  for (const { server } of Object.values(links)) server.on('data', (chunk) => server.write(chunk))
  const candidates = mapValues(links, ({ client }) => async () => {
    const times = []
    for (let i = 0; i < 5000; i++) {
      const started = performance.now()
      client.write(packet)
      await once(client, 'data')
      times.push(performance.now() - started)
    }
    return { 'median µs': median(times) * 1000 }
  })
  await interleaved(candidates, 1)
  const results = await interleaved(candidates, 15)
  table('Round trip of a small packet', results)
  target('round trip, against the pipe', ratio('median µs', results.craftbus, results.pipe), { atMost: 1.25 })
  for (const { stop } of Object.values(links)) await stop()
}
