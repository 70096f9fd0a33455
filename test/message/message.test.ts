import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Message } from '../../src/index.ts'
import { explain } from '../../src/message/explain.ts'
import vectors from '../fixtures/wire-vectors.json'

const hex = (bytes) => Buffer.from(bytes).toString('hex')

test.each(vectors.encode)('encodes as Java does: $name', ({ message, hex: expected, throws }) => {
  const encode = () => hex(new Message(message.type, message.origin, message.payload).encode())
  if (throws) expect(encode).toThrow(throws === 'blank type' ? /blank/ : /too large/)
  else expect(encode()).toBe(expected)
})

test.each(vectors.decode)('decodes as Java does: $name', ({ hex: input, message }) => {
  expect(Message.decode(new Uint8Array(Buffer.from(input, 'hex')))).toEqual(message)
})

test('type and origin are required, and a missing payload is empty', () => {
  expect(() => new Message(undefined, 'hub')).toThrow(/type is required/)
  expect(() => new Message('t', null)).toThrow(/origin is required/)
  expect(() => new Message('t', 'o', 42)).toThrow(expect.objectContaining({ code: 'INVALID_MESSAGE' }))
  expect([new Message('t', 'o').payload, new Message('t', 'o', null).payload]).toEqual(['', ''])
})

test('a string too long for its own length field is too large, not wrapped around', () => {
  expect(() => new Message('t', 'o', 'x'.repeat(65_540)).encode()).toThrow(
    expect.objectContaining({ code: 'MESSAGE_TOO_LARGE' }),
  )
})

test('any UTF-16 survives a round trip', () => {
  const units = fc.array(fc.integer({ min: 0, max: 0xffff })).map((codes) => String.fromCharCode(...codes))
  const property = fc.property(units, units, units, (type, origin, payload) => {
    const message = new Message(`t${type}`, origin, payload)
    expect(Message.decode(message.encode())).toEqual(message)
  })
  fc.assert(property, { seed: 1, numRuns: 500 })
})

test('decode never throws, and explain agrees with it', () => {
  for (const input of [null, undefined, 'text', {}, 7]) expect(Message.decode(input)).toBeNull()
  const field = fc.uint8Array({ maxLength: 3 }).map((data) => [0, data.length, ...data])
  const property = fc.property(field, field, field, fc.nat(3), (type, origin, payload, cut) => {
    const all = [...type, ...origin, ...payload]
    const data = Buffer.from(all.slice(0, cut === 0 ? -1 : undefined))
    expect(explain(data).valid).toBe(Message.decode(data) !== null)
  })
  fc.assert(property, { seed: 2, numRuns: 3000 })
})
