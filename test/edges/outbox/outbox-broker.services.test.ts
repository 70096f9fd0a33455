// An outbox whose rows must cross a broker.
import { expect, test } from 'vitest'
import { SyncedCache } from '../../../src/index.ts'
import { CHANNEL, numbers, until } from '../../support/basics.ts'
import { managed } from '../../support/brokers.ts'
import { createOutbox, drained, INSERT, isRole, manyRows, openSqlite, settingsFor } from '../../support/outbox.ts'
import { rawLink } from '../../support/raw-link.ts'
import { startRelay } from '../../support/relay.ts'
import { startRedis } from '../../support/servers.ts'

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

test('a member of another relay that stalls during a bulk edit then gets every row, with no gap', async () => {
  const { db, start } = await network()
  await isRole(await start('right'), 'reader')
  const other = await start('right', { services: settingsFor(db).services })
  const [slow, quick] = [
    await rawLink(other, 'fleet', { 'craftbus-name': 'slow' }),
    await other.fleet('fleet', 'quick'),
  ]
  await slow.tell({ op: 'subscribe', channel: CHANNEL })
  slow.socket.pause()
  db.script(manyRows(800, "'row-' || i || '-' || hex(zeroblob(14000))"))
  await until(() => quick.heard.length === 800)
  slow.socket.resume()
  await slow.settled()
  const text = Buffer.concat(slow.frames).toString('latin1')
  expect(text.match(/row-\d+/g)).toEqual(numbers(801, 'row-').slice(1))
  expect([text.includes('craftbus:gap'), other.logger.has('Cut off')]).toEqual([false, false])
})
