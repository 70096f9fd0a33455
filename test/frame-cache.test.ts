import { once } from 'node:events'
import { expect, test } from 'vitest'
import { Receiver } from 'ws'
import { encodeBatch } from '../src/link/batch.ts'
import { FrameCache } from '../src/link/frame-cache.ts'

test.each([
  [125, 2],
  [126, 4],
  [65_535, 4],
  [65_536, 10],
])('ws reads a frame of %i bytes, behind the shortest header', async (length, headerBytes) => {
  const first = Buffer.alloc(Math.floor(length / 2), 1)
  const messages = [first, Buffer.alloc(length - encodeBatch('a:b', [first]).length - 2, 2)]
  const frame = new FrameCache().frame('a:b', messages)
  const receiver = new Receiver()
  const received = once(receiver, 'message')
  receiver.write(frame)
  expect(frame.length).toBe(headerBytes + length)
  expect(await received).toEqual([encodeBatch('a:b', messages), true])
})

test('a frame is shared only by the same messages on the same channel', () => {
  const cache = new FrameCache()
  const [a, b] = [Buffer.of(1), Buffer.of(2)]
  expect(cache.frame('a:b', [a])).toBe(cache.frame('a:b', [a]))
  for (const [channel, ...messages] of [
    ['a:c', a],
    ['a:c', a, b],
    ['a:c', a],
    ['a:c', b],
  ])
    expect(cache.frame(channel, messages).subarray(2)).toEqual(encodeBatch(channel, messages))
})
