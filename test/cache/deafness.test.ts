// Caches beside a real relay. cache-link.test.ts has the timings, on a virtual clock.
import Sqlite from 'libsql'
import { expect, onTestFinished, test } from 'vitest'
import { SyncedCache } from '../../src/index.ts'
import { until } from '../support/basics.ts'
import { joinPlayer, startBackend } from '../support/minecraft.ts'
import { createOutbox, openSqlite, readOutbox } from '../support/outbox.ts'
import { startRelay, tokenOf } from '../support/relay.ts'

/** Each load gives the count of loads so far. */
function counting({ bus }) {
  let loads = 0
  const cache = new SyncedCache(bus, { type: 't', load: () => ++loads })
  onTestFinished(() => cache.close())
  return cache
}

test("a POST /publish under the member's own name reaches its cache, and not its handlers", async () => {
  const relay = await startRelay({ services: ['store'] })
  const store = await relay.service('store')
  const cache = counting(store)
  await cache.get('k')
  await relay.http('publish', tokenOf('store'), { type: 't', payload: 'k' })
  await until(() => cache.peek('k').value === 2)
  await relay.http('publish', tokenOf('store'), { type: 't', all: true })
  await until(() => cache.peek('k').value === 3)
  expect([store.heard, store.gaps]).toEqual([[], []])
})

test.each([
  ['gone', 'path', 'ALTER TABLE craftbus_outbox RENAME TO gone', 'ALTER TABLE gone RENAME TO craftbus_outbox'],
  ['stuck behind a lock', 'side', 'BEGIN EXCLUSIVE', 'COMMIT'],
])('while the outbox is %s, the caches of links and of backends are deaf', async (_, file, fail, mend) => {
  const db = openSqlite()
  await createOutbox(db)
  const backend = await startBackend('survival')
  const { relay, hub } = await readOutbox(db, { servers: { survival: backend.port } })
  await joinPlayer(relay.port('survival'))
  await until(() => hub.bus.members().includes('survival'))
  const caches = [hub, backend].map(counting)
  for (const cache of caches) cache.pin('k')
  const other = new Sqlite(file === 'side' ? `${db.path}-craftbus` : db.path, { timeout: 10_000 })
  onTestFinished(() => void other.close())
  other.exec(fail)
  await until(() => caches.every((cache) => cache.peek('k')?.value >= 2))
  expect([hub.gaps, hub.bus.heardUntil('t') < performance.now() - 4000]).toEqual([[], true])
  other.exec(mend)
  await until(() => [hub, backend].every(({ bus }) => bus.heardUntil('t') > performance.now()))
})
