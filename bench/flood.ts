import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { interleaved, median, quantile, ratio, table, target } from './figures.ts'
import { cpuSeconds, startRelay, worker } from './measure.ts'
import { logIn, marker, startBackend } from './proxies.ts'

const BACKENDS = 300
const PER_SECOND = 15_000
const TURN_MS = 3000
const MEDIAN = 'round trip, median, ms'

export async function flood() {
  // The other backends and the service have a process of their own, so that their work does not delay the timing here.
  const load = worker('flood-worker.ts')
  const backend = await startBackend()
  const ports = [backend.port, ...(await load.call('listen', BACKENDS - 1))]
  const relay = await startRelay({
    link: { listen: 0 },
    services: { flooder: { token: 'flooder' } },
    servers: Object.fromEntries(ports.map((port, i) => [`s${i}`, { listen: 0, backend: port }])),
  })
  await load.call('join', relay.url, relay.ports)
  const carrier = await logIn(relay.ports.s0, backend)
  carrier.server.resume()
  const { client, server, close } = await logIn(relay.ports.s0, backend)
  const packet = marker('echo')
  server.on('data', (chunk) => chunk.includes(packet) && server.write(packet))

  // Paced as a player's packets are. Back to back, most would fall between the relay's busy spells.
  const measure = async () => {
    const [times, cpu] = [[], cpuSeconds(relay.pid)]
    for (const end = performance.now() + TURN_MS; performance.now() < end; await sleep(2 + Math.random() * 6)) {
      const started = performance.now()
      client.write(packet)
      await once(client, 'data')
      times.push(performance.now() - started)
    }
    const share = ((cpuSeconds(relay.pid) - cpu) * 100_000) / TURN_MS
    return { [MEDIAN]: median(times), 'round trip, p99, ms': quantile(times, 0.99), 'relay, % of a core': share }
  }
  await measure()
  // A flood leaves queues that take minutes to drain, so all the quiet rounds come first.
  const { quiet } = await interleaved({ quiet: measure })
  await load.call('start', PER_SECOND)
  await sleep(2 * TURN_MS)
  const { flooded } = await interleaved({ flooded: measure })
  table(`One player, while a service floods ${BACKENDS} backends with ${PER_SECOND} messages a second`, {
    quiet,
    flooded,
  })
  const metrics = await (await fetch(`http://127.0.0.1:${relay.ports.link}/metrics`)).text()
  const routed = Number(/craftbus_messages_total{kind="service",name="flooder"} (\d+)/.exec(metrics)[1])
  target('share of the flood that was routed', routed / (await load.call('offered')), { atLeast: 0.98 })
  target('round trip, against the quiet one', ratio(MEDIAN, flooded, quiet), { atMost: 3 })
  for (const each of [close, carrier.close, load.kill]) each()
  backend.server.close()
  await relay.kill()
}
