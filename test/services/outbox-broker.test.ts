// An outbox whose rows must cross a broker.
import { expect, test } from 'vitest'
import { SyncedCache } from '../../src/index.ts'
import { CHANNEL, until } from '../support/basics.ts'
import { managed } from '../support/brokers.ts'
import { createOutbox, drained, INSERT, isRole, manyRows, openSqlite, settingsFor } from '../support/outbox.ts'
import { rawLink } from '../support/raw-link.ts'
import { startRelay } from '../support/relay.ts'
import { startRedis } from '../support/servers.ts'

async function network() {
  const { port } = await managed(startRedis(['--requirepass', 'right']))
  const db = openSqlite()
  await createOutbox(db)
  const start = (password, settings = settingsFor(db)) =>
    startRelay({ ...settings, broker: { url: `redis://:${password}@127.0.0.1:${port}` } })
  return { db, start }
}

test.each(['a standby', 'itself, restarted'])(
  'a row read while the broker refused its relay is a gap once %s reads',
  async (next) => {
    const { db, start } = await network()
    const cutOff = await start('typo')
    await isRole(cutOff, 'reader')
    const other = await start('right', next === 'a standby' ? undefined : { services: settingsFor(db).services })
    let value = 'old'
    const cache = new SyncedCache((await other.fleet('fleet', 'hub')).bus, { type: 't', load: () => value })
    await cache.get('alice')
    value = 'new'
    await db.run(INSERT, [CHANNEL, 't', 'alice'])
    await drained(db)
    await cutOff.daemon.stop(0)
    if (next !== 'a standby') await start('right')
    await until(() => cache.peek('alice').value === 'new')
  },
)

test('a member of another relay that falls behind a bulk edit gets a gap, and is not cut off', async () => {
  const { db, start } = await network()
  await isRole(await start('right'), 'reader')
  const other = await start('right', { services: ['slow'] })
  const slow = await rawLink(other, 'slow')
  await slow.tell({ op: 'subscribe', channel: CHANNEL })
  slow.socket.pause()
  db.script(manyRows(800, 'hex(zeroblob(14000))'))
  await until(() => other.logger.has('slow is behind'))
  slow.socket.resume()
  await until(() => slow.frames.some((frame) => frame.includes('craftbus:gap\0\x08database')))
  expect(other.logger.has('Cut off')).toBe(false)
})
