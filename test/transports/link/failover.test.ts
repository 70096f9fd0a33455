import { expect, test } from 'vitest'
import { relayLink } from '../../../src/index.ts'
import { freePort, member, numbers, until, watchedBus } from '../../support/basics.ts'
import { slowPath, startRelay, tokenOf } from '../../support/relay.ts'

const link = (urls, name = 'a') => relayLink(urls, { token: tokenOf(name) })

test('a link starts on the first relay that is up, and moves on with a gap', async () => {
  const [one, two] = [await startRelay({ services: ['a', 'b'] }), await startRelay({ services: ['a', 'b'] })]
  const b = await two.service('b')
  const a = await member(link(` ws://127.0.0.1:${await freePort()}, ${one.url},${two.url},`), 'a')
  expect(a.gaps).toEqual([])
  await one.daemon.stop(0)
  await until(() => a.gaps.length > 0)
  a.bus.publish('t', 'moved')
  await until(() => b.heard.length > 0)
  expect([a.gaps, b.heard]).toEqual([[{ reason: 'reconnected' }], ['moved']])
})

test('a refusal by one relay is logged, and only a refusal by all rejects', async () => {
  const [without, withIt] = [await startRelay(), await startRelay({ services: ['a'] })]
  const urls = `${without.url},${withIt.url}`
  expect((await member(link(urls), 'a')).logger.lines[0]).toMatch(/^error: .*HTTP 401/)
  await expect(watchedBus(link(urls, 'stranger'), 'a').bus.register()).rejects.toMatchObject({ code: 'REFUSED' })
})

test('a slow link that is making progress stays up, sending and receiving', async () => {
  const channels = ['slow:up', 'slow:down']
  const relay = await startRelay({ channels, services: ['a', 'b'] })
  // The data takes 14 s, well past the 9 s of silence that end a link, and every ping or pong in that direction waits behind it.
  const slow = await slowPath(relay.linkPort, 50_000)
  const [up, down] = channels.map((channel) => ({ channel }))
  const senders = [await member(link(slow), 'a', up), await relay.service('a', down)]
  const receivers = [await relay.service('b', up), await member(link(slow, 'b'), 'b', down)]
  for (const payload of numbers(700, 'x'.repeat(1000))) for (const { bus } of senders) bus.publish('t', payload)
  const faults = () => [...senders, ...receivers, relay].flatMap(({ logger }) => logger.lines)
  await until(() => faults().length > 0 || receivers.every(({ heard }) => heard.length === 700))
  expect(faults()).toEqual([])
})
