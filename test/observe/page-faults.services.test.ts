// The page on a network that is not well.
import { once } from 'node:events'
import { beforeAll, expect, test, vi } from 'vitest'
import { deferred } from '../../src/base/timing.ts'
import { MemberSocket } from '../../src/edges/link/member-socket.ts'
import { SqliteTable } from '../../src/edges/outbox/sqlite-table.ts'
import { Message, relayLink } from '../../src/index.ts'
import { CHANNEL, freePort, member, numbers, until, watchedBus } from '../support/basics.ts'
import { livePage, openContext, PHONE, problem, shows, startBrowser, tile } from '../support/browser.ts'
import { createOutbox, INSERT, openSqlite, readOutbox } from '../support/outbox.ts'
import { startRelay, tokenOf } from '../support/relay.ts'
import { route } from '../support/route.ts'
import { faultsOf, metricsOf, mortal, statusOf } from '../support/watching.ts'

beforeAll(startBrowser)

const FLEET = { servers: { names: ['game-*'] } }
const WITH_LOBBY = { servers: { names: ['lobby', 'game-*'] } }

test('who has left is listed with when and how, and only a named member that died is a fault', async () => {
  const relay = await startRelay({ services: WITH_LOBBY })
  await (await relay.fleet('servers', 'game-polite')).bus.unregister()
  for (const name of [...numbers(30, 'game-'), 'lobby']) await (await mortal(relay, name)).die()
  const page = await livePage(relay)
  await problem(page, /lobby died \d+ s ago/)
  expect(await page.locator('#network summary').allInnerTexts()).toEqual([
    'Problems 1',
    'Fleet: servers 1, 1 idle',
    'Recently left 31, 30 with no goodbye',
  ])
  await page.getByLabel('Search the network').fill('game-17')
  await tile(page, /game-17 died \d+ s ago/, 'lost')
  await page.getByLabel('Search the network').fill('goodbye')
  await tile(page, 'game-polite said goodbye', 'gone')
  expect(await faultsOf(relay)).toEqual(['member-died/lobby'])
  expect(await metricsOf(relay)).toContain('craftbus_departures_total{name="servers",how="closed"} 31')

  await relay.fleet('servers', 'lobby')
  const { findings, departures } = await statusOf(relay)
  expect([findings, departures[0]]).toMatchObject([[], { name: 'lobby', how: 'closed', named: true, back: true }])
  await relay.daemon.stop(0)
  expect(relay.logger.lines).toEqual([
    'info: The member game-0 died: its link ended with no goodbye',
    'warn: The member lobby died: its link ended with no goodbye',
    expect.stringMatching(/^info: Members of servers .*: game-polite said goodbye; game-1, game-2, .*game-29 died$/),
  ])
})

test('a fleet member that crash-loops, hangs or has the wrong channel is a problem, and workers that die together are none', async () => {
  const relay = await startRelay({ services: FLEET })
  await Promise.all(numbers(20, 'game-').map((name) => mortal(relay, name)))
  for (const _ of numbers(3)) await (await mortal(relay, 'game-loop')).die()
  for (const { die } of await Promise.all(numbers(4).map(() => mortal(relay, 'game-workers')))) void die()
  // The relay counts its own ticks, so ten of them stand for ten seconds.
  const subscribed = vi.spyOn(MemberSocket.prototype, 'expectPings')
  ;(await mortal(relay, 'game-hung')).socket.pause()
  for (const _ of numbers(10)) subscribed.mock.contexts[0].tick()
  subscribed.mockRestore()
  const misspelt = watchedBus(relayLink(relay.url, { token: tokenOf('servers') }), 'game-typo', { channel: 'my:synk' })
  await expect(misspelt.bus.register()).rejects.toThrow()
  ;(await mortal(relay, 'game-astray')).send('my:synk', new Message('t', 'game-astray').encode())

  const page = await livePage(relay)
  for (const text of [
    /game-loop .*crash-loop/,
    /game-hung stopped answering/,
    /game-typo .*link-refused/,
    /game-astray .*not-allowed/,
  ])
    await problem(page, text)
  expect(await faultsOf(relay)).toEqual(['crash-loop/game-loop', 'link-refused/game-typo', 'not-allowed/servers'])
  await page.getByLabel('Search the network').fill('game-hung')
  expect(await page.locator('.node:visible b').allInnerTexts()).toEqual(['game-hung'])
})

