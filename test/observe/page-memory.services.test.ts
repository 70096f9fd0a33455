// What the page and the doctor still know of a fault, when the operator looks later.
import { beforeAll, expect, test } from 'vitest'
import { relayLink } from '../../src/index.ts'
import { CHANNEL, member, numbers, until } from '../support/basics.ts'
import { livePage, problem, shows, startBrowser, tile } from '../support/browser.ts'
import { craftbus } from '../support/command.ts'
import { openSqlite as openLeaseDatabase } from '../support/lease-databases.ts'
import { leasedNetwork } from '../support/leases.ts'
import { openSqlite } from '../support/outbox.ts'
import { install, watched, withSelections } from '../support/outbox-install.ts'
import { rawLink } from '../support/raw-link.ts'
import { startRelay, tokenOf } from '../support/relay.ts'
import { route } from '../support/route.ts'
import { faultsOf, linkWithWrongToken, metricsOf, minutesLater, mortal, statusOf } from '../support/watching.ts'

beforeAll(startBrowser)

const FLEET = { servers: { names: ['game-*'] } }
const UUID = '069a79f4-44e9-4726-a5be-fca90e38aaf5'
const search = (page, text) => page.getByLabel('Search the network').fill(text)

test('a name in the config is missing until it links or posts, and then its tile has its channels', async () => {
  const relay = await startRelay({
    channels: [CHANNEL, 'my:other'],
    services: { servers: { names: ['hub', 'game-*'] }, bot: {}, store: { 'publish-only': true } },
  })
  const page = await livePage(relay)
  await tile(page, 'hub missing', 'bad')
  await tile(page, /bot .*missing/, 'warn')
  await tile(page, 'store not seen yet', 'idle')
  expect(await craftbus(['doctor', '-c', relay.path])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^fault member-missing\/hub[\s\S]*note member-missing\/bot/),
  })
  for (const channel of [CHANNEL, 'my:other']) await relay.fleet('servers', 'hub', { channel })
  await relay.http('publish', tokenOf('bot'), { type: 't', channel: CHANNEL })
  await tile(page, `hub 2 links ${CHANNEL}, my:other`, 'good')
  await shows(page, '#findings', 'Nothing found.')
})

test('a refusal stays until that name links, however many strangers call, and its tile then says linked', async () => {
  const relay = await startRelay({ services: { servers: { names: ['hub', 'game-*'] }, store: { types: ['t'] } } })
  for (const name of ['hub', 'game-1']) await linkWithWrongToken(relay, name)
  await relay.http('publish', tokenOf('store'), { type: 't', payload: 'x'.repeat(40_000) })
  const call = (name, authorization) => rawLink(relay, '', { 'craftbus-name': name, authorization }).catch(() => {})
  await Promise.all(numbers(300).map((name) => call(name, '')))
  minutesLater(11)
  expect(await faultsOf(relay)).toEqual(['link-refused/game-1', 'link-refused/hub', 'post-refused/store/413'])
  const page = await livePage(relay)
  await shows(page, '#findings', /game-1 at 127.0.0.1 failed to link 1 time, last 11 min ago. The token matches no/)

  await linkWithWrongToken(relay, 'game-1')
  await relay.fleet('servers', 'game-1')
  await tile(page, 'game-1 linked', 'good')
  await Promise.all(numbers(300).map((name) => call(name, 'Bearer wrong')))
  expect(await faultsOf(relay)).toContain('link-refused/hub')
})

test('a store that keeps losing posts is a fault, though others get through, until ten minutes after the last', async () => {
  const relay = await startRelay({ services: ['store'] })
  for (const length of [40_000, 1, 40_000, 1])
    await relay.http('publish', tokenOf('store'), { type: 't', payload: 'x'.repeat(length) })
  const page = await livePage(relay)
  await shows(page, '#faults', '1 fault')
  await tile(page, /store .*post-refused, 2 times/, 'bad')
  minutesLater(11)
  expect((await statusOf(relay)).findings).toEqual([])
})

