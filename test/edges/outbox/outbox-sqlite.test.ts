import { copyFileSync, readFileSync, renameSync, rmSync } from 'node:fs'
import { setImmediate as nextTurn } from 'node:timers/promises'
import Sqlite from 'libsql'
import { expect, onTestFinished, test } from 'vitest'
import { printedSql } from '../../../src/edges/outbox/sql-text.ts'
import { KEPT_ROWS, sqliteDialect } from '../../../src/edges/outbox/sqlite-sql.ts'
import { CHANNEL, numbers, until } from '../../support/basics.ts'
import { craftbus, spawnCraftbus } from '../../support/command.ts'
import {
  drained,
  INSERT,
  isDeaf,
  manyRows,
  openSqlite,
  readOutbox,
  settingsFor,
  triggerFor,
} from '../../support/outbox.ts'
import { checkContract } from '../../support/outbox-check.ts'
import {
  CREATE_SELECTIONS,
  faultsOf,
  findingsOf,
  heardOf,
  install,
  installContract,
  olderSql,
  rowsOf,
  SELECTIONS,
  watched,
  wear,
  withSelections,
} from '../../support/outbox-install.ts'
import { spawnRelay, writeConfig } from '../../support/relay.ts'

installContract(openSqlite)
checkContract(openSqlite)

async function reading() {
  const db = openSqlite()
  db.script(printedSql(sqliteDialect))
  const { relay, hub, publish } = await readOutbox(db)
  for (const payload of numbers(3, 'old')) publish(payload)
  await drained(db)
  const whileAway = async (work) => {
    await relay.reload({ services: settingsFor(db).services })
    await work()
    await relay.reload(settingsFor(db))
  }
  return { db, relay, hub, publish, whileAway }
}

test('a writer that reads and then writes never fails, since the relay writes nothing', async () => {
  const db = openSqlite()
  db.run(CREATE_SELECTIONS)
  await install(db)
  await spawnRelay(
    (await writeConfig(settingsFor({ url: `jdbc:${db.url}?journal_mode=WAL` }, { tables: [SELECTIONS] }))).path,
  )
  const version = () => db.run('SELECT * FROM pragma_data_version')
  const before = version()
  for (const key of numbers(10)) {
    wear(db, key)
    db.script('BEGIN')
    db.run('SELECT * FROM selections')
    await drained(db)
    wear(db, key, 'cap')
    db.script('COMMIT')
  }
  await drained(db)
  expect(version()).toEqual(before)
})

test('writers prune old rows, and rows that went unread are a gap', async () => {
  const { db, hub, whileAway } = await reading()
  await whileAway(() => db.script(manyRows(KEPT_ROWS + 197, 'i')))
  expect(db.run('SELECT COUNT(*) AS kept FROM craftbus_outbox')).toEqual([{ kept: KEPT_ROWS }])
  await until(() => hub.heard.length > 1000)
  expect([hub.gaps, hub.heard[3]]).toEqual([[{ reason: 'announced' }], '198'])
})

test('a backup that is restored is a gap, even if it has since reached the same id', async () => {
  const { db, hub, publish, whileAway } = await reading()
  await whileAway(() => {
    db.script('DELETE FROM craftbus_outbox WHERE id > 1; UPDATE sqlite_sequence SET seq = 1')
    for (const payload of numbers(2, 'new')) publish(payload)
  })
  await until(() => hub.heard.includes('new1'))
  expect(await heardOf(db, hub, () => publish('next'))).toEqual(['next'])
  expect(hub.gaps).toEqual([{ reason: 'announced' }])
})

test('a file that is replaced under the relay is opened again, with a gap', async () => {
  const { db, hub } = await reading()
  db.script('PRAGMA wal_checkpoint(TRUNCATE)')
  copyFileSync(db.path, `${db.path}.new`)
  for (const suffix of ['-wal', '-shm']) rmSync(`${db.path}${suffix}`)
  renameSync(`${db.path}.new`, db.path)
  const next = new Sqlite(db.path, { timeout: 10_000 })
  onTestFinished(() => void next.close())
  next.prepare(INSERT).run([CHANNEL, 't', 'new'])
  await until(() => hub.heard.includes('new') && hub.gaps.length > 0)
  expect(hub.heard).toEqual([...numbers(3, 'old'), 'new'])
})

test("0.2's table is read without being changed, and the doctor asks for install, which prunes it", async () => {
  const db = openSqlite()
  db.run(CREATE_SELECTIONS)
  db.script(`${olderSql(db)} ${manyRows(5, 'i')}; DELETE FROM craftbus_outbox`)
  wear(db, 'waits')
  const files = () => ['', '-wal'].map((suffix) => readFileSync(`${db.path}${suffix}`).toString('hex'))
  const before = files()
  const { relay } = await readOutbox(db)
  await drained(db)
  expect(await (await relay.http('metrics')).text()).toContain(
    'craftbus_messages_total{kind="outbox",name="database"} 1',
  )
  expect(await findingsOf(relay)).toMatchObject([{ id: 'outbox-unpruned', level: 'note' }])
  expect(files()).toEqual(before)
  await install(db, [])
  expect(await findingsOf(relay)).toEqual([])
})

