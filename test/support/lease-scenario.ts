// Two servers with leases on default settings, with the real relay and link, and a database on the virtual clock.
import { test, vi } from 'vitest'
import { Leases, MessageBus } from '../../src/index.ts'
import { CHANNEL, recorder } from './basics.ts'
import { withVirtualClock } from './virtual-clock.ts'
import { VirtualDatabase } from './virtual-database.ts'
import { VirtualRelay, VirtualRoute } from './virtual-link.ts'

export const NEVER = new Promise(() => {})

/** Where a promise stands, and how long it took. */
export function follow(promise) {
  const [outcome, started] = [{ state: 'waiting' }, performance.now()]
  const settle = (fields) => Object.assign(outcome, fields, { ms: performance.now() - started })
  promise.then(
    (lease) => settle({ state: 'done', lease, value: lease?.value }),
    (error) => settle({ state: error.code ?? error, message: error.message }),
  )
  return outcome
}

/** Every key is stored as "old". `hold` gives a server leases whose value is "new". */
export const scenario = (name, body) =>
  test(name, () =>
    withVirtualClock(1, async (pass) => {
      const [relay, database, stored] = [new VirtualRelay({ channel: CHANNEL }), new VirtualDatabase(), new Map()]
      const write = (transaction, key, value) => transaction.onCommit(() => stored.set(key, value))
      function server(id, { poolSize, distanceMs, ...options } = {}) {
        const self = { poolSize, distanceMs, logger: recorder(), route: new VirtualRoute(relay), ends: [] }
        const [bus, pool] = [new MessageBus(self.route, CHANNEL, id, { logger: self.logger }), database.pool(self)]
        const [load, save] = [(_, key) => stored.get(key) ?? 'old', vi.fn(write)]
        const leases = new Leases(bus, pool, { name: 'items', load, save, ...options })
        void bus.register()
        const acquire = (key = 'alex', acquireOptions = {}) => follow(leases.acquire(key, acquireOptions))
        async function hold(keys = ['alex']) {
          const outcomes = keys.map((key) => acquire(key))
          while (outcomes.some(({ state }) => state === 'waiting')) await pass(100)
          const onEnd = ({ reason }) => self.ends.push(reason)
          return outcomes.map(({ lease }) => Object.assign(lease, { value: 'new' }).on('end', onEnd))
        }
        const cut = () => Object.assign(self.route, { state: 'refuses' }).cut()
        const kill = () => Object.assign(self, { thawed: NEVER }).route.kill()
        return Object.assign(self, { bus, pool, leases, save, acquire, hold, cut, kill })
      }
      const [hub, game] = [server('hub'), server('game')]
      await pass(5000)
      await body({ pass, relay, database, stored, write, server, hub, game })
    }),
  )
