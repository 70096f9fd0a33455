// The page under its reader's hands.
import { beforeAll, expect, test } from 'vitest'
import { numbers, until } from '../support/basics.ts'
import { addressOf, livePage, openContext, openPage, PHONE, shows, startBrowser, tile } from '../support/browser.ts'
import { ADMIN, slowPath, startRelay, tokenOf } from '../support/relay.ts'
import { linkWithWrongToken } from '../support/watching.ts'

beforeAll(startBrowser)

const FLEET = { servers: { names: ['game-*'] } }
const focused = (page) => page.evaluate(() => document.activeElement.id || document.activeElement.textContent)
const topOf = async (locator) => Math.round((await locator.boundingBox()).y)

test('what is open and has the focus stays so, and in its place, while members retry and others fail', async () => {
  const relay = await startRelay({ services: FLEET })
  for (const id of numbers(6, 'game-')) await linkWithWrongToken(relay, id)
  const page = await livePage(relay, await openContext({ viewport: { ...PHONE.viewport, height: 600 } }))
  // Chromium keeps the reader's place by itself, and not every browser does.
  await page.evaluate(() => document.body.style.setProperty('overflow-anchor', 'none'))
  await page.getByText('5 more like it').click()
  for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key)
  const opened = page.locator('.alike details[open]')
  const [title, top] = [await focused(page), await topOf(opened)]
  expect(title).toBe('link-refused/game-3')

  for (const id of [...numbers(12, 'game-'), 'game-3']) await linkWithWrongToken(relay, id)
  await shows(page, '.alike details[open]', 'failed to link 3 times')
  await page.getByText('11 more like it').waitFor()
  expect([await focused(page), await opened.isVisible()]).toEqual([title, true])
  expect(Math.abs((await topOf(opened)) - top)).toBeLessThanOrEqual(1)
})

test('selected text stays selected while it changes, and after its fault is over', async () => {
  const relay = await startRelay({ services: FLEET })
  for (const id of ['game-1', 'game-2']) await linkWithWrongToken(relay, id)
  const page = await livePage(relay)
  const selected = () => page.evaluate(() => String(getSelection()))
  await page.getByText('game-1 at 127.0.0.1').selectText()
  const text = await selected()
  for (const id of ['game-1', 'game-2']) await linkWithWrongToken(relay, id)
  await shows(page, '#findings', /game-2 .* 2 times/)
  expect(await selected()).toBe(text)

  await page.locator('.problems .node b', { hasText: 'game-1' }).selectText()
  await relay.fleet('servers', 'game-1')
  await tile(page, 'game-1', 'outdated')
  expect(await selected()).toBe('game-1')
  await page.locator('h1').click()
  await page.locator('.outdated').waitFor({ state: 'detached' })
})

test('a group that the reader has open stays open as it grows', async () => {
  const relay = await startRelay({ services: FLEET })
  await relay.fleet('servers', 'game-a')
  const page = await livePage(relay)
  await Promise.all(numbers(20, 'game-').map((id) => relay.fleet('servers', id)))
  await shows(page, '#network summary', 'Fleet: servers 21')
  expect(await page.locator('.node:visible').count()).toBe(21)
})

test('a filter keeps the rows that match, finds refused posts, and says why it has none', async () => {
  const relay = await startRelay({ services: { bot: {}, shops: { names: ['shop-*'] } } })
  const page = await livePage(relay)
  await shows(page, '#feed-empty', 'No message has passed')
  for (const type of ['hat', 'rank']) await relay.http('publish', tokenOf('bot'), { type, payload: type })
  await relay.http('publish', tokenOf('bot'), '{')
  await relay.http('publish', tokenOf('shops'), { type: 'big', origin: 'shop-1', payload: 'x'.repeat(40_000) })
  await shows(page, '#feed', 'oversized')

  const only = async (filter, types) => {
    for (const name of ['type', 'origin']) await page.getByLabel(`Only this ${name}`).fill(filter[name] ?? '')
    await expect.poll(() => page.locator('#feed .type').allInnerTexts(), { timeout: 20_000 }).toEqual(types)
  }
  await only({ type: 'hat' }, ['hat'])
  await only({ origin: 'shop-1' }, ['big'])
  await only({ origin: 'bot' }, ['not read', 'rank', 'hat'])
  await only({ type: 'Hat' }, [])
  await shows(page, '#feed-empty', 'None of the latest messages has the type "Hat"')
})

test('on a slow connection the status comes first, and a feed of megabytes follows in parts', async () => {
  const relay = await startRelay({ services: ['bot'] })
  const { bus } = await relay.service('bot')
  const feed = async (after = '') => (await relay.http(`feed?after=${after}`, ADMIN)).json()
  let { next } = await feed()
  // The feed takes 50 messages a second.
  for (let shown = 0; shown < 200; ) {
    for (const _ of numbers(10)) bus.publish('big', 'x'.repeat(20_000))
    await until(async () => {
      const page = await feed(next)
      next = page.next
      shown += page.lines.filter(({ message }) => message).length
      return page.lines.length > 0 && !page.more
    })
  }
  const url = await slowPath(relay.linkPort, 625_000)
  const { page, requests, signIn } = await openPage(url.replace('ws', 'http'), await openContext(PHONE))
  await signIn(ADMIN)
  await tile(page, 'bot linked', 'good')
  await page.locator('#feed tr').nth(199).waitFor()
  expect(
    requests
      .filter((each) => /status|feed\?/.test(each))
      .slice(0, 2)
      .join(),
  ).not.toContain('feed')
  expect(requests.filter((each) => each.includes('feed?')).length).toBeGreaterThan(40)
})

test('a rate of one is in the singular', async () => {
  const relay = await startRelay()
  relay.daemon.monitor.close()
  relay.daemon.monitor.rates.push({ messages: 1, drops: 1 })
  const page = await livePage(relay)
  expect(await page.locator('#messages-now, #drops-now').allInnerTexts()).toEqual(['1 message', '1 drop'])
})

test('the token field has the focus, and no data outlives a revoked token, even while the relay is frozen', async () => {
  const relay = await startRelay({ services: ['bot'] })
  const { page, signIn } = await openPage(addressOf(relay))
  expect(await focused(page)).toBe('token')
  await signIn(ADMIN)
  await shows(page, '#feed-empty', 'No message')
  await relay.http('publish', tokenOf('bot'), { type: 't', payload: `private\n${'x'.repeat(200)}` })
  await page.locator('#feed button').click()
  await relay.reload({ services: ['bot'], link: { 'admin-token': 'another' } })
  await page.getByText('The relay no longer takes that token').waitFor()
  expect(await focused(page)).toBe('token')

  await page.route(/status|feed/, () => {})
  await signIn('wrong')
  await page.getByText('waiting for the relay').waitFor()
  expect(await page.content()).not.toMatch(/private|bot\b|myplugin/)
})
