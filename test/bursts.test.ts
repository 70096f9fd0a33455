import { once } from 'node:events'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Message } from '../src/index.ts'
import { BatchReader } from '../src/link/batch.ts'
import { MAX_FRAME_BYTES } from '../src/link/wire.ts'
import { encodedSize } from '../src/message/message.ts'
import { packAddressed, REPLY } from '../src/message/reserved.ts'
import { withTrailer } from '../src/message/trailer.ts'
import { CHANNEL, numbers } from './support/basics.ts'
import { rawBackend, rawJoin } from './support/raw.ts'
import { rawLink } from './support/raw-link.ts'
import { startRelay } from './support/relay.ts'
import { bytes } from './support/wire.ts'

const plain = (payload, type = 't', origin = 'a') => Buffer.from(new Message(type, origin, payload).encode())

function numbered(instance, sequence) {
  const message = new Message('t', 'a', 'key')
  return withTrailer(message, encodedSize(message), { instance, sequence })
}

/** `a` sends, and `b` listens. `routed` holds how many messages each envelope stood for. */
async function pair(settings) {
  const relay = await startRelay({ services: ['a', 'b', 'c'], ...settings })
  const [a, b] = await Promise.all([rawLink(relay, 'a'), rawLink(relay, 'b')])
  await b.tell({ op: 'subscribe', channel: CHANNEL })
  const routed = []
  relay.daemon.router.observers.add({ takesBursts: true, routed: ({ burst }) => routed.push(burst?.count ?? 1) })
  const heard = async () => {
    await b.settled()
    return b.frames.splice(0).flatMap((frame) => {
      expect(frame.length).toBeLessThanOrEqual(MAX_FRAME_BYTES)
      const messages = []
      for (const batch = new BatchReader(frame); batch.next(); ) messages.push(batch.message.toString('hex'))
      return messages
    })
  }
  const pass = async (messages) => {
    a.send(CHANNEL, ...messages)
    await a.settled()
    return heard()
  }
  return { relay, a, routed, heard, pass }
}

const hex = (messages) => messages.map((data) => data.toString('hex'))

test('like messages are routed as one, and each is counted', async () => {
  const { relay, routed, pass } = await pair()
  await rawLink(relay, 'c')
  const messages = numbers(100).map((payload) => plain(payload))
  expect(await pass(messages)).toEqual(hex(messages))
  expect(routed).toEqual([100])
  const metrics = await (await relay.http('metrics')).text()
  expect(metrics).toContain('craftbus_messages_total{kind="service",name="a"} 100\n')
  expect(metrics).toContain('craftbus_deliveries_total{kind="service",name="b"} 100\n')
  expect(metrics).toContain('craftbus_skips_total{kind="service",name="c",reason="not-subscribed"} 100\n')
})

test('nothing passes in a burst that would be refused alone', async () => {
  const { a, routed, pass } = await pair({
    services: { a: { types: ['t', 'u'] }, b: {} },
    limits: { 'service-messages-per-second': 0 },
  })
  const message = fc
    .tuple(
      fc.constantFrom(...'ttttttuv'),
      fc.constantFrom(...'aaaaaaab'),
      fc.oneof({ arbitrary: fc.string(), weight: 6 }, fc.string({ unit: 'binary' })),
      fc.constantFrom(...Array(6).fill('none'), 'cut', 'byte', 'tail'),
      fc.nat(),
      fc.nat(255),
    )
    .map(([type, origin, payload, damage, at, byte]) => {
      const data = plain(payload, type, origin)
      if (damage === 'cut') return data.subarray(0, at % data.length)
      if (damage === 'byte') data[at % data.length] = byte
      return damage === 'tail' ? bytes(data, byte) : data
    })
  const agrees = async (messages) => {
    const allowed = messages.filter((data) => {
      const decoded = Message.decode(data)
      return decoded?.origin === 'a' && ['t', 'u'].includes(decoded.type)
    })
    a.told.length = 0
    expect(await pass(messages)).toEqual(hex(allowed))
    expect(a.told).toHaveLength(messages.length - allowed.length)
  }
  await fc.assert(fc.asyncProperty(fc.array(message, { minLength: 20, maxLength: 40 }), agrees), {
    seed: 1,
    numRuns: 300,
  })
  expect(routed.filter((count) => count > 1).length).toBeGreaterThan(300)
  const oversized = bytes(0, 1, 't', 0, 1, 'a', 0x75, 0x30, 'x'.repeat(30_000))
  await agrees([plain('1'), oversized, plain('2')])
})

test('a burst ends past 32 KiB, so that it fits a frame behind other messages', async () => {
  const { routed, pass } = await pair()
  const messages = numbers(13).map((payload) => plain(payload.padEnd(10_000)))
  expect(await pass(messages)).toEqual(hex(messages))
  expect(routed).toEqual([4, 4, 4, 1])
})

test('a burst stops at the flood limit', async () => {
  const { relay, a, heard } = await pair({ limits: { 'service-messages-per-second': 20 } })
  a.send(CHANNEL, ...numbers(500).map((payload) => plain(payload)))
  await once(a.socket, 'close')
  expect(await heard()).toHaveLength(100)
  expect(relay.logger.has('Cut off the service a')).toBe(true)
})

test('the roster learns the last number of each run in a frame', async () => {
  const { relay, pass } = await pair()
  const runs = ['a'.repeat(16), `${'a'.repeat(15)}b`]
  await pass(runs.flatMap((run, index) => [1, 2, 3].map((sequence) => numbered(run, sequence + index))))
  const late = await rawLink(relay, 'c')
  await late.tell({ op: 'subscribe', channel: CHANNEL, heartbeats: 'roster' })
  const listed = late.told.find(({ op }) => op === 'roster').runs
  expect(listed.map(({ run, last }) => [run, last])).toEqual([
    [runs[0], 3],
    [runs[1], 4],
  ])
})

test('replies in a row each go to their own asker', async () => {
  const { pass } = await pair()
  const replies = [...'bcb'].map((to) => plain(packAddressed({ to, type: 't', id: '1', payload: '' }), REPLY))
  expect(await pass(replies)).toEqual(hex([replies[0], replies[2]]))
})

test('a backend gets each message of a burst, and so does an observer such as a tap', async () => {
  const messages = numbers(5).map((payload) => plain(payload))
  const backend = await rawBackend()
  const inPath = await pair({ servers: { hub: backend.port } })
  await rawJoin(inPath.relay.port('hub'), backend)
  await inPath.pass(messages)
  expect(inPath.routed).toEqual([1, 1, 1, 1, 1])

  const watched = await pair()
  const seen = []
  watched.relay.daemon.router.observers.add({ routed: ({ label }) => seen.push(label.message.payload) })
  await watched.pass(messages)
  expect(seen).toEqual(numbers(5))
})
