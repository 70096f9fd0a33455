// What an outbox must do on any database. `open` gives an empty one: its `url`, `run` for a query and `script` for a shell.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import Sqlite from 'libsql'
import { createPool } from 'mysql2/promise'
import { expect, onTestFinished, test } from 'vitest'
import { relayLink, SyncedCache } from '../../src/index.ts'
import { CHANNEL, member, numbers, tempDir, until } from './basics.ts'
import { craftbus, outboxSql } from './command.ts'
import { spawnRelay, startRelay, tokenOf, writeConfig } from './relay.ts'
import { statusOf } from './watching.ts'

export const INSERT = 'INSERT INTO craftbus_outbox (channel, type, payload) VALUES (?, ?, ?)'
export const settingsFor = ({ url }, outbox = {}) => ({
  services: { fleet: { names: ['*'] } },
  outbox: { url, ...outbox },
})

export async function createOutbox(db, ...args) {
  await db.script(await outboxSql((await writeConfig(settingsFor(db))).path, ...args))
}

export const triggerFor = (table, key, type = 't') => ['--table', table, '--key', key, '--type', type]
export const outboxOf = async (relay) => (await statusOf(relay)).outbox
export const isDeaf = ({ bus }, type = 't') => bus.heardUntil(type) <= performance.now()
export const isRole = (relay, role) => until(async () => (await outboxOf(relay)).role === role)
export const drained = ({ run, path }) =>
  until(async () => {
    const after = path ? positionIn(`${path}-craftbus`) : 0
    return (await run(`SELECT id FROM craftbus_outbox WHERE id > ${after} LIMIT 1`)).length === 0
  })

/** The last id that a relay has finished, from the file beside the database. */
function positionIn(path) {
  if (!existsSync(path)) return 0
  const side = new Sqlite(path, { timeout: 10_000 })
  try {
    return JSON.parse(side.prepare('SELECT json FROM position').all()[0]?.json ?? '{"after":0}').after
  } finally {
    side.close()
  }
}

let databases = 0

/** A new database on a MariaDB or MySQL server. */
export function openMysql(server) {
  const name = `network${databases++}`
  server.client(`CREATE DATABASE ${name} CHARACTER SET utf8mb4`)
  const url = server.url.replace(/test$/, name)
  const pool = createPool(url)
  onTestFinished(() => pool.end().catch(() => {}))
  const run = async (sql, values) => (await pool.query(sql, values))[0]
  return {
    kind: 'mysql',
    name,
    url,
    pool,
    run,
    script: (sql) => server.client(sql, name),
    triggers: async () => (await run('SHOW TRIGGERS')).map(({ Trigger }) => Trigger).sort(),
  }
}

export function openSqlite() {
  const path = join(tempDir(), 'network.db')
  const sqlite = new Sqlite(path, { timeout: 10_000 })
  onTestFinished(() => void sqlite.close())
  const run = (sql, values = []) => {
    const statement = sqlite.prepare(sql)
    return sql.startsWith('SELECT') ? statement.all(values) : statement.run(values)
  }
  return {
    kind: 'sqlite',
    path,
    url: `sqlite:${path}`,
    run,
    script: (sql) => sqlite.exec(sql),
    triggers: () => run("SELECT name FROM sqlite_master WHERE type = 'trigger' ORDER BY name").map(({ name }) => name),
  }
}

/** For SQLite. */
export const manyRows = (
  rows,
  payload,
) => `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${rows})
  INSERT INTO craftbus_outbox (channel, type, payload) SELECT '${CHANNEL}', 't', ${payload} FROM n`

/** A reading relay, and a tracked member on it. */
export async function readOutbox(db, settings = {}) {
  const relay = await startRelay({ ...settingsFor(db), ...settings })
  const hub = await relay.fleet('fleet', 'hub')
  await until(() => hub.bus.members().includes('database'))
  return { relay, hub, publish: (payload, type = 't', channel = CHANNEL) => db.run(INSERT, [channel, type, payload]) }
}

