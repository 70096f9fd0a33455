import { beforeAll, expect, test } from 'vitest'
import { Message, relayLink } from '../../src/index.ts'
import { CHANNEL, freePort, numbers, until, watchedBus } from '../support/basics.ts'
import { addressOf, livePage, openContext, openPage, PHONE, startBrowser, tile } from '../support/browser.ts'
import { joinPlayer, startBackend, startServer } from '../support/minecraft.ts'
import { rawBackend, rawJoin } from '../support/raw.ts'
import { ADMIN, launch, spawnRelay, startRelay, takeEveryTap, tokenOf, writeConfig } from '../support/relay.ts'
import { plugin } from '../support/wire.ts'

const HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'

beforeAll(startBrowser)

const cellsOf = async (row) => (await row.locator('td').allTextContents()).slice(1)

test('the page needs the token, shows the network live with hostile text as text, and fetches nothing else', async () => {
  const hub = await startBackend('hub')
  const relay = await startRelay({ servers: { hub: hub.port, '<b>down</b>': await freePort() }, services: ['bot'] })
  await joinPlayer(relay.port('hub'))
  const bot = await relay.service('bot')
  const origin = addressOf(relay)
  const { page, requests, signIn } = await openPage(origin)

  await signIn('wrong')
  await page.getByText('That is not the admin token').waitFor()
  expect(await page.locator('body').innerText()).not.toContain('hub')
  await signIn(ADMIN)
  await tile(page, 'hub 1 player', 'good')
  await tile(page, '<b>down</b>', 'bad')
  expect(await page.locator('#findings').innerText()).toMatch(/backend-down\/<b>down<\/b>[\s\S]*Start it/)

  bot.bus.publish(HOSTILE, HOSTILE)
  await page.locator('#feed tr').waitFor()
  expect(await cellsOf(page.locator('#feed tr'))).toEqual([
    'bot',
    CHANNEL,
    HOSTILE,
    HOSTILE,
    'hub<b>down</b>: no-player',
  ])
  expect([await page.title(), await page.locator('main img, main script, #network b b').count()]).toEqual([
    'craftbus',
    0,
  ])
  await until(
    async () => new Set((await page.locator('polyline.messages').getAttribute('points')).match(/,[\d.]+/g)).size > 1,
  )

  const background = async (colorScheme) => {
    await page.emulateMedia({ colorScheme })
    return page.evaluate(() => getComputedStyle(document.body).backgroundColor)
  }
  expect(await background('dark')).not.toBe(await background('light'))
  expect(requests.filter((url) => !url.startsWith(origin) || url.includes(ADMIN))).toEqual([])

  await page.getByRole('button', { name: 'Sign out' }).click()
  await page.getByLabel('Admin token').waitFor()
  expect([await page.evaluate(() => sessionStorage.length), (await page.content()).includes('1 player')]).toEqual([
    0,
    false,
  ])
})

test('a relay with no admin token says so, and asks for none', async () => {
  const { page } = await openPage(addressOf(await startRelay({ link: { 'admin-token': undefined } })))
  await page.getByText('This relay has no admin token').waitFor()
  expect(await page.getByLabel('Admin token').isVisible()).toBe(false)
})

test('a relay that freezes, stops or is gone is not called live', async () => {
  const config = await writeConfig({
    servers: { hub: (await startBackend('hub')).port },
    limits: { 'drain-seconds': 600 },
  })
  const relay = await spawnRelay(config.path)
  await joinPlayer(relay.port('hub'))
  const page = await livePage(config, await openContext(PHONE))
  await page.locator('#feed').evaluate((feed) => feed.scrollIntoView())
  relay.child.kill('SIGSTOP')
  await page.getByText('stale: no answer from the relay').waitFor()
  const { y, height } = await page.locator('#state').boundingBox()
  expect([await page.evaluate(() => scrollY > 0), y >= 0, y + height <= PHONE.viewport.height]).toEqual([
    true,
    true,
    true,
  ])
  expect(await page.locator('#age').innerText()).toMatch(/^data ([3-9]|\d\d) s old$/)
  relay.child.kill('SIGCONT')
  await page.locator('body.live').waitFor()
  relay.child.kill('SIGTERM')
  await page.locator('body.stopping').waitFor()
  await tile(page, 'hub 1 player', 'good')
  await relay.kill()
  await page.getByText('no answer from the relay, which was stopping').waitFor()
})

test('frozen and online-mode backends, HTTP services, refused links and forgeries are shown for what they are', async () => {
  const hub = await rawBackend()
  const online = await startServer('1.21.4', { 'online-mode': true })
  const servers = { hub: hub.port, hung: (await rawBackend()).port, online: online.port }
  const relay = await startRelay({ servers, services: ['store', 'unused'] })
  const { client } = await rawJoin(relay.port('hub'), hub)
  for (const _ of numbers(3)) client.send(plugin(0x14, CHANNEL, 'forged'))
  await relay.http('publish', tokenOf('store'), { type: 't' })
  await watchedBus(relayLink(relay.url, { token: 'wrong' }), 'game-1')
    .bus.register()
    .catch(() => {})
  const page = await livePage(relay)
  await tile(page, 'hung frozen', 'bad')
  await tile(page, 'online online mode', 'bad')
  await tile(page, 'game-1 link-refused', 'bad')
  await tile(page, 'store HTTP, ', 'good')
  await tile(page, 'unused not seen yet · missing', 'warn')
  expect(await page.locator('#drops li.fault').innerText()).toMatch(/^3 forged by players on hub \(Alice\)/)
  expect(await page.locator('#findings').innerText()).toContain('The latest came from Alice.')
  client.send(plugin(0x14, CHANNEL, 'forged'))
  await page.locator('#feed .sender', { hasText: 'the player Alice' }).waitFor()
  expect(relay.logger.has('a client on hub sent it, logged in as Alice')).toBe(true)
  await page.locator('#blocked', { hasText: /^4 forged or refused$/ }).waitFor()
})

