import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { dirname, join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Config } from '../src/daemon/config.ts'
import { readSecrets } from '../src/daemon/secrets.ts'
import { relayLink } from '../src/index.ts'
import { CHANNEL, member, tempDir, until } from './support/basics.ts'
import {
  createOutbox,
  drained,
  isRole,
  manyRows,
  openSqlite,
  outboxContract,
  outboxOf,
  readOutbox,
  settingsFor,
  triggerFor,
} from './support/outbox.ts'
import { craftbus, startRelay, tokenOf, writeConfig } from './support/relay.ts'

async function prepared(settings) {
  const db = openSqlite()
  await createOutbox(db)
  return { db, ...(await readOutbox(db, settings)) }
}

outboxContract(openSqlite)

test('requestAll does not wait for "database"', async () => {
  const { hub } = await prepared()
  expect(await hub.bus.requestAll('online', '', { timeout: 50_000 })).toEqual({ replies: new Map(), missing: [] })
})

test('a row that a tracked member misses is a gap', async () => {
  const { relay, hub, publish } = await prepared()
  const link = [...relay.daemon.router.receivers].find(({ name }) => name === 'hub')
  const deliver = link.deliver.bind(link)
  link.deliver = (envelope) => (envelope.label.message.payload === 'lost' ? 'sent' : deliver(envelope))
  await publish('lost')
  await publish('next')
  await until(() => hub.gaps.length > 0)
  expect(hub.gaps).toEqual([{ reason: 'missed', origin: 'database' }])
})

test("a writer's open transaction stalls neither the relay nor repeats a row", async () => {
  const db = openSqlite()
  await createOutbox(db)
  const { relay, hub, publish } = await readOutbox(db)
  publish('first')
  db.script('BEGIN IMMEDIATE')
  await until(() => hub.heard.length > 0)
  const game = await relay.fleet('fleet', 'game')
  game.bus.publish('t', 'meanwhile')
  await until(() => hub.heard.length > 1)
  await publish('second')
  db.script('COMMIT')
  await until(() => hub.heard.includes('second'))
  expect([hub.heard, (await outboxOf(relay)).lastError]).toEqual([['first', 'meanwhile', 'second'], undefined])
})

test('a member that falls far behind a bulk edit gets a gap, and holds nobody up', async () => {
  const { db, relay, hub } = await prepared()
  let downstream
  const path = createServer((near) => {
    downstream = connect(relay.linkPort, '127.0.0.1').on('error', () => {})
    near.on('error', () => {}).pipe(downstream)
    downstream.on('data', (chunk) => near.write(chunk))
  }).listen(0, '127.0.0.1')
  await once(path, 'listening')
  onTestFinished(() => void path.close())
  const slow = await member(relayLink(`ws://127.0.0.1:${path.address().port}`, { token: tokenOf('fleet') }), 'slow')
  downstream.pause()
  db.script(manyRows(800, 'hex(zeroblob(14000))'))
  await until(() => relay.logger.has('slow is behind'))
  downstream.resume()
  await drained(db)
  await until(() => slow.gaps.length > 0 && hub.heard.length === 800)
  expect([slow.gaps[0], hub.gaps, relay.logger.has('Cut off')]).toEqual([
    { reason: 'announced', origin: 'database' },
    [],
    false,
  ])
})

test('a backlog is counted, and drains in order', async () => {
  const { db, relay, hub } = await prepared()
  db.script(manyRows(30_000, 'i'))
  await until(async () => (await outboxOf(relay)).backlog > 10_000)
  await until(() => hub.heard.length === 30_000)
  expect(hub.heard.every((payload, index) => payload === `${index + 1}`)).toBe(true)
  await until(async () => (await (await relay.http('metrics')).text()).includes('craftbus_outbox_backlog 0'))
})