test('every refused post is counted with its reason, and none turns a tile green', async () => {
  const limits = { 'service-messages-per-second': 1 }
  const relay = await startRelay({ services: ['store', 'shop', 'eager'], limits })
  await relay.http('publish', tokenOf('store'), { type: 't' })
  await relay.reload({ services: { store: { token: 'changed' }, shop: { types: ['t'] }, eager: {} }, limits })
  const post = async (token, body) => (await relay.http('publish', token, body)).status
  for (const _ of numbers(30)) await post(tokenOf('store'), { type: 't' })
  const bodies = [
    '{',
    { type: 1 },
    { type: 'ban' },
    { type: 't', origin: 'hub' },
    { type: 't', payload: 'x'.repeat(40_000) },
    'x'.repeat(300_000),
  ]
  const statuses = [await post('never-valid', { type: 't' })]
  while ((await post(tokenOf('eager'), { type: 't' })) !== 429);
  for (const body of bodies) statuses.push(await post(tokenOf('shop'), body))
  expect(statuses).toEqual([401, 400, 400, 403, 403, 413, 413])

  const page = await livePage(relay)
  for (const name of ['store', 'shop', 'eager']) await tile(page, new RegExp(`${name} .*post-refused`), 'bad')
  await shows(page, '#drops', '30 refused from store, whose token is wrong')
  await shows(page, '#findings', 'store had 30 posts refused with 401')
  const status = await statusOf(relay)
  expect(status.drops.map(({ name, reason, count }) => `${name} ${reason} ${count}`).sort()).toEqual([
    '(unknown) wrong-token 1',
    'eager rate-limited 1',
    'shop bad-request 2',
    'shop not-allowed 2',
    'shop oversized 2',
    'store wrong-token 30',
  ])
  expect(status.services.find(({ name }) => name === 'shop')).toEqual({ name: 'shop', links: 0, channels: [] })
  expect(JSON.stringify(status)).not.toMatch(/secret|never-valid/)
  await post('changed', { type: 't' })
  await shows(page, '#findings .note', /store had 30 posts.*A later post was accepted/)
})

test('a filter is applied before the cap, and an open payload reads as sent, is wide, and stays until Escape', async () => {
  const relay = await startRelay({ channels: [CHANNEL, 'my:other'], services: ['bot', 'shop'] })
  const { bus } = await relay.service('bot')
  const page = await livePage(relay)
  const only = async (name, value) => {
    await page.getByLabel(`Only this ${name}`).fill(value)
    await page.waitForResponse(
      (response) => (new URL(response.url()).searchParams.get(name) ?? '') === value && response.url().includes('feed'),
    )
  }
  const payloads = () => page.locator('#feed .payload').allInnerTexts()
  await only('type', 'rare')
  for (const each of numbers(20)) {
    for (const _ of numbers(20)) bus.publish('noise')
    bus.publish('rare', each)
  }
  await expect.poll(payloads, { timeout: 20_000 }).toEqual(numbers(20).reverse())
  await only('origin', 'shop')
  await only('channel', 'my:other')
  const json = JSON.stringify({ a: [1, 'two  spaces'] }, null, 2)
  for (const [name, channel, payload] of [
    ['bot', 'my:other', 'no'],
    ['shop', CHANNEL, 'no'],
    ['shop', 'my:other', json],
  ])
    await relay.http('publish', tokenOf(name), { type: 'rare', channel, payload })
  await page.locator('#feed button').click()
  const opened = page.locator('#whole-text')
  expect([await opened.innerText(), await page.locator('#feed tr').count()]).toEqual([json, 1])

  const { y, width } = await opened.boundingBox()
  expect(width).toBeGreaterThan(0.75 * page.viewportSize().width)
  await relay.http('publish', tokenOf('shop'), { type: 'rare', channel: 'my:other', payload: 'later' })
  await shows(page, '#held', 'Paused while you are on a row: 1 new message')
  expect([(await opened.boundingBox()).y, await page.locator('#feed tr').count()]).toEqual([y, 1])
  await page.keyboard.press('Escape')
  await shows(page, '#feed', 'later')
  expect(await opened.isVisible()).toBe(false)
})

