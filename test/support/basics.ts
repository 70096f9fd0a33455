import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { MessageBus } from '../../src/index.ts'

export { freePort } from './servers.ts'

export const CHANNEL = 'myplugin:sync'

/** Waits for a condition. The test's timeout is the only clock. */
export const until = (condition) => expect.poll(condition, { timeout: 40_000, interval: 5 }).toBeTruthy()

export function recorder() {
  const lines = []
  const errors = []
  const at = (level) => (line, error) => {
    lines.push(`${level}: ${line}`)
    if (error) errors.push(error)
  }
  const has = (text) => lines.some((line) => line.includes(text))
  return { lines, errors, has, debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') }
}

export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'craftbus-'))
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }))
  return dir
}

/** A bus that records the payloads of type "t", its gaps and its log. Not registered yet. */
export function watchedBus(transport, id, { channel = CHANNEL, ...options } = {}) {
  const logger = recorder()
  const bus = new MessageBus(transport, channel, id, { logger, ...options })
  const heard = []
  const gaps = []
  bus.subscribe('t', ({ payload }) => heard.push(payload))
  bus.on('gap', (gap) => gaps.push(gap))
  const comings = []
  for (const event of ['join', 'leave']) bus.on(event, ({ serverId }) => comings.push(`${event} ${serverId}`))
  onTestFinished(() => bus.unregister())
  return { bus, heard, gaps, comings, logger }
}

export async function member(transport, id, options) {
  const result = watchedBus(transport, id, options)
  await result.bus.register()
  return result
}

export const numbers = (count, prefix = '') => Array.from({ length: count }, (_, i) => `${prefix}${i}`)
