import { execFileSync } from 'node:child_process'
import { chromium } from 'playwright-core'
import { expect, onTestFinished, test } from 'vitest'
import { freePort, until } from '../support/basics.ts'
import { joinPlayer, startBackend } from '../support/minecraft.ts'
import { ADMIN, launch, startRelay } from '../support/relay.ts'

const HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'

async function openPage(url) {
  const executablePath = process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim()
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] })
  onTestFinished(() => browser.close())
  const page = await browser.newPage()
  const requests = []
  page.on('request', (request) => requests.push(request.url()))
  await page.goto(url)
  const signIn = async (token) => {
    await page.getByLabel('Admin token').fill(token)
    await page.getByRole('button').click()
  }
  return { page, requests, signIn }
}

test('the page needs the token, shows the network live with hostile text as text, and fetches nothing else', async () => {
  const hub = await startBackend('hub')
  const relay = await startRelay({ servers: { hub: hub.port, '<b>down</b>': await freePort() }, services: ['bot'] })
  await joinPlayer(relay.port('hub'))
  const bot = await relay.service('bot')
  const origin = `http://127.0.0.1:${relay.linkPort}/`
  const { page, requests, signIn } = await openPage(origin)

  await signIn('wrong')
  await page.getByText('That is not the admin token').waitFor()
  expect(await page.locator('body').innerText()).not.toContain('hub')
  await signIn(ADMIN)
  await page.locator('.node.good', { hasText: 'hub: 1 player' }).waitFor()
  await page.locator('.node.bad', { hasText: '<b>down</b>' }).waitFor()
  expect(await page.locator('#findings').innerText()).toMatch(/backend-down\/<b>down<\/b>[\s\S]*Start it/)

  await until(() => relay.daemon.taps.length === 1)
  bot.bus.publish(HOSTILE, HOSTILE)
  await page.locator('#feed tr').waitFor()
  expect((await page.locator('#feed td').allTextContents()).slice(1)).toEqual([
    'bot',
    HOSTILE,
    HOSTILE,
    'hub<b>down</b>: no-player',
  ])
  expect([await page.title(), await page.locator('main img, main script, #network b').count()]).toEqual(['craftbus', 0])
  await until(
    async () => new Set((await page.locator('polyline.messages').getAttribute('points')).match(/,[\d.]+/g)).size > 1,
  )

  const background = async (colorScheme) => {
    await page.emulateMedia({ colorScheme })
    return page.evaluate(() => getComputedStyle(document.body).backgroundColor)
  }
  expect(await background('dark')).not.toBe(await background('light'))
  expect(requests.filter((url) => !url.startsWith(origin) || url.includes(ADMIN))).toEqual([])

  await relay.daemon.stop(0)
  await page.getByText('no answer from the relay').waitFor()
})

test('the example stays up with traffic, and prints how to open its page', async () => {
  const example = launch(process.execPath, ['--import', 'tsx', 'examples/main.ts', '--stay'])
  await example.says('Ctrl+C')
  const { page, signIn } = await openPage(/http:\S+/.exec(example.output)[0])
  await signIn(/run: (\S+)/.exec(example.output)[1])
  await page.locator('#feed tr', { hasText: 'selection-changed' }).nth(3).waitFor()
  example.child.kill('SIGINT')
  expect(await example.exited).toBe(0)
})