test('the feed has the real sender, whole payloads, one row for a queued message, and an honest pause', async () => {
  const backend = await rawBackend()
  const limits = { 'messages-per-second': 1 }
  const relay = await startRelay({
    servers: { hub: backend.port },
    services: { bot: {}, store: { types: [] } },
    limits,
  })
  const hub = await rawJoin(relay.port('hub'), backend)
  const { bus } = await relay.service('bot')
  const page = await livePage(relay)
  const row = (text) => page.locator('#feed tr', { hasText: text })

  const payload = `${'x'.repeat(119)}${'👨‍👩‍👧'.repeat(300)}the end`
  hub.server.send(plugin(0x19, CHANNEL, new Message('long', 'store', payload).encode()))
  await row('long').locator('button').click()
  expect(await page.locator('#feed .sender, #feed button, #whole-text').allInnerTexts()).toEqual([
    'store via hub',
    `${'x'.repeat(119)}…`,
    payload,
  ])
  await page.getByRole('button', { name: 'Close' }).click()
  await relay.http('publish', tokenOf('store'), { type: 'ban' })
  await row('ban').waitFor()
  expect(await cellsOf(row('ban'))).toEqual(['store', CHANNEL, 'ban', '', 'refused: not-allowed'])

  for (const each of numbers(9, 'wait-')) bus.publish('t', each)
  await row('wait-8').locator('.chip.queued').waitFor()
  await row('wait-8').locator('.chip.delivered').waitFor()
  expect([await row('wait-').count(), await page.locator('.chip.queued').count()]).toEqual([9, 0])

  hub.client.socket.end()
  await page.getByLabel('Pause').check()
  for (const each of numbers(3, 'held-')) bus.publish('t', each)
  await page.getByText('3 new messages').waitFor()
  expect(await row('held-').count()).toBe(0)
  let sent = 3
  await until(async () => {
    bus.publish('t', `${sent++}`)
    return (await page.locator('#held').innerText()).includes('will not be shown')
  })
  await page.getByText(`${sent} new messages`).waitFor()
  await page.getByLabel('Pause').uncheck()
  await row('passed unshown').waitFor()
})

test('eight tabs all stay live, with every tap taken', async () => {
  const relay = await startRelay({ services: ['bot'] })
  await takeEveryTap(relay)
  const context = await openContext()
  const pages = []
  for (const _ of numbers(8)) pages.push(await livePage(relay, context))
  await relay.http('publish', tokenOf('bot'), { type: 'to-all' })
  for (const page of pages) await page.locator('.live #feed tr', { hasText: 'to-all' }).waitFor()
})

test('a fleet of 300 is grouped, with problems first, can be searched, and fits a phone', async () => {
  const relay = await startRelay({ servers: { hub: await freePort() }, services: { servers: { names: ['game-*'] } } })
  const members = await Promise.all(numbers(300, 'game-').map((id) => relay.fleet('servers', id, { track: false })))
  const page = await livePage(relay, await openContext(PHONE))
  await tile(page, 'hub down', 'bad')
  expect(await page.locator('#network summary').allInnerTexts()).toEqual(['Problems 1', 'Fleet: servers 300'])
  expect(await page.locator('.node:visible').count()).toBe(1)
  await page.getByLabel('Search the network').fill('GAME-29')
  expect(await page.locator('.node:visible b').allInnerTexts()).toEqual(['game-29', ...numbers(10, 'game-29')])

  members[0].bus.publish('x'.repeat(100), 'y'.repeat(1000))
  await page.getByText('299 written').waitFor()
  const overflowing = () =>
    [document.documentElement, ...document.querySelectorAll('section, #network')].filter(
      (element) => element.scrollWidth > element.clientWidth,
    ).length
  expect(await page.evaluate(overflowing)).toBe(0)
})

test('the example stays up with traffic and no fault, and prints how to open its page', async () => {
  const example = launch(process.execPath, ['--import', 'tsx', 'examples/main.ts', '--stay'])
  await example.says('Ctrl+C')
  const { page, signIn } = await openPage(/http:\S+/.exec(example.output)[0])
  await signIn(/run: (\S+)/.exec(example.output)[1])
  await page.locator('#feed tr', { hasText: 'selection-changed' }).nth(3).waitFor()
  // The relay that the story killed keeps its turn at the outbox for some seconds.
  await tile(page, 'outbox reader', 'good')
  expect(await page.locator('#findings .fault, .node.bad').allInnerTexts()).toEqual([])
  example.child.kill('SIGINT')
  expect(await example.exited).toBe(0)
})