test('a lease that is taken by force, or whose final save fails, is a fault and can be found by its key', async () => {
  const { relay, server, write } = await leasedNetwork(openLeaseDatabase)
  const [hub, game, lobby] = [await server('hub'), await server('game'), await server('lobby')]
  await hub.acquire(UUID)
  hub.path.block()
  hub.loseDatabase()
  await game.acquire(UUID)
  lobby.save.mockRejectedValue(new Error('disk full'))
  void (await lobby.acquire('sam')).release()

  const page = await livePage(relay)
  for (const text of [/game .*lease-taken/, /hub .*lease-taken/, /lobby .*save-failing/]) await problem(page, text)
  await shows(page, '#findings', new RegExp(`The items of ${UUID}, at \\d{4}-.*: game took it by force from hub`))
  lobby.save.mockImplementation(write)
  hub.regainDatabase()
  hub.path.resume()
  await tile(page, 'sam items: its final save failed on lobby, and then succeeded', 'past')
  await tile(page, `${UUID} items: hub lost it`, 'past')
  expect(await faultsOf(relay)).toEqual(['lease-lost/hub', 'lease-taken/hub'])
  expect((await metricsOf(relay)).filter((line) => line.startsWith('craftbus_lease')).sort()).toEqual(
    ['failing', 'lost', 'saved', 'taken'].map((what) => `craftbus_lease_troubles_total{name="fleet",what="${what}"} 1`),
  )

  minutesLater(11)
  await shows(page, '#finding-counts', '0 faults')
  await search(page, UUID.replaceAll('-', '').toUpperCase())
  await tile(page, /game took it by force from hub · [\d/]+, \d\d:\d\d:\d\d/, 'past')
})

test('a crash can be found after a clean stop, and after a thousand other goodbyes', async () => {
  const relay = await startRelay({ services: FLEET })
  await (await mortal(relay, 'game-7')).die()
  await until(async () => (await statusOf(relay)).departures.length > 0)
  const busy = await rawLink(relay, 'servers', { 'craftbus-name': 'game-7' })
  for (const op of ['subscribe', 'unsubscribe']) await busy.tell({ op, channel: CHANNEL })
  for (const name of numbers(1001, 'other-'))
    relay.daemon.history.left({ key: name, name, section: 'servers', absence: { how: 'goodbye' } })
  minutesLater(130)
  const page = await livePage(relay)
  await search(page, 'died')
  await tile(page, 'game-7 said goodbye 2 h ago · died 2 h ago', 'lost')
})

test('each gap has its true cause, under the time at which the relay started', async () => {
  const db = await withSelections(openSqlite())
  await install(db)
  const { relay } = await watched(db)
  const page = await livePage(relay)
  await shows(page, '#started', /^[\d/]+, \d\d:\d\d:\d\d, \d+ s ago$/)
  await craftbus(['publish', 'hats', '--all', '-c', relay.path])
  await shows(page, '#recovery', /1 gap because a member asked for one.*: craftbus-cli \(hats\)/)
  await db.run(`DROP TRIGGER ${(await db.triggers()).find((name) => name.includes('selections_insert'))}`)
  await relay.daemon.outbox.audit.check()
  await install(db)
  await relay.daemon.outbox.audit.check()
  await shows(page, '#recovery', /gaps? because triggers had been missing or broken/)
  await shows(page, '#recovery', /gaps? because a row in the outbox asked for one/)
  expect(await page.locator('#recovery').innerText()).not.toContain('was down')
})

test('a link that is cut before it subscribes is not blamed on its channel', async () => {
  const relay = await startRelay({ services: FLEET })
  const headers = { 'craftbus-name': 'game-1', 'craftbus-client': 'one', 'craftbus-channel': CHANNEL }
  ;(await rawLink(relay, 'servers', headers)).socket.terminate()
  const page = await livePage(relay)
  await shows(page, '#findings .note', /game-1 .*Its connection was cut before it had subscribed\./)
  expect(await page.locator('#findings').innerText()).not.toContain('channel')
})

test('of many members that reconnect, the worst is first, and each has its count', async () => {
  const relay = await startRelay({ services: FLEET })
  const reconnect = async (name, times) => {
    const path = await route(relay.linkPort)
    const { bus } = await member(relayLink(path.url, { token: tokenOf('servers') }), name)
    for (const _ of numbers(times)) await new Promise((resolve) => bus.once('ready', resolve) && path.cut())
  }
  await reconnect('game-9', 7)
  await Promise.all(numbers(6, 'game-').map((name) => reconnect(name, 3)))
  const page = await livePage(relay)
  expect(await page.locator('.problems .node span').allInnerTexts()).toEqual(
    [7, 3, 3, 3, 3, 3, 3].map((times) => `linked · link-unsteady, ${times} times`),
  )
  expect(await page.locator('#findings li').first().innerText()).toMatch(/^link-unsteady\/game-9[\s\S]*6 more like it/)
  expect((await craftbus(['doctor', '-c', relay.path])).stdout).toMatch(
    /^fault link-unsteady\/game-9[\s\S]*game-0 \(3 times\)/,
  )
})
