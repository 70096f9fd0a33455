import { constants, createDeflate, deflateSync, gzipSync, inflateSync } from 'node:zlib'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { ProtocolError } from '../../src/protocol/fields.ts'
import { inflatePrefix } from '../../src/protocol/inflate-prefix.ts'
import { bytes } from '../support/wire.ts'

/** The stream sits amid other bytes, as a frame does in a read buffer. */
function prefix(stream, wanted) {
  const output = Buffer.alloc(wanted)
  return output.subarray(0, inflatePrefix(bytes(0xff, stream, 0xff, 0xff), 1, 1 + stream.length, output, wanted))
}

const piece = fc.oneof(
  fc.uint8Array({ maxLength: 300 }).map((data) => Buffer.from(data)),
  fc
    .tuple(fc.uint8Array({ minLength: 1, maxLength: 90 }), fc.nat(40))
    .map(([unit, times]) => Buffer.alloc(unit.length * times, unit)),
  fc.array(fc.nat(15), { maxLength: 2000, size: 'max' }).map((small) => Buffer.from(small.map((n) => n * n))),
)
const plain = fc.array(piece, { maxLength: 4 }).map((pieces) => Buffer.concat(pieces))
const settings = fc.record({
  level: fc.nat(9),
  strategy: fc.nat(4),
  memLevel: fc.integer({ min: 1, max: 9 }),
  windowBits: fc.integer({ min: 9, max: 15 }),
})

test('gives the same bytes as zlib at every level and strategy', () => {
  const property = fc.property(plain, settings, fc.integer({ min: 1, max: 600 }), (data, options, wanted) => {
    expect(prefix(deflateSync(data, options), wanted).equals(data.subarray(0, wanted))).toBe(true)
  })
  fc.assert(property, { seed: 3, numRuns: 2500 })
})

test('reads across flushed and empty blocks', async () => {
  const flush = fc.constantFrom(
    constants.Z_SYNC_FLUSH,
    constants.Z_FULL_FLUSH,
    constants.Z_PARTIAL_FLUSH,
    constants.Z_BLOCK,
  )
  const property = fc.asyncProperty(
    fc.array(fc.tuple(piece, flush), { maxLength: 7 }),
    settings,
    async (parts, options) => {
      const deflate = createDeflate({ ...options, memLevel: 8 })
      const stream = deflate.toArray()
      for (const [data, kind] of parts) {
        deflate.write(data.subarray(0, 70))
        await new Promise((resolve) => deflate.flush(kind, resolve))
      }
      deflate.end()
      const whole = Buffer.concat(await stream)
      expect(prefix(whole, 208).equals(inflateSync(whole).subarray(0, 208))).toBe(true)
    },
  )
  await fc.assert(property, { seed: 4, numRuns: 300 })
})

test('on a damaged stream it refuses, or agrees with whatever zlib makes of it', () => {
  let compared = 0
  const flips = fc.array(fc.tuple(fc.nat(120), fc.nat(7)), { minLength: 1, maxLength: 3 })
  const property = fc.property(plain, settings, flips, (data, options, changes) => {
    // Without the checksum zlib accepts far more, as minecraft-protocol's inflate does.
    const stream = deflateSync(data, options)
    for (const [at, bit] of changes) stream[at % stream.length] ^= 1 << bit
    let ours
    let theirs
    try {
      ours = prefix(stream, 208)
    } catch (error) {
      expect(error).toBeInstanceOf(ProtocolError)
      return
    }
    try {
      theirs = inflateSync(stream.subarray(0, -4), { finishFlush: constants.Z_SYNC_FLUSH })
    } catch {
      return
    }
    compared++
    const shared = Math.min(ours.length, theirs.length)
    expect(ours.length).toBeGreaterThanOrEqual(Math.min(208, theirs.length))
    expect(ours.subarray(0, shared).equals(theirs.subarray(0, shared))).toBe(true)
  })
  fc.assert(property, { seed: 5, numRuns: 4000 })
  expect(compared).toBeGreaterThan(1000)
})

test('refuses gzip, and a stream padded with empty blocks', () => {
  expect(() => prefix(gzipSync('hello'), 1)).toThrow(/not a valid zlib/)
  const empty = bytes(0, 0, 0, 0xff, 0xff)
  const padded = (count) => bytes(0x78, 1, ...Array(count).fill(empty), deflateSync('hello').subarray(2))
  expect(prefix(padded(1000), 5).toString()).toBe('hello')
  expect(() => prefix(padded(1024), 5)).toThrow(/too many tiny blocks/)
})
