import { execFileSync } from 'node:child_process'
import { chromium } from 'playwright-core'
import { onTestFinished } from 'vitest'
import { ADMIN } from './relay.ts'

export const PHONE = { viewport: { width: 360, height: 740 } }

let browser

/** For `beforeAll`: one browser serves a whole file. */
export async function startBrowser() {
  const executablePath = process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim()
  browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] })
  return () => browser.close()
}

export async function openContext(options) {
  const context = await browser.newContext(options)
  onTestFinished(() => context.close())
  return context
}

export async function openPage(url, context) {
  const page = await (context ?? (await openContext())).newPage()
  const requests = []
  page.on('request', (request) => requests.push(request.url()))
  await page.goto(url)
  const signIn = async (token) => {
    await page.getByLabel('Admin token').fill(token)
    await page.getByRole('button').click()
  }
  return { page, requests, signIn }
}

export const addressOf = ({ linkPort }) => `http://127.0.0.1:${linkPort}/`

export async function livePage(relay, context) {
  const { page, signIn } = await openPage(addressOf(relay), context)
  await signIn(ADMIN)
  await page.locator('body.live').waitFor()
  return page
}

export const tile = (page, text, health) => page.locator(`.node.${health}`, { hasText: text }).waitFor()
export const problem = (page, text) => page.locator('.problems .node', { hasText: text }).waitFor()
export const shows = (page, part, text) => page.locator(part, { hasText: text }).waitFor()
