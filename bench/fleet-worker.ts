// A whole fleet in one process. They take turns to publish, and every other member decodes each message.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from '@nats-io/transport-node'
import { Message, MessageBus, relayLink } from 'craftbus'
import { asBuffer } from '../dist/base/bytes.js'
// The peers decode as a bus does, so that the comparison is of the transports.
import { Decoder } from '../dist/message/decoder.js'
import { quantile } from './figures.ts'
import { CHANNEL, machineMs, PATIENCE_MS, QUIET, serve, until } from './measure.ts'

const uuid = randomUUID()

const buses = []
const counts = { known: 0, ready: 0, gaps: 0 }
let size
let publishers
let turn = 0
let delays = []

const heard = ({ payload }) => delays.push(performance.now() - Number(payload.slice(uuid.length)))

const summary = () => ({ 'delay, median, ms': quantile(delays, 0.5), 'delay, p99, ms': quantile(delays, 0.99) })

const acquainted = () => counts.known === buses.length * (size - 1)

const CLIENTS = {
  async link(url, id) {
    const bus = new MessageBus(relayLink(url, { token: 'fleet' }), CHANNEL, `m${id}`, { logger: QUIET })
    buses.push(bus)
    const count =
      (step) =>
      ({ serverId }) => {
        if (serverId !== 'database') counts.known += step
      }
    bus.on('join', count(1)).on('leave', count(-1))
    bus.on('ready', () => counts.ready++).on('gap', () => counts.gaps++)
    bus.subscribe('changed', heard)
    bus.subscribe('row', ({ payload }) => delays.push(machineMs() - Number(payload)))
    bus.respond('online', () => '20')
    await bus.register()
    return (payload) => bus.publish('changed', payload)
  },
  async nats(url, id) {
    const decoder = new Decoder()
    const connection = await connect({ servers: url, noEcho: true })
    connection.subscribe(CHANNEL, { callback: (_, { data }) => heard(decoder.decode(asBuffer(data))) })
    await connection.flush()
    return (payload) => connection.publish(CHANNEL, new Message('changed', `m${id}`, payload).encode())
  },
}

serve({
  /** All at once, as this process's part of a fleet of `total`. Returns the seconds until each knows all the others. */
  async join(kind, url, count, first = 0, total = count) {
    size = total
    const started = performance.now()
    publishers = await Promise.all(Array.from({ length: count }, (_, id) => CLIENTS[kind](url, first + id)))
    if (kind === 'link') await until('the members to see each other', acquainted)
    return (performance.now() - started) / 1000
  },
  async broadcast(count, perSecond) {
    delays = []
    const started = performance.now()
    for (let i = 0; i < count; i++) {
      const due = started + (i * 1000) / perSecond
      await sleep(Math.max(0, due - performance.now()))
      // From when it was due if that is past, so that a stall of this process counts against the messages it held up.
      publishers[turn++ % size](uuid + Math.min(due, performance.now()))
    }
    await until('every delivery', () => delays.length === count * (size - 1))
    return summary()
  },
  /** Waits for that many rows of the outbox at every member. */
  async rows(count) {
    await until('every row', () => delays.length === count * size)
    const result = summary()
    delays = []
    return result
  },
  /** Two members send to each other in turn, so that no two messages share a frame. */
  direct(count) {
    const [a, b] = buses
    return new Promise((resolve) => {
      const pass = (from, to) =>
        from.subscribe('direct', ({ payload }) => {
          if (payload < count) return from.send(to.serverId, 'direct', String(Number(payload) + 1))
          for (const stop of stops) stop()
          return resolve()
        })
      const stops = [pass(a, b), pass(b, a)]
      a.send(b.serverId, 'direct', '1')
    })
  },
  async askAll() {
    const started = performance.now()
    const { replies } = await buses[0].requestAll('online', '', { timeout: PATIENCE_MS })
    if (replies.size !== size - 1) throw new Error(`Only ${replies.size} replied`)
    return performance.now() - started
  },
  /** Resolves once every member has connected `times` times, and knows all the others. */
  reconnected: (times) => until('the members to return', () => counts.ready >= times * size && acquainted()),
  gaps: () => counts.gaps,
  reconnects: () => counts.ready - buses.length,
})