export function outboxContract(open) {
  const prepared = async () => {
    const db = await open()
    await createOutbox(db)
    return { db, ...(await readOutbox(db)) }
  }

  test('a row arrives whole from "database", once', async () => {
    const { db, hub, publish } = await prepared()
    const origins = new Set()
    hub.bus.subscribe('t', ({ origin }) => origins.add(origin))
    const payloads = ['', 'it\'s \\ "text"; --\n', 'naïve 🎩', 'x'.repeat(29_900), ...numbers(20)]
    for (const payload of payloads) await publish(payload)
    await publish(null, 't', CHANNEL.toUpperCase())
    await until(() => hub.heard.length > payloads.length)
    await drained(db)
    expect([hub.heard, [...origins], hub.gaps]).toEqual([[...payloads, ''], ['database'], []])
  })

  test('an id beyond 2^53 is finished, and its neighbour is not taken for it', async () => {
    const { db, hub } = await prepared()
    for (const id of ['9007199254740993', '9007199254740995']) {
      await db.run(`INSERT INTO craftbus_outbox VALUES (${id}, '${CHANNEL}', 't', '${id}')`)
      await drained(db)
    }
    await until(() => hub.heard.length === 2)
    expect(hub.heard).toEqual(['9007199254740993', '9007199254740995'])
  })

  test('a row that cannot be published is logged with its id, counted, and blocks nothing', async () => {
    const { db, relay, hub, publish } = await prepared()
    await publish('', 't', 'other:\nchannel')
    await publish('', ' ')
    await publish('', 'craftbus:heartbeat')
    await publish('x'.repeat(100_000))
    await publish('🎩'.repeat(5000))
    await publish('good')
    await until(
      () => hub.heard.length > 0 && relay.logger.lines.some((line) => /rows? (4, )?5: it is too large/.test(line)),
    )
    await drained(db)
    for (const line of [
      'row 1: the channel is not',
      'other:\\u000achannel',
      'row 2: the type is blank',
      'row 3: of the',
    ])
      expect(relay.logger.lines).toContainEqual(expect.stringContaining(line))
    expect([hub.heard, hub.gaps]).toEqual([['good'], []])
    expect(await (await relay.http('metrics')).text()).toContain('craftbus_outbox_rejected_total 5')
    expect((await craftbus(['doctor', '--config', relay.path])).stdout).toContain('outbox-rejected')
  })

  test('a craftbus:gap row makes the caches of one type re-read', async () => {
    const { hub, publish } = await prepared()
    let value = 'old'
    const [ranks, hats] = ['rank', 'hat'].map((type) => new SyncedCache(hub.bus, { type, load: () => value }))
    await Promise.all([ranks.get('k'), hats.get('k')])
    value = 'new'
    await publish('rank', 'craftbus:gap')
    await until(() => ranks.peek('k').value === 'new')
    expect(hats.peek('k')).toEqual({ value: 'old', stale: false })
  })

  test('without its table the relay runs on, says why once, and catches up', async () => {
    const db = await open()
    const relay = await startRelay(settingsFor(db))
    const [hub, game] = [await relay.fleet('fleet', 'hub'), await relay.fleet('fleet', 'game')]
    const failures = new Set()
    await until(async () => failures.add((await outboxOf(relay)).lastError?.time).size > 3)
    expect(relay.logger.lines).toEqual([expect.stringContaining('Run craftbus outbox install')])
    expect(await craftbus(['doctor', '--config', relay.path])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/outbox-down[\s\S]*Outbox: down, backlog unknown/),
    })
    expect((await outboxOf(relay)).backlog).toBeNull()
    expect(await (await relay.http('metrics')).text()).not.toMatch(/^craftbus_outbox_backlog/m)
    game.bus.publish('t', 'meanwhile')
    await until(() => hub.heard.length === 1)
    await createOutbox(db)
    await db.run(INSERT, [CHANNEL, 't', 'late'])
    await until(() => hub.heard.length === 2)
    await isRole(relay, 'reader')
    await until(() => hub.gaps.length > 0)
    expect(await craftbus(['doctor', '--config', relay.path])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/Outbox: reader, backlog 0[\s\S]*Its last error/),
    })
  })

  test('triggers announce inserts, updates, both keys of a changed key, and deletes, once when run twice', async () => {
    const db = await open()
    const [table, key, type] = ["we`ird' -- t;//", 'k e`y', "it's; t"]
    const [quotedTable, quotedKey] = [table, key].map((name) => `\`${name.replaceAll('`', '``')}\``)
    await db.run(`CREATE TABLE ${quotedTable} (${quotedKey} VARCHAR(16) PRIMARY KEY, v INT)`)
    await createOutbox(db, ...triggerFor(table, key, type))
    await db.run(`INSERT INTO ${quotedTable} VALUES ('sixteen-letters!', 1), ('alice', 1)`)
    await createOutbox(db, ...triggerFor(table, key, type))
    await db.run(`UPDATE ${quotedTable} SET v = 2 WHERE ${quotedKey} = 'alice'`)
    await db.run(`UPDATE ${quotedTable} SET ${quotedKey} = 'Alice' WHERE v = 2`)
    await db.run(`DELETE FROM ${quotedTable} WHERE v = 2`)
    expect(await db.run('SELECT channel, type, payload FROM craftbus_outbox ORDER BY id')).toEqual(
      ['sixteen-letters!', 'alice', 'alice', 'Alice', 'alice', 'Alice'].map((payload) => ({
        channel: CHANNEL,
        type,
        payload,
      })),
    )
  })

  test('keys arrive as a plugin would write them', async () => {
    const db = await open()
    const uuid = '069a79f4-44e9-4726-a5be-fca90e38aaf5'
    const keys = [
      ['BINARY(16)', `X'${uuid.replaceAll('-', '')}'`, uuid],
      ['CHAR(36)', `'${uuid}'`, uuid],
      ['BIGINT', '1234567890123456', '1234567890123456'],
      ['INT', '-7', '-7'],
      ['VARCHAR(20)', "'Zoë 🎩'", 'Zoë 🎩'],
      ['VARBINARY(16)', "X'C00002C8'", 'c00002c8'],
      ...(db.moreKeys?.(uuid) ?? []),
    ]
    for (const [index, [type, value]] of keys.entries()) {
      await db.run(`CREATE TABLE t${index} (k ${type}, v INT)`)
      await createOutbox(db, ...triggerFor(`t${index}`, 'k'))
      await db.run(`INSERT INTO t${index} VALUES (${value}, 1)`)
      await db.run(`UPDATE t${index} SET v = 2`)
    }
    const rows = await db.run('SELECT payload FROM craftbus_outbox ORDER BY id')
    expect(rows.map(({ payload }) => payload)).toEqual(keys.flatMap(([, , text]) => [text, text]))
  })

  test.each(['SIGKILL', 'SIGSTOP', 'SIGTERM'])('one relay reads, and a standby takes over after %s', async (signal) => {
    const db = await open()
    await createOutbox(db)
    const first = await writeConfig(settingsFor(db))
    const reader = await spawnRelay(first.path)
    await isRole(first, 'reader')
    const near = await member(relayLink(first.url, { token: tokenOf('fleet') }), 'near')
    const second = await startRelay(settingsFor(db))
    const far = await second.fleet('fleet', 'far')
    await isRole(second, 'standby')
    for (const payload of numbers(20)) await db.run(INSERT, [CHANNEL, 't', payload])
    await until(() => near.heard.length === 20)
    await drained(db)
    await until(() => isDeaf(far))
    expect([far.heard, far.gaps, isDeaf(near)]).toEqual([[], [], false])
    expect((await craftbus(['doctor', '--config', second.path])).stdout).toContain('outbox-unshared')

    reader.child.kill(signal)
    await isRole(second, 'reader')
    if (signal === 'SIGSTOP') {
      reader.child.kill('SIGCONT')
      await isRole(first, 'standby')
    }
    await db.run(INSERT, [CHANNEL, 't', 'after'])
    await until(() => far.heard.length > 0 && !isDeaf(far))
    expect(far.gaps).toEqual([{ reason: 'announced' }])
    expect([far.heard, near.heard]).toEqual([['after'], numbers(20)])
  })

  test('a relay that starts right after one was killed does not blame a second relay', async () => {
    const db = await open()
    await createOutbox(db)
    const config = await writeConfig(settingsFor(db))
    const killed = await spawnRelay(config.path)
    await isRole(config, 'reader')
    killed.child.kill('SIGKILL')
    await killed.exited
    const next = await spawnRelay(config.path)
    await next.says('Reading the outbox')
    expect(next.output).not.toContain('another relay')
  })
}
