import { setTimeout as sleep } from 'node:timers/promises'
import { startNats, startRedis } from '../test/support/servers.ts'
import { interleaved, mapValues, median, ratio, table, target } from './figures.ts'
import { cpuSeconds, startRelay, worker } from './measure.ts'

const BATCH_SIZES = [250, 1000, 2000]
const ADMIN = 'admin'

function startHub(subscribers) {
  const services = Object.fromEntries(
    Array.from({ length: subscribers + 1 }, (_, id) => [`m${id}`, { token: `m${id}` }]),
  )
  // The flood limit would slow the publisher. Neither broker has one.
  return startRelay({
    link: { listen: 0, 'admin-token': ADMIN },
    services,
    limits: { 'service-messages-per-second': 0 },
  })
}

/** Asks what an open status page asks, and reads a tap of everything, until the returned function is called. */
async function watch({ ports }) {
  const stop = new AbortController()
  const options = { headers: { authorization: `Bearer ${ADMIN}` }, signal: stop.signal }
  const get = async (route) => {
    const response = await fetch(`http://127.0.0.1:${ports.link}/${route}`, options)
    if (!response.ok) throw new Error(`${route} answered ${response.status}`)
    return response
  }
  const tap = (await get('tap')).body.pipeTo(new WritableStream())
  const page = async () => {
    for (let after = ''; ; await sleep(1000, null, options)) {
      await (await get('status')).json()
      after = (await (await get(`feed?after=${encodeURIComponent(after)}`)).json()).next
    }
  }
  Promise.all([tap, page()]).catch((error) => {
    if (!stop.signal.aborted) throw error
  })
  return () => stop.abort()
}

async function open(kind, server, subscribers) {
  const clients = worker('fanout-worker.ts')
  await clients.call('open', kind, server.url, subscribers)
  // Each library gets the number of messages to a tick that suits it best.
  const trial = (size) => async () => ({ seconds: (await clients.call('flood', 640_000, size)).seconds })
  const trials = await interleaved(Object.fromEntries(BATCH_SIZES.map((size) => [size, trial(size)])), 3)
  return {
    server,
    clients,
    size: BATCH_SIZES.toSorted((a, b) => median(trials[a].seconds) - median(trials[b].seconds))[0],
  }
}

export async function fanout() {
  const setUps = {
    'link, 8': await open('link', await startHub(8), 8),
    'nats.js, 8': await open('nats', await startNats(), 8),
    'ioredis, 8': await open('redis', await startRedis(), 8),
    'link, 80': await open('link', await startHub(80), 80),
    'link, 8, watched': await open('link', await startHub(8), 8),
  }
  const candidates = mapValues(setUps, ({ server, clients, size }, name) => async () => {
    const unwatch = name.endsWith('watched') ? await watch(server) : undefined
    const before = cpuSeconds(server.pid)
    const { delivered, seconds, cpu } = await clients.call('flood', 1_600_000, size)
    const serverCpu = cpuSeconds(server.pid) - before
    unwatch?.()
    return {
      'million deliveries a second': delivered / seconds / 1e6,
      'CPU ns per delivery': ((serverCpu + cpu) * 1e9) / delivered,
      'lone message µs': await clients.call('lone', 2000),
    }
  })
  const results = await interleaved(candidates, 9)
  table('One publisher, a UUID payload, every message decoded', results)
  const [link, nats, redis, wide, watched] = Object.values(results)
  const lead = (peer) => ratio('million deliveries a second', link, peer)
  const [quicker] = [nats, redis].sort((a, b) => median(a['lone message µs']) - median(b['lone message µs']))
  target('deliveries, against nats.js', lead(nats), { atLeast: 3 })
  target('deliveries, against pipelined ioredis', lead(redis), { atLeast: 4 })
  target('deliveries with the page and a tap open', ratio('million deliveries a second', watched, link), {
    atLeast: 0.7,
  })
  target('lone message, against the quicker peer', ratio('lone message µs', link, quicker), { atMost: 1.25 })
  target('CPU per delivery, 80 subscribers against 8', ratio('CPU ns per delivery', wide, link), { atMost: 1.1 })
  for (const { server, clients } of Object.values(setUps)) await Promise.all([clients.kill(), server.kill()])
}