test('SQLite cannot write without the outbox table. The doctor says so, and install mends it', async () => {
  const db = openSqlite()
  db.run(CREATE_SELECTIONS)
  await install(db)
  const { relay, hub } = await watched(db)
  await heardOf(db, hub, () => wear(db, 'alice'))
  db.run('DROP TABLE craftbus_outbox')
  expect(() => wear(db, 'bob')).toThrow('no such table')
  await until(async () => (await faultsOf(relay))[0]?.fix.match(/outbox install.*fails its write/))
  await install(db)
  // A connection whose write has failed so looks at the schema again only at its next read.
  db.run('SELECT * FROM selections')
  wear(db, 'carol')
  await until(() => hub.heard.includes('carol') && !isDeaf(hub))
})

test('SQLite keeps a trigger in step with a renamed column, and refuses to drop one that it uses', async () => {
  const db = openSqlite()
  db.run(CREATE_SELECTIONS)
  await install(db, [{ ...SELECTIONS, columns: ['hat'] }])
  db.run('ALTER TABLE selections RENAME COLUMN uuid TO player')
  expect(() => db.run('ALTER TABLE selections DROP COLUMN hat')).toThrow('error in trigger')
  expect(await rowsOf(db, () => wear(db, 'alice'))).toEqual(['alice'])
})

test('no write fails while the schema changes under it, and install mends each change', async () => {
  const db = openSqlite()
  db.run(CREATE_SELECTIONS)
  await install(db)
  const { hub } = await watched(db)
  let written = 0
  let writing = true
  const writer = (async () => {
    for (; writing; await nextTurn()) wear(db, `${written++ % 50}`)
  })()
  const rebuild = (old) =>
    `CREATE TABLE fresh AS SELECT * FROM selections; ${old}; ALTER TABLE fresh RENAME TO selections`
  for (const [migration, key] of [
    [rebuild('ALTER TABLE selections RENAME TO retired'), 'uuid'],
    [rebuild('DROP TABLE selections'), 'uuid'],
    ['ALTER TABLE selections RENAME COLUMN uuid TO player', 'player'],
  ]) {
    db.script(`BEGIN; ${migration}; COMMIT`)
    const before = written
    await Promise.race([writer, until(() => written > before + 20)])
    await install(db, [{ ...SELECTIONS, key }])
    wear(db, migration)
    await until(() => hub.heard.includes(migration))
  }
  writing = false
  await writer
})

test('a slow poll makes members deaf between polls, and keeps its turn', async () => {
  const db = openSqlite()
  db.script(printedSql(sqliteDialect))
  const { relay, hub } = await readOutbox(db, settingsFor(db, { 'poll-ms': 600_000 }))
  await until(() => isDeaf(hub))
  await relay.reload(settingsFor(db))
  await until(() => !isDeaf(hub))
  expect(hub.gaps).toEqual([])
})

test('--url-env never shows what it was given', async () => {
  const { path } = await writeConfig({ outbox: { url: 'sqlite:network.db' } })
  for (const [name, url, problem] of [
    ['mysql://root:s3cret@127.0.0.1/n', '', 'the name of an environment variable'],
    ['ADMIN_URL', 'mysql://root:s3cret#@127.0.0.1/n', 'percent-encoded'],
    ['ADMIN_URL', 'mysql://root:s3cret@127.0.0.1/n', "must name the config's database"],
  ]) {
    const env = { ...process.env, ADMIN_URL: url }
    const { code, stderr } = await spawnCraftbus(['outbox', 'install', '--config', path, '--url-env', name], { env })
    expect([code, stderr.includes('s3cret'), stderr]).toEqual([2, false, expect.stringContaining(problem)])
  }
})

test.each([
  ['t ', 'a space'],
  [' t', 'a space'],
  ['t\u00a0', 'U+00A0'],
  ['\u200bt', 'U+200B'],
])('the type %j gets into no trigger, and the config still loads', async (type, character) => {
  const db = await withSelections(openSqlite())
  const { path } = await writeConfig(settingsFor(db, { tables: [{ ...SELECTIONS, type }] }))
  for (const command of [['install'], ['sql'], ['sql', ...triggerFor('selections', 'uuid', type)]])
    expect(await craftbus(['outbox', ...command, '-c', path])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(character),
    })
  expect((await craftbus(['doctor', '-c', path])).stdout).toContain('fault stray-space/outbox.tables.type')
})
