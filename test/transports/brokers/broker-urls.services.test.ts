import dns from 'node:dns'
import { networkInterfaces } from 'node:os'
import { inspect } from 'node:util'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { parseUrl, parseUrls } from '../../../src/base/url.ts'
import { openBroker } from '../../../src/edges/broker/open.ts'
import { joinBroker, managed, natsConfig, reaches, refusalOf } from '../../support/brokers.ts'
import { startNats, startRedis } from '../../support/servers.ts'

const SCHEMES = ['redis', 'rediss', 'redis+sentinel', 'nats', 'tls', 'ws', 'wss', 'http', 'https']
const MARKS = [...'#?/\\,@% :[]&=\t', '?a=', '@a/', '@a,', '/,', ',nats://', ',ws://', '?password=a#']

test.each(SCHEMES)('%s:// reads a password with any mark in it rightly, or refuses it unrepeated', (scheme) => {
  const one = (text) => [parseUrl('It', text, SCHEMES)]
  const many = (text) => parseUrls('It', text, SCHEMES)
  for (const password of MARKS.flatMap((mark) => [`4821${mark}zq`, `${mark}4821zq`, `zq${mark}4821`])) {
    if (password.includes('%48')) continue
    const url = `${scheme}://relay:${password}@127.0.0.1:6379`
    for (const [parse, text] of [
      [one, url],
      [many, url],
      [many, `${scheme}://relay:first@127.0.0.1:6379,${url}`],
    ]) {
      // Within a list, this is two good URLs and nothing else.
      if (text !== url && password.includes('://')) continue
      let urls
      try {
        urls = parse(text)
      } catch (error) {
        expect(error).toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringContaining('percent-encoded') })
        expect(`${error.message} ${error.cause}`).not.toMatch(/4821|zq/)
        continue
      }
      expect([text, ...new Set(urls.map(({ host }) => host))]).toEqual([text, '127.0.0.1:6379'])
      expect(decodeURIComponent(urls.at(-1).password)).toBe(password)
    }
  }
})

test('openBroker says what is wrong with a URL', () => {
  expect(() => openBroker('amqp://127.0.0.1')).toThrow(/redis\+sentinel:\/\/.*nats:\/\//)
  expect(() => openBroker('redis://relay:4821#x@127.0.0.1:6379')).toThrow(/percent-encoded/)
  expect(() => openBroker('redis+sentinel://127.0.0.1')).toThrow(/master's name/)
})

test('Redis URLs take a database, options and credentials in each usual place', async () => {
  const { port } = await managed(startRedis(['--requirepass', 'p@ss w,rd']))
  const at = `127.0.0.1:${port}`
  const first = await joinBroker(`redis://:p@ss w,rd@${at}`, 'first')
  for (const url of [
    `redis://default:p%40ss%20w%2Crd@${at}/2`,
    `REDIS://:p%40ss%20w,rd@${at}?db=1&family=4`,
    `redis://${at}/?password=p@ss+w,rd&connectionName=craftbus`,
  ]) {
    await reaches(await joinBroker(url, 'second'), first, url)
  }
})

test('a Redis that repeats an unknown AUTH back does not get the password into an error', async () => {
  const { port } = await managed(startRedis(['--rename-command', 'AUTH', '']))
  const error = await refusalOf(`redis://:hunter2@127.0.0.1:${port}`)
  expect(error.code).toBe('REFUSED')
  expect(inspect(error, { depth: 9 })).not.toContain('hunter2')
})

test('NATS takes a token, and a list in either form', async () => {
  const { port } = await managed(startNats(natsConfig('authorization { token: "t,ken" }')))
  const a = await joinBroker(`nats://t,ken@127.0.0.1:${port}, nats://localhost:${port}`, 'a')
  await reaches(a, await joinBroker(`nats://t,ken@127.0.0.1:${port},localhost:${port}`, 'b'), 'listed')
})

const hasIpv6 = Object.values(networkInterfaces()).some((each) => each.some(({ address }) => address === '::1'))

describe.skipIf(!hasIpv6)('a broker that has only IPv6', () => {
  test.each([
    ['redis', () => startRedis([], false, '::1')],
    ['nats', () => startNats([], '::1')],
  ])('is reached on %s by its address and by its name', async (scheme, start) => {
    const { url, port } = await managed(start())
    const { lookup } = dns
    const spy = vi
      .spyOn(dns, 'lookup')
      .mockImplementation((host, options, done) =>
        host === 'six.test' && options.family === 4
          ? done(new Error('no A record'))
          : lookup(host === 'six.test' ? '::1' : host, options, done),
      )
    onTestFinished(() => spy.mockRestore())
    const literal = await joinBroker(url, 'literal')
    for (const query of ['', '?family=6']) {
      await reaches(await joinBroker(`${scheme}://six.test:${port}${query}`, 'named'), literal, `by name${query}`)
    }
  })
})
