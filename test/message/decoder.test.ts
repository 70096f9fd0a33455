import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Message } from '../../src/index.ts'
import { Decoder } from '../../src/message/decoder.ts'
import vectors from '../fixtures/wire-vectors.json'

/** Alone, and between its neighbours in one frame, where a read past its end would find bytes. */
function expectAgreement(stream) {
  const frame = Buffer.concat([Buffer.of(0), ...stream])
  const words = new DataView(frame.buffer, frame.byteOffset, frame.length)
  const [alone, inFrame, byWords] = [new Decoder(), new Decoder(), new Decoder()]
  let start = 1
  for (const data of stream) {
    const end = start + data.length
    const decoded = [alone.decode(data), inFrame.decode(frame, start, end), byWords.decode(frame, start, end, words)]
    expect(decoded).toEqual(Array(3).fill(Message.decode(data)))
    start = end
  }
}

test('agrees with Message.decode on the wire vectors, with a new header and a repeated one', () => {
  const inputs = [...vectors.decode, ...vectors.encode].filter(({ hex }) => hex !== undefined)
  expectAgreement(inputs.flatMap(({ hex }) => Array(2).fill(Buffer.from(hex, 'hex'))))
})

test('agrees with Message.decode on streams with similar headers and damaged messages', () => {
  const name = fc.constantFrom('hub', 'hub', 'hub', 'hug', 'hubs', 'é\0', 'x'.repeat(121), 'x'.repeat(122))
  const payload = fc.oneof(fc.string(), fc.string({ unit: 'binary' }))
  const damage = fc.constantFrom('none', 'none', 'cut', 'byte', 'trailer')
  const message = fc
    .tuple(name, name, payload, damage, fc.nat(), fc.nat(255))
    .map(([type, origin, text, how, at, byte]) => {
      const data = Buffer.from(new Message(type, origin, text).encode())
      if (how === 'cut') return data.subarray(0, at % data.length)
      if (how === 'trailer') return Buffer.concat([data, Buffer.of(byte)])
      if (how === 'byte') data[at % data.length] = byte
      return data
    })
  fc.assert(fc.property(fc.array(message, { minLength: 20, maxLength: 40 }), expectAgreement), {
    seed: 1,
    numRuns: 300,
  })
})
