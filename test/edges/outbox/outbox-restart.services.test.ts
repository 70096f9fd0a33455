// A relay that starts reads its outbox before its members have redialled.
import { expect, test } from 'vitest'
import { relayLink } from '../../../src/index.ts'
import { CHANNEL, member, numbers, until } from '../../support/basics.ts'
import { createOutbox, drained, INSERT, isRole, manyRows, openSqlite, settingsFor } from '../../support/outbox.ts'
import { spawnRelay, startRelay, tokenOf, writeConfig } from '../../support/relay.ts'
import { route } from '../../support/route.ts'

test.each([
  ['SIGTERM', []],
  ['SIGKILL', [{ reason: 'reconnected' }]],
])('after %s, rows written while the relay was down reach each of 10 members once', async (signal, expectedGaps) => {
  const db = openSqlite()
  await createOutbox(db)
  const config = await writeConfig(settingsFor(db))
  const relay = await spawnRelay(config.path)
  const late = await route(config.linkPort)
  const members = await Promise.all(
    numbers(10, 'game-').map((id, at) =>
      member(relayLink((at % 2 ? late : config).url, { token: tokenOf('fleet') }), id),
    ),
  )
  const allHear = (payload) => until(() => members.every(({ heard }) => heard.includes(payload)))
  db.run(INSERT, [CHANNEL, 't', 'before'])
  await allHear('before')
  await drained(db)

  relay.child.kill(signal)
  await relay.exited
  late.block()
  db.script(manyRows(100, 'i - 1'))
  await spawnRelay(config.path)
  await drained(db)
  late.resume()
  await allHear('99')
  db.run(INSERT, [CHANNEL, 't', 'after'])
  await allHear('after')
  for (const { heard, gaps } of members)
    expect([heard, gaps]).toEqual([['before', ...numbers(100), 'after'], expectedGaps])
})

test('a row that a reader removed just before it was killed is a gap for the members of its standby', async () => {
  const db = openSqlite()
  await createOutbox(db)
  const config = await writeConfig(settingsFor(db))
  const reader = await spawnRelay(config.path)
  await isRole(config, 'reader')
  const standby = await startRelay(settingsFor(db))
  await isRole(standby, 'standby')
  const { gaps, heard } = await standby.fleet('fleet', 'game')
  db.run(INSERT, [CHANNEL, 't', 'alice'])
  await drained(db)
  await reader.kill()
  await until(() => gaps.length > 0)
  expect([gaps, heard]).toEqual([[{ reason: 'announced' }], []])
})
