import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { Message } from 'craftbus'
import { bytes, frame, plugin } from '../test/support/wire.ts'
import { interleaved, mapValues, note, quantile, ratio, table, target } from './figures.ts'
import { CHANNEL, cpuSeconds, residentBytes, SETTLE_MS } from './measure.ts'
import { logIn, PAYLOAD_TO_CLIENT, PROXIES, startBackend, THRESHOLD } from './proxies.ts'

const PER_BACKEND = 10
const PACKETS_PER_SECOND = 20
const BUS_MESSAGES_PER_SECOND = 20
const WARM_UP_MS = 5000
/** A shared machine's speed drifts within seconds, and a p99 with it. So the turns are short. */
const MEASURE_MS = 2000
const ROUNDS = 11
const STAMPED = 0x2b

/** Reads frames under 128 bytes, which is all that this load has. */
function readFrames(socket, onFrame) {
  let rest
  socket.on('data', (chunk) => {
    const data = rest ? Buffer.concat([rest, chunk]) : chunk
    let at = 0
    for (; at < data.length && at + data[at] < data.length; at += data[at] + 1) onFrame(data, at + 2)
    rest = at < data.length ? data.subarray(at) : undefined
  })
}

/** Calls `act` at `perSecond`, evenly, for `ms`. Returns how many calls were made in that time. */
async function paced(perSecond, ms, act) {
  const started = performance.now()
  let done = 0
  for (let elapsed = 0; elapsed < ms; elapsed = performance.now() - started) {
    // A cap on each turn keeps this process reading too. Falling behind shows in the rate held.
    for (const due = Math.min((elapsed * perSecond) / 1000, done + 200); done < due; done++) act(done)
    await sleep(1)
  }
  return done
}

async function startProxy(name, players) {
  const backends = await Promise.all(Array.from({ length: players / PER_BACKEND }, startBackend))
  return { players, backends, proxy: await PROXIES[name](backends) }
}

/** Logs the players in to a proxy that has settled. `measure` puts one turn of load on it. */
async function network({ players, backends, proxy }) {
  const idle = residentBytes(proxy.pid)
  const pairs = []
  for (let i = 0; i < players; i++)
    pairs.push(await logIn(proxy.ports[i % backends.length], backends[i % backends.length]))
  const sockets = pairs.flatMap(({ client, server }) => [client, server])
  let delays = []
  let busDeliveries = 0
  for (const socket of sockets) {
    readFrames(socket, (data, id) =>
      data[id] === STAMPED ? delays.push(performance.now() - data.readDoubleBE(id + 1)) : busDeliveries++,
    )
  }
  const message = frame(
    plugin(PAYLOAD_TO_CLIENT, CHANNEL, new Message('changed', 'hub', randomUUID()).encode()),
    THRESHOLD,
  )
  const blank = frame(bytes(STAMPED, Buffer.alloc(24)), THRESHOLD)
  const offered = sockets.length * PACKETS_PER_SECOND
  const load = async (ms) => {
    await Promise.all([
      paced(offered, ms, (i) => {
        const packet = Buffer.from(blank)
        packet.writeDoubleBE(performance.now(), 3)
        sockets[i % sockets.length].write(packet)
      }),
      paced(BUS_MESSAGES_PER_SECOND, ms, (i) => pairs[i % backends.length].server.write(message)),
    ])
    await sleep(100)
  }
  await load(WARM_UP_MS)
  // V8 shrinks between turns, so the highest reading counts.
  let peak = residentBytes(proxy.pid)
  return {
    async measure() {
      delays = []
      busDeliveries = 0
      const cpu = cpuSeconds(proxy.pid)
      await load(MEASURE_MS)
      peak = Math.max(peak, residentBytes(proxy.pid))
      return {
        'rate held %': (100 * delays.length) / ((offered * MEASURE_MS) / 1000),
        'p50 ms': quantile(delays, 0.5),
        'p99 ms': quantile(delays, 0.99),
        'CPU µs per packet': ((cpuSeconds(proxy.pid) - cpu) * 1e6) / delays.length,
        'KB per player': (peak - idle) / players / 1000,
        'bus deliveries': busDeliveries,
      }
    },
    async close() {
      await proxy.kill()
      for (const { close } of pairs) close()
      for (const { server } of backends) server.close()
    },
  }
}

export async function scale() {
  const proxies = {
    'craftbus, 100': await startProxy('craftbus', 100),
    'pipe, 1000': await startProxy('pipe', 1000),
    'craftbus, 1000': await startProxy('craftbus', 1000),
  }
  await sleep(SETTLE_MS)
  const networks = {}
  for (const [name, started] of Object.entries(proxies)) networks[name] = await network(started)
  const results = await interleaved(
    mapValues(networks, ({ measure }) => measure),
    ROUNDS,
  )
  for (const { close } of Object.values(networks)) await close()
  table('Players sending 20 packets a second each way, ten to a backend, with bus traffic', results)
  const [small, large, pipe] = ['craftbus, 100', 'craftbus, 1000', 'pipe, 1000'].map((name) => results[name])
  target('rate held, against the pipe', ratio('rate held %', large, pipe), { atLeast: 0.97 })
  note('p99 delay, against the pipe', ratio('p99 ms', large, pipe))
  target('KB a player above idle', large['KB per player'], { atMost: 50 })
  target('CPU per packet, 1,000 players against 100', ratio('CPU µs per packet', large, small), { atMost: 1.1 })
}
