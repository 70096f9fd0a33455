// What a token's holder cannot do to the relay or to others, whatever its client sends.
import { once } from 'node:events'
import { expect, test } from 'vitest'
import { Message } from '../../../src/index.ts'
import { packAddressed } from '../../../src/message/reserved.ts'
import { CHANNEL, numbers, until } from '../../support/basics.ts'
import { rawLink } from '../../support/raw-link.ts'
import { ADMIN, spawnRelay, startRelay, writeConfig } from '../../support/relay.ts'

const SERVICES = { hub: {}, store: { 'publish-only': true }, shop: { types: ['price', 'stock'] } }
const SUBSCRIBE = { op: 'subscribe', channel: CHANNEL, track: true, resume: {} }
const LARGE = 'x'.repeat(29_000)

const client = (relay, section, id = 'one') => rawLink(relay, section, { 'craftbus-client': id })
const told = (link, op) => link.told.filter((control) => control.op === op)
const stored = (type, header) =>
  new Message(type, 'store', packAddressed({ to: '', type: 't', payload: '', ...header })).encode()
const request = (header) => stored('craftbus:request', { ttl: '1e15', ...header })

/** A relay whose heap each of the floods below would fill, and a member that must not notice. */
async function smallRelay() {
  const config = await writeConfig({ services: SERVICES, limits: { 'service-messages-per-second': 0 } })
  await spawnRelay(config.path, { env: { ...process.env, NODE_OPTIONS: '--max-old-space-size=80' } })
  const hub = await config.service('hub')
  const stillServes = async () => {
    await config.http('publish', ADMIN, { type: 't', payload: 'afterwards' })
    await until(() => hub.heard.includes('afterwards'))
  }
  return { ...config, stillServes }
}

test.each([
  ['requests with huge types', (id) => request({ id, type: LARGE })],
  ['saves that never end', (id) => stored('craftbus:writing', { id, payload: LARGE })],
])('%s are refused, over any number of links', async (_, message) => {
  const relay = await smallRelay()
  for (const id of numbers(10)) {
    const link = await client(relay, 'store', id)
    if (!(await Promise.race([link.tell(SUBSCRIBE), once(link.socket, 'close').then(() => false)]))) continue
    for (const count of numbers(330)) link.send(CHANNEL, message(`${id}-${count}`))
    await link.settled()
    expect(told(link, 'refused')).not.toEqual([])
  }
  await relay.stillServes()
})

test('a request with a huge id is refused, and goes nowhere', async () => {
  const relay = await startRelay({ services: SERVICES })
  const [hub, store] = [await client(relay, 'hub'), await client(relay, 'store')]
  await hub.tell(SUBSCRIBE)
  store.send(CHANNEL, request({ to: 'hub', id: LARGE }))
  await store.settled()
  await hub.settled()
  expect(told(store, 'refused')).toMatchObject([{ message: "A request's id may have 256 characters" }])
  expect(hub.frames).toEqual([])
})

test('a request past the limit fails at once, and one that is answered frees its room', async () => {
  const relay = await startRelay({ services: { hub: {}, store: {} } })
  const [hub, store] = [await relay.service('hub'), await relay.service('store')]
  const type = LARGE.slice(0, 20_000)
  // One promise answers them all, since the store may hear of the refusal before the hub has read every request.
  let answerAll
  const answer = new Promise((resolve) => {
    answerAll = resolve
  })
  hub.bus.respond(type, () => answer)
  const asked = numbers(500).map(() =>
    store.bus.request('hub', type, '', { timeout: 3_600_000 }).catch((error) => error),
  )
  expect(await asked.at(-1)).toMatchObject({ code: 'HANDLER_FAILED', message: expect.stringContaining('relay keeps') })
  answerAll('answered')
  expect(await asked[0]).toBe('answered')
  await Promise.all(asked)
  expect(await store.bus.request('hub', type)).toBe('answered')
})

