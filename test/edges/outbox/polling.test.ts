import { expect, test, vi } from 'vitest'
import { pause } from '../../../src/base/timing.ts'
import { POLL_MS, PollCost } from '../../../src/edges/outbox/polling.ts'
import { SqliteTable } from '../../../src/edges/outbox/sqlite-table.ts'
import { recorder, until } from '../../support/basics.ts'
import { createOutbox, manyRows, openSqlite, readOutbox } from '../../support/outbox.ts'

test('slow reads of many rows do not slow the polls', () => {
  const cost = new PollCost(0, recorder())
  for (const rows of [500, 500, 500]) cost.add(100, rows)
  expect(cost.intervalMs).toBeLessThanOrEqual(POLL_MS)
})

test('polls that were slowed speed up again, though each of them now finds many rows', async () => {
  const db = openSqlite()
  await createOutbox(db)
  const { read } = SqliteTable.prototype
  const added = vi.spyOn(PollCost.prototype, 'add')
  let state = 'slow'
  vi.spyOn(SqliteTable.prototype, 'read').mockImplementation(async function (limit) {
    await (state === 'slow' ? pause(30) : db.script(manyRows(20, 'i')))
    return read.call(this, limit)
  })
  await readOutbox(db)
  await until(() => added.mock.contexts[0].intervalMs > 500)
  state = 'busy'
  await until(() => added.mock.contexts[0].intervalMs < 500)
})
