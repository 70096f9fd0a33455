// One publisher and its subscribers. Each library is used directly, and every subscriber decodes every message.
import { randomUUID } from 'node:crypto'
import { connect } from '@nats-io/transport-node'
import { Message, MessageBus, relayLink } from 'craftbus'
import { Redis } from 'ioredis'
import { asBuffer } from '../dist/base/bytes.js'
// The peers decode as a bus does, so that the comparison is of the transports.
import { Decoder } from '../dist/message/decoder.js'
import { median } from './figures.ts'
import { CHANNEL, serve } from './measure.ts'

const BATCHES_IN_FLIGHT = 4
const uuid = randomUUID()
const encode = () => new Message('changed', 'm0', uuid).encode()

let delivered = 0
let waiter = { count: Infinity }
let subscribers
let publish

function heard({ payload }) {
  if (payload.length === uuid.length && ++delivered === waiter.count) waiter.resolve()
}

function deliveries(count) {
  if (delivered >= count) return undefined
  return new Promise((resolve) => {
    waiter = { count, resolve }
  })
}

const CLIENTS = {
  async link(url, id, tls) {
    const bus = new MessageBus(relayLink(url, { token: `m${id}`, tls }), CHANNEL, `m${id}`)
    bus.subscribe('changed', heard)
    await bus.register()
    return (count) => {
      for (let i = 0; i < count; i++) bus.publish('changed', uuid)
    }
  },
  async nats(url, id) {
    const decoder = new Decoder()
    const connection = await connect({ servers: url })
    if (id > 0) connection.subscribe(CHANNEL, { callback: (_, { data }) => heard(decoder.decode(asBuffer(data))) })
    await connection.flush()
    return (count) => {
      for (let i = 0; i < count; i++) connection.publish(CHANNEL, encode())
    }
  },
  async redis(url, id) {
    const decoder = new Decoder()
    const redis = new Redis(url).on('messageBuffer', (_, data) => heard(decoder.decode(data)))
    await (id > 0 ? redis.subscribe(CHANNEL) : redis.ping())
    return (count) => {
      if (count === 1) return void redis.publish(CHANNEL, encode())
      const pipeline = redis.pipeline()
      for (let i = 0; i < count; i++) pipeline.publish(CHANNEL, encode())
      void pipeline.exec()
    }
  },
}

serve({
  async open(kind, url, count, tls) {
    subscribers = count
    ;[publish] = await Promise.all(Array.from({ length: count + 1 }, (_, id) => CLIENTS[kind](url, id, tls)))
  },
  async flood(wanted, size) {
    delivered = 0
    const batches = Math.ceil(wanted / subscribers / size)
    const [started, cpu] = [performance.now(), process.cpuUsage()]
    for (let batch = 0; batch < batches; batch++) {
      publish(size)
      await deliveries((batch + 2 - BATCHES_IN_FLIGHT) * size * subscribers)
    }
    await deliveries(batches * size * subscribers)
    const { user, system } = process.cpuUsage(cpu)
    return { delivered, seconds: (performance.now() - started) / 1000, cpu: (user + system) / 1e6 }
  },
  async lone(count) {
    const times = []
    for (let i = 0; i < count; i++) {
      delivered = 0
      const started = performance.now()
      publish(1)
      await deliveries(subscribers)
      times.push(performance.now() - started)
    }
    return median(times) * 1000
  },
})