test('an outbox that is frozen or rejects rows says so, with its deaf members, and so does an error that is over', async () => {
  const db = openSqlite()
  await createOutbox(db)
  const { relay } = await readOutbox(db)
  const page = await livePage(relay)
  await tile(page, 'outbox reader', 'good')
  // A frozen database takes a query and never answers. No lock does that to a reader of SQLite.
  const query = deferred()
  vi.spyOn(SqliteTable.prototype, 'read').mockReturnValueOnce(query.promise)
  await tile(page, 'no answer for', 'bad')
  await problem(page, '1 deaf member: outbox')
  await shows(page, '#recovery', `1 deaf member on ${CHANNEL}: the outbox is behind or down`)
  expect(await faultsOf(relay)).toEqual(['outbox-stalled'])
  expect(await metricsOf(relay)).toEqual(
    expect.arrayContaining(['craftbus_outbox_up 0', `craftbus_deaf_members{channel="${CHANNEL}",cause="outbox"} 1`]),
  )
  query.reject(new Error('Query inactivity timeout'))
  await shows(page, '#outbox-error', "The outbox's last error is over")
  await shows(page, '#recovery', /gaps? because the outbox was down/)
  db.run(INSERT, ['my:synk', 't', ''])
  await tile(page, '1 row rejected', 'bad')
})

test('only like causes are folded, each can be opened, and no box hides anything', async () => {
  const servers = {}
  for (const name of numbers(30, 'down-')) servers[name] = await freePort()
  const relay = await startRelay({ servers, services: FLEET })
  const refused = (token, id, options) =>
    expect(watchedBus(relayLink(relay.url, { token }), id, options).bus.register()).rejects.toThrow()
  for (const id of numbers(4, 'game-')) await refused('wrong', id)
  await refused(tokenOf('servers'), 'hub')
  await refused(tokenOf('servers'), 'game-9', { channel: 'my:synk' })
  const page = await livePage(relay, await openContext(PHONE))
  await shows(page, '#finding-counts', '36 faults')
  const text = await page.locator('#findings').innerText()
  for (const told of [
    '29 more like it',
    '3 more like it',
    'matches no',
    'allows only',
    'Its channel, my:synk, is not one of',
  ])
    expect(text).toContain(told)
  await page.getByText('29 more like it').click()
  await page.locator('summary', { hasText: 'backend-down/down-17' }).click()
  await refused('wrong', 'game-8')
  await page.getByText('4 more like it').waitFor()
  expect(await page.getByText('The backend down-17 is down').isVisible()).toBe(true)
  const hiding = () =>
    [...document.querySelectorAll('main *')].filter(
      (element) => !element.matches('svg, input') && getComputedStyle(element).overflowY !== 'visible',
    ).length
  expect(await page.evaluate(hiding)).toBe(0)
})

test('resumes, and gaps with their causes, are on the page and in the metrics', async () => {
  const relay = await startRelay({ services: WITH_LOBBY })
  const path = await route(relay.linkPort)
  const { bus } = await member(relayLink(path.url, { token: tokenOf('servers') }), 'lobby')
  path.block()
  await until(() => relay.logger.has('The member lobby died'))
  path.resume()
  await once(bus, 'ready')
  expect(relay.logger.has('lobby had only been out of reach')).toBe(true)
  const stranger = await mortal(relay, 'game-1', { epoch: 'of-another-relay', offset: 1, away: 1 })
  stranger.send(CHANNEL, new Message('craftbus:lost', 'game-1', '0').encode())
  const page = await livePage(relay)
  await tile(page, /lobby lost its link .* linked now/, 'lost')
  await shows(page, '#recovery', /1 resume in servers.*: lobby/)
  await shows(page, '#recovery', /1 gap because a member could not resume[^:]*: game-1/)
  await shows(page, '#recovery', /1 gap because some of a member's messages were lost[^:]*: game-1/)
  expect(await faultsOf(relay)).toEqual([])
  expect(await metricsOf(relay)).toEqual(
    expect.arrayContaining([
      'craftbus_resumes_total{name="servers"} 1',
      'craftbus_gaps_total{cause="unknown-session"} 1',
      'craftbus_gaps_total{cause="missed"} 1',
    ]),
  )
})
