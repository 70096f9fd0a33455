import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { Config } from '../../../src/daemon/config.ts'
import { readSecrets } from '../../../src/daemon/secrets.ts'
import { readMysqlUrl } from '../../../src/edges/outbox/mysql-url.ts'
import { relayLink } from '../../../src/index.ts'
import { CHANNEL, member, tempDir, until } from '../../support/basics.ts'
import { craftbus } from '../../support/command.ts'
import {
  createOutbox,
  isRole,
  manyRows,
  openSqlite,
  outboxContract,
  outboxOf,
  readOutbox,
  settingsFor,
  triggerFor,
} from '../../support/outbox.ts'
import { startRelay, tokenOf, writeConfig } from '../../support/relay.ts'
import { route } from '../../support/route.ts'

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

test('a member that falls far behind a bulk edit catches up, and holds nobody up', async () => {
  const { db, relay, hub } = await prepared()
  const path = await route(relay.linkPort)
  const slow = await member(relayLink(path.url, { token: tokenOf('fleet') }), 'slow')
  path.pauseDownstream()
  db.script(manyRows(400, 'hex(zeroblob(14000))'))
  await until(() => hub.heard.length === 400)
  expect(slow.heard.length).toBeLessThan(400)
  path.resume()
  await until(() => slow.heard.length === 400)
  expect([slow.gaps, hub.gaps, relay.logger.has('Cut off')]).toEqual([[], [], false])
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
  ['jdbc:mysql://db/n?user=u&password=p&autoReconnect=true&useSSL=false', { user: 'u', password: 'p', tls: undefined }],
  ['jdbc:mariadb://u:p%2B%40@db:3307/n', { user: 'u', password: 'p+@', port: 3307, database: 'n' }],
  ['jdbc:mysql://db/n?user=u@host&password=100%+#=?', { user: 'u@host', password: '100%+#=?' }],
  ['jdbc:mysql://u@db/n?useSSL=false&verifyServerCertificate=false&socketTimeout=5', { tls: undefined }],
  ['jdbc:mysql://u@db/n?useSSL=true&characterEncoding=utf8', { tls: { verify: 'identity' } }],
  ['jdbc:mysql://u@db/n?requireSSL=true', { tls: { verify: 'identity' } }],
  ['jdbc:mysql://u@db/n?useSSL=true&verifyServerCertificate=false', { tls: { verify: 'nothing' } }],
  ['jdbc:mysql://u@db/n?sslMode=VERIFY_IDENTITY&verifyServerCertificate=false', { tls: { verify: 'identity' } }],
  ['jdbc:mariadb://u@db/n?sslMode=verify-full', { tls: { verify: 'identity' } }],
  ['mysql://u@db/n?ssl-mode=REQUIRED', { tls: { verify: 'identity' }, allowPublicKeyRetrieval: false }],
  ['mysql://u@db/n?allowPublicKeyRetrieval=true', { tls: undefined, allowPublicKeyRetrieval: true }],
])('%s is understood', (url, target) => {
  expect(readMysqlUrl(url.replace('jdbc:', ''), undefined)).toMatchObject(target)
})

const watching = (...entries) => ({
  outbox: { url: 'sqlite:a.db', tables: entries.map((entry) => ({ table: 'a', key: 'k', type: 't', ...entry })) },
})

test.each([
  [{ outbox: {} }, 'needs a url'],
  [{ outbox: { url: 'postgres://relay:s3cret@db/n' } }, 'mysql:// or mariadb:// or sqlite://'],
  [{ outbox: { url: 'jdbc:mysql://db/n?password=s3cret' } }, 'needs a user and a database'],
  [{ outbox: { url: 'mysql://relay:s3cret#x@db/n' } }, 'percent-encoded'],
  [{ outbox: { url: 'mysql://relay:s3cret@db' } }, 'needs a user and a database'],
  [{ outbox: { url: 'mysql://relay:s3cret@db/n?trustCertificateKeyStorePassword=s3cret' } }, 'a TLS or socket option'],
  [{ outbox: { url: 'mysql://relay:s3cret@db/n?ssl-mod=REQUIRED' } }, 'a TLS or socket option'],
  [{ outbox: { url: 'mysql://relay:s3cret@db/n?sslMode=maybe' } }, 'needs ssl-mode=REQUIRED'],
  [{ outbox: { url: 'mysql://relay:s3cret@db/n?sslMode=DISABLED&useSSL=true' } }, 'both on and off'],
  [{ outbox: { url: 'mysql://relay:12/3?s3cret@db/n' } }, 'percent-encoded'],
  [{ outbox: { url: 'jdbc:sqlite::memory:' } }, 'needs a file'],
  [watching({ key: undefined }), 'outbox.tables.key: is missing'],
  [watching({ colums: ['a'] }), 'outbox.tables.colums: unknown key'],
  [watching({ columns: [] }), 'Leave it out'],
  [watching({ table: 'CRAFTBUS_OUTBOX' }), 'not the outbox'],
  [watching({ type: 'craftbus:gap' }), 'reserved'],
  [watching({ key: 'a\\b' }), 'a backslash'],
  [watching({ via: { table: 'players', key: 'uuid' } }), 'outbox.tables.via.on: is missing'],
  [watching({ channel: 'c:c' }), "one of the relay's channels"],
  [{ ...watching({}), channels: ['a:a', 'b:b'] }, "one of the relay's channels: a:a, b:b"],
  [watching({}, { columns: ['hat'] }), 'repeats an earlier entry'],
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
