import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { onTestFinished } from 'vitest'
import { MessageBus } from '../../src/index.ts'
import { recorder } from './recorder.ts'

export { freePort } from './servers.ts'
export { recorder }

export const CHANNEL = 'myplugin:sync'
const PATIENCE_SECONDS = 40

/** Waits for a condition, which may throw until it holds. It is asked less often as the wait grows. */
export async function until(condition) {
  const failure = new Error(`Gave up after ${PATIENCE_SECONDS} s on ${condition}`)
  const deadline = process.uptime() + PATIENCE_SECONDS
  for (let pause = 2; process.uptime() < deadline; pause = Math.min(pause + 1, 25)) {
    try {
      if (await condition()) return
    } catch (error) {
      failure.cause = error
    }
    await sleep(pause)
  }
  throw failure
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

/** A backend of a memory network that has a player. */
export function withPlayer(network, name) {
  const backend = network.backend(name)
  backend.join()
  return backend
}