test('a reload adds a channel, removes the outbox and brings it back, with no gap', async () => {
  const { db, relay, hub, publish } = await prepared()
  const channels = [CHANNEL, 'other:sync']
  await relay.reload({ ...settingsFor(db), channels })
  const other = await relay.fleet('fleet', 'other', { channel: 'other:sync' })
  await publish('there', 't', 'other:sync')
  await until(() => other.heard.length > 0)
  await relay.reload({ services: settingsFor(db).services, channels })
  await until(() => hub.comings.includes('leave database'))
  await publish('waits')
  await relay.reload({ ...settingsFor(db), channels })
  await until(() => hub.heard.length > 0)
  expect([hub.heard, other.heard, hub.gaps]).toEqual([['waits'], ['there'], []])
})

test('a missing file is named, and not created', async () => {
  const relay = await startRelay(settingsFor({ url: 'sqlite:nowhere.db' }))
  await isRole(relay, 'down')
  expect(relay.logger.lines).toEqual([expect.stringMatching(/nowhere\.db cannot be read.*Correct the path/)])
  expect(existsSync(join(dirname(relay.path), 'nowhere.db'))).toBe(false)
})

test.each([
  [{ outbox: {} }, 'needs a url'],
  [{ outbox: { url: 'postgres://relay:s3cret@db/n' } }, 'mysql:// or mariadb:// or sqlite://'],
  [{ outbox: { url: 'jdbc:mysql://db/n?password=s3cret' } }, 'starts with mysql://'],
  [{ outbox: { url: 'mysql://relay:s3cret#x@db/n' } }, 'percent-encoded'],
  [{ outbox: { url: 'mysql://relay:s3cret@db' } }, 'needs a user and a database'],
  [{ outbox: { url: 'mysql://relay:s3cret@db/n?useSSL=true' } }, 'takes only ssl-mode'],
  [{ outbox: { url: 'mysql://relay:s3cret@db/n?ssl-mode=VERIFY_CA' } }, 'needs outbox.ca-file'],
  [{ outbox: { url: 'sqlite:' } }, 'needs a file'],
  [{ outbox: { url: 'sqlite:a.db' }, services: ['database'] }, 'the name that the outbox publishes under'],
])('%j is refused', async (settings, problem) => {
  const { path } = await writeConfig(settings)
  expect(() => readSecrets(new Config(path))).toThrow(problem)
  expect(() => readSecrets(new Config(path))).not.toThrow('s3cret')
})

test('outbox sql needs no config, and never prints the password', async () => {
  const alone = await craftbus(['outbox', 'sql'], { cwd: tempDir() })
  expect(alone).toMatchObject({ code: 0, stdout: expect.stringContaining('CHARSET = utf8mb4') })
  const { path } = await writeConfig({ outbox: { url: 'mysql://bus:s3cret@127.0.0.1:1/mc' } })
  const { stdout } = await craftbus(['outbox', 'sql', '--config', path])
  expect(stdout).toContain("GRANT SELECT, DELETE ON `mc`.craftbus_outbox TO 'bus'@'%'")
  expect(stdout).not.toContain('s3cret')
})

test.each([
  [['--table', 'a'], 'all of --table, --key and --type'],
  [triggerFor('a', 'k'), 'Say which channel, with --channel: a:a, b:b'],
  [[...triggerFor('a', 'k'), '--channel', 'c:c'], "not in the relay's channels"],
  [[...triggerFor('a\n\\! id', 'k'), '--channel', 'a:a'], 'a backslash or a control character'],
  [[...triggerFor('a', 'k', 'craftbus:gap'), '--channel', 'a:a'], 'reserved'],
  [[...triggerFor('craftbus_outbox', 'id'), '--channel', 'a:a'], 'not the outbox'],
])('outbox sql %j prints nothing, and says why', async (args, problem) => {
  const { path } = await writeConfig({ channels: ['a:a', 'b:b'] })
  expect(await craftbus(['outbox', 'sql', '--config', path, ...args])).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining(problem),
  })
})