test.each([
  ['over the length that the protocol allows', numbers(15_000), /over 32768 characters/],
  ['from more sessions than the relay keeps for a token', numbers(4500), /relay keeps/],
])('a list of request types %s is refused', async (_, responds, reason) => {
  const relay = await startRelay({ services: { store: { names: ['*'], 'publish-only': true } } })
  let refusal
  for (let id = 0; id < 1000 && !refusal; id++) {
    const link = await rawLink(relay, 'store', { 'craftbus-client': `${id}`, 'craftbus-name': `store-${id}` })
    const closed = once(link.socket, 'close').then(([, text]) => String(text))
    refusal = await Promise.race([link.tell({ ...SUBSCRIBE, responds }).then(() => undefined), closed])
    link.socket.terminate()
  }
  expect(refusal).toMatch(reason)
})

test('a member that pings and does not read is cut off, and its quota is freed', async () => {
  const relay = await startRelay({ services: SERVICES, limits: { 'service-messages-per-second': 0 } })
  const [hub, shop] = [await relay.service('hub'), await client(relay, 'shop')]
  await shop.tell(SUBSCRIBE)
  shop.socket.pause()
  for (const _ of numbers(500)) hub.bus.publish('t', LARGE)
  await hub.bus.request('nobody', 'sync').catch(() => {})
  for (const _ of numbers(20_000)) shop.socket.ping()
  await until(() => relay.logger.has('Cut off the service shop: it sends pings, and does not read'))
  expect(relay.daemon.core.quota.fits({ section: 'shop', name: 'shop' }, 15 * 2 ** 20)).toBe(true)
})

test.each(['craftbus:gap', 'craftbus:lost'])('an empty %s puts only the types of its token in doubt', async (type) => {
  const relay = await startRelay({ services: SERVICES })
  const hub = await relay.service('hub')
  const shop = await client(relay, 'shop')
  shop.send(CHANNEL, new Message(type, 'shop').encode())
  await shop.settled()
  await relay.http('publish', ADMIN, { type: 't' })
  await until(() => hub.heard.length > 0)
  expect(hub.gaps.map((gap) => gap.type)).toEqual(['price', 'stock'])
})

const GRANTS = {
  'is added': [{}, { late: {} }],
  'replaces another': [{ late: { token: 'earlier' } }, { late: {} }],
  'gains the channel': [{ late: { channels: ['other:sync'] } }, { late: {} }],
  'gains the name': [{ late: { names: ['game-*'] } }, { late: { names: ['game-*', 'late'] } }],
  'may now hear': [{ late: { 'publish-only': true } }, { late: {} }],
}

test.each(Object.entries(GRANTS))('a token that %s by a reload is given nothing from before', async (_, services) => {
  const [before, after] = services.map((each) => ({
    channels: [CHANNEL, 'other:sync'],
    services: { hub: {}, ...each },
  }))
  const relay = await startRelay(before)
  const { bus } = await relay.service('hub')
  bus.publish('t', 'secret')
  bus.send('late', 't', 'secret')
  await bus.request('nobody', 'sync').catch(() => {})
  await relay.reload(after)
  bus.publish('t', 'granted')
  await bus.request('nobody', 'sync').catch(() => {})
  const late = await client(relay, 'late')
  await late.tell({ ...SUBSCRIBE, resume: { epoch: 'any', away: 1e9 } })
  expect(String(late.frames)).toContain('granted')
  await late.tell({ ...SUBSCRIBE, resume: { epoch: told(late, 'subscribed')[0].epoch, offset: 0, away: 1e9 } })
  expect(String(late.frames)).not.toContain('secret')
})

test('a member that is away while its token is taken and given back is given nothing from between', async () => {
  const relay = await startRelay({ services: ['hub', 'late'] })
  const { bus } = await relay.service('hub')
  const first = await client(relay, 'late')
  await first.tell(SUBSCRIBE)
  const [{ epoch, offset }] = told(first, 'subscribed')
  await relay.reload({ services: ['hub'] })
  bus.publish('t', 'secret')
  await bus.request('nobody', 'sync').catch(() => {})
  await relay.reload({ services: ['hub', 'late'] })
  const second = await client(relay, 'late')
  await second.tell({ ...SUBSCRIBE, resume: { epoch, offset, away: 1e9 } })
  expect(told(second, 'subscribed')).toMatchObject([{ resumed: false }])
  expect(String(second.frames)).not.toContain('secret')
})
