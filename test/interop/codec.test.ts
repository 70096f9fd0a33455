import { execFileSync } from 'node:child_process'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Message } from '../../src/index.ts'
import { isBlank } from '../../src/message/message.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { member, numbers, withPlayer } from '../support/basics.ts'
import { JAVA, program } from './java.ts'

const ask = (lines) =>
  execFileSync(JAVA, program('Codec'), { input: lines.join('\n'), encoding: 'utf8', maxBuffer: 2 ** 28 })
    .trimEnd()
    .split('\n')
const hex = (bytes) => Buffer.from(bytes).toString('hex')
const javaReads = (inputs) => ask(inputs.map((bytes) => `read ${hex(bytes)}`))
const spell = (message) =>
  message
    ? [message.type, message.origin, message.payload].map((text) => hex(Buffer.from(text, 'utf16le').swap16())).join()
    : 'null'

const units = fc.array(fc.oneof(fc.nat(0x90), fc.nat(0xffff))).map((codes) => String.fromCharCode(...codes))
const messages = fc
  .tuple(units, units, units)
  .map(([type, origin, payload]) => new Message(`t${type}`, origin, payload))

test("we read Java's messages, write the same bytes, and refuse the same oversized ones", () => {
  let oversized = 0
  for (const line of ask(numbers(3000, 'invent '))) {
    const [fields, bytes] = line.split(' ')
    const message = new Message(
      ...fields.split(',').map((digits) => Buffer.from(digits, 'hex').swap16().toString('utf16le')),
    )
    const fits = bytes.length <= 60_000
    expect(spell(Message.decode(Buffer.from(bytes, 'hex')))).toBe(fits ? fields : 'null')
    if (fits) expect(hex(message.encode())).toBe(bytes)
    else expect(() => message.encode()).toThrow(/too large/)
    if (!fits) oversized++
  }
  expect(oversized).toBeGreaterThan(5)
})

test('Java reads ours', () => {
  const sample = fc.sample(messages, { seed: 9, numRuns: 3000 })
  expect(javaReads(sample.map((message) => message.encode()))).toEqual(sample.map(spell))
})

test('both agree on damaged bytes', () => {
  const damaged = fc
    .sample(fc.tuple(messages, fc.nat(), fc.nat(255)), { seed: 10, numRuns: 20_000 })
    .map(([message, at, byte]) => {
      const bytes = message.encode()
      bytes[at % bytes.length] = byte
      return bytes
    })
  const ours = damaged.map((bytes) => spell(Message.decode(bytes)))
  expect(ours).toEqual(javaReads(damaged))
  expect(ours.filter((result) => result !== 'null').length).toBeGreaterThan(2000)
  expect(ours.filter((result) => result === 'null').length).toBeGreaterThan(2000)
})

test('both agree on which code points are blank', () => {
  const ours = Array.from({ length: 0x110000 }, (_, point) => point).filter((point) =>
    isBlank(String.fromCodePoint(point)),
  )
  expect(ask(['blanks'])).toEqual([ours.join()])
})

test('Java reads past trailers, and sees only reserved types for what it must not act on', async () => {
  const network = new MemoryNetwork()
  const wire = []
  const deliver = ({ data }) => {
    wire.push(data)
    return 'sent'
  }
  // The relay sends heartbeats only to a backend that has a tracked bus beside its StoneLib plugins.
  const backend = Object.assign(withPlayer(network, 'java'), { deliver, tracks: () => true })
  const java = await member(backend, 'java', { track: false })
  const [a, b] = [await member(withPlayer(network, 'a'), 'a'), await member(withPlayer(network, 'b'), 'b')]
  const payloads = [...fc.sample(units, { seed: 11, numRuns: 200 }), 'x'.repeat(29_928)]
  for (const payload of payloads) a.bus.publish('t', payload)
  b.bus.respond('t', () => 'reply')
  a.bus.send('java', 't')
  a.bus.request('java', 't').catch(() => {})
  java.bus.request('b', 't').catch(() => {})
  await network.settle({ handlers: true })
  await a.bus.unregister()
  await network.settle()

  const read = javaReads(wire)
  expect(read).toEqual(wire.map((data) => spell(Message.decode(data))))
  expect(read.filter((line) => line.startsWith('0074,'))).toEqual(
    payloads.map((payload) => spell(new Message('t', 'a', payload))),
  )
  const types = new Set(wire.map((data) => Message.decode(data).type))
  expect(types).toEqual(
    new Set(['t', ...['heartbeat', 'direct', 'request', 'reply', 'goodbye'].map((name) => `craftbus:${name}`)]),
  )
})
