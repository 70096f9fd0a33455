// Linked members that note when each row reaches a handler, and a poller to compare them with.
import { setTimeout as sleep } from 'node:timers/promises'
import { MessageBus, relayLink } from 'craftbus'
import { createConnection } from 'mysql2/promise'
import { CHANNEL, machineMs, serve } from './measure.ts'

const arrivals = { outbox: new Map(), poll: new Map() }
const buses = []
const chatter = []
let rows = 0
let firstRowAt
let gaps = 0

async function poll(url) {
  const connection = await createConnection(url)
  for (const started = machineMs(); ; await sleep(1000 - ((machineMs() - started) % 1000))) {
    const [found] = await connection.query('SELECT id FROM polled')
    for (const { id } of found) arrivals.poll.set(`${id}`, machineMs())
    if (found.length > 0) await connection.query('DELETE FROM polled WHERE id IN (?)', [found.map(({ id }) => id)])
  }
}

serve({
  async join(url, count) {
    for (let index = 0; index < count; index++) {
      const bus = new MessageBus(relayLink(url, { token: 'fleet' }), CHANNEL, `m${index}`)
      buses.push(bus.on('gap', () => gaps++))
      await bus.register()
    }
    const last = buses.at(-1)
    last.subscribe('timed', ({ payload }) => arrivals.outbox.set(payload, machineMs()))
    last.subscribe('chatter', ({ payload }) => chatter.push(machineMs() - Number(payload)))
    last.subscribe('bulk', () => {
      if (rows++ === 0) firstRowAt = machineMs()
    })
  },
  startPolling: (url) => void poll(url),
  async arrivals(count) {
    while (arrivals.outbox.size < count || arrivals.poll.size < count) await sleep(10)
    const taken = structuredClone(arrivals)
    for (const each of Object.values(arrivals)) each.clear()
    return taken
  },
  /** Meanwhile one member talks to another. */
  async drain(count) {
    while (rows < count) {
      if (rows > 0) buses[0].publish('chatter', `${machineMs()}`)
      await sleep(10)
    }
    rows = 0
    return { seconds: (machineMs() - firstRowAt) / 1000, chatter: chatter.splice(0), gaps }
  },
})
