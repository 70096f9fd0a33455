// What an operator can ask a relay, and the members that give it something to tell.
import { expect, vi } from 'vitest'
import { relayLink } from '../../src/index.ts'
import { CHANNEL, until, watchedBus } from './basics.ts'
import { rawLink } from './raw-link.ts'
import { ADMIN } from './relay.ts'

export const statusOf = async (relay) => (await relay.http('status', ADMIN)).json()
export const metricsOf = async (relay) => (await (await relay.http('metrics')).text()).split('\n')
export const faultsOf = async (relay) =>
  (await statusOf(relay)).findings.flatMap(({ id, level }) => (level === 'fault' ? id : [])).sort()

export const linkWithWrongToken = (relay, id) =>
  expect(watchedBus(relayLink(relay.url, { token: 'wrong' }), id).bus.register()).rejects.toThrow()

/** `die` ends its connection as the kernel does for a killed process. */
export async function mortal(relay, name, resume = {}) {
  const link = await rawLink(relay, 'servers', { 'craftbus-name': name, 'craftbus-client': `${Math.random()}` })
  await link.tell({ op: 'subscribe', channel: CHANNEL, track: true, resume })
  const die = async () => {
    link.socket.terminate()
    await until(() =>
      relay.daemon.core.channels
        .get(CHANNEL)
        .sessions.named(name)
        .every(({ absence }) => absence),
    )
  }
  return { ...link, die }
}

/** Moves the clock of this process, and of the relay in it, until the test ends. */
export function minutesLater(minutes) {
  const now = Object.getPrototypeOf(performance).now.bind(performance)
  vi.spyOn(performance, 'now').mockImplementation(() => now() + minutes * 60_000)
}
