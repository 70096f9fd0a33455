import { createConnection, createPool } from 'mysql2/promise'
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { relayLink, SyncedCache } from '../../../src/index.ts'
import { seededRandom } from '../../../src/testing/random.ts'
import { CHANNEL, member, numbers, until } from '../../support/basics.ts'
import { outboxSql } from '../../support/command.ts'
import { authority } from '../../support/credentials.ts'
import {
  createOutbox,
  drained,
  INSERT,
  isRole,
  openMysql,
  outboxContract,
  outboxOf,
  readOutbox,
  settingsFor,
  triggerFor,
} from '../../support/outbox.ts'
import { spawnRelay, startRelay, tokenOf, writeConfig } from '../../support/relay.ts'
import { startMariaDb, startMySql, startRedis } from '../../support/servers.ts'

/** Defaults that a reader must not inherit. */
const AWKWARD = ['--transaction-isolation=READ-UNCOMMITTED', '--character-set-server=latin1']

describe.each([
  ['MariaDB', startMariaDb],
  ['MySQL', startMySql],
])('%s', (product, start) => {
  let server
  beforeAll(async () => {
    server = await start(AWKWARD)
    return server.kill
  }, 180_000)

  function open(on = server) {
    return {
      ...openMysql(on),
      moreKeys: (uuid) => [
        ['VARCHAR(20) CHARACTER SET latin1', "'Zoë'", 'Zoë'],
        ['VARCHAR(20) CHARACTER SET utf16', "'eight ch'", 'eight ch'],
        ['BIGINT UNSIGNED', '18446744073709551615', '18446744073709551615'],
        ...(product === 'MariaDB' ? [['UUID', `'${uuid}'`, uuid]] : []),
      ],
    }
  }

  async function transaction({ url }) {
    const connection = await createConnection(url)
    onTestFinished(() => connection.destroy())
    await connection.query('SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ')
    await connection.beginTransaction()
    return connection
  }

  outboxContract(open)

  test.each([1, 3, 400])('open transactions do not hold up %i other rows, and a late commit is heard', async (rows) => {
    const db = open()
    await createOutbox(db)
    const { relay, hub, publish } = await readOutbox(db)
    const [early, undone, later] = [await transaction(db), await transaction(db), await transaction(db)]
    const batch = (prefix) => [numbers(rows, prefix).map((payload) => [CHANNEL, 't', payload])]
    await early.query(INSERT, [CHANNEL, 't', 'early'])
    await later.query('INSERT INTO craftbus_outbox (channel, type, payload) VALUES ?', batch('a'))
    await undone.query(INSERT, [CHANNEL, 't', 'undone'])
    await later.commit()
    await until(() => hub.heard.length === rows)
    await publish('next')
    await until(() => hub.heard.length === rows + 1)
    await undone.rollback()
    await early.commit()
    await until(() => hub.heard.length === rows + 2)
    await drained(db)
    expect(hub.heard).toEqual([...numbers(rows, 'a'), 'next', 'early'])
    expect((await outboxOf(relay)).lastError).toBeUndefined()
  })

  test('the printed grant is enough, and with less no row is published', async () => {
    const db = open()
    await createOutbox(db)
    await db.run(`CREATE USER relay@'%' IDENTIFIED BY 'p@ss#1'`)
    await db.run(`GRANT SELECT ON craftbus_outbox TO relay@'%'`)
    await db.run(INSERT, [CHANNEL, 't', 'waits'])
    const relay = await startRelay(settingsFor({ url: db.url.replace('root', 'relay:p%40ss%231') }))
    const hub = await relay.fleet('fleet', 'hub')
    await until(() => relay.logger.has('DELETE command denied'))
    expect(await (await relay.http('metrics')).text()).not.toContain('kind="outbox"')
    await db.run(/-- (GRANT.*)/.exec(await outboxSql(relay.path))[1])
    await drained(db)
    await until(() => hub.heard.length > 0)
    expect([hub.heard, relay.logger.has('p@ss'), relay.logger.has('p%40')]).toEqual([['waits'], false, false])
  })

  test("guards for an admin's console do not stop the reader, and a statement log is named", async () => {
    const guarded = await start(['--log-bin=log', '--server-id=1', '--binlog-format=STATEMENT'])
    onTestFinished(() => guarded.kill())
    const db = open(guarded)
    await createOutbox(db)
    await db.run('INSERT INTO craftbus_outbox (channel, type, payload) VALUES ?', [
      numbers(600).map((key) => [CHANNEL, 't', key]),
    ])
    await db.run('SET GLOBAL sql_safe_updates = 1, GLOBAL max_join_size = 100')
    const relay = await startRelay(settingsFor(db))
    await until(() => relay.logger.has("Set the database's binlog_format to MIXED or ROW"))
    await db.run("SET GLOBAL binlog_format = 'ROW'")
    await drained(db)
  }, 180_000)

  test('outboxes in two databases of one server each have a reader', async () => {
    for (const db of [open(), open()]) {
      await createOutbox(db)
      const { relay } = await readOutbox(db)
      await expect.poll(async () => (await outboxOf(relay)).role).toBe('reader')
    }
  })

  test('TLS checks the issuer and the name, and presents a client certificate', async () => {
    const [issuer, stranger] = [authority(), authority()]
    const { ca, cert, key } = issuer.issue('IP:127.0.0.1').files
    const secure = await start([`--ssl-ca=${ca}`, `--ssl-cert=${cert}`, `--ssl-key=${key}`])
    onTestFinished(secure.kill)
    const db = open(secure)
    await createOutbox(db)
    await db.run(`CREATE USER relay@'%' IDENTIFIED BY 'secret' REQUIRE X509`)
    await db.run(`GRANT SELECT, DELETE ON craftbus_outbox TO relay@'%'`)
    const own = issuer.issue().files
    const files = { 'ca-file': ca, 'cert-file': own.cert, 'key-file': own.key }
    const url = db.url.replace('root', 'relay:secret')
    const byName = url.replace('127.0.0.1', 'localhost')
    const outcome = async (outbox) => {
      const relay = await startRelay(settingsFor(outbox, outbox))
      await until(async () => (await outboxOf(relay)).role !== 'connecting')
      const { role, lastError } = await outboxOf(relay)
      await relay.daemon.stop(0)
      return lastError?.cause ?? role
    }
    expect(await outcome({ url, ...files })).toBe('reader')
    expect(await outcome({ url: `${byName}?ssl-mode=VERIFY_CA`, ...files })).toBe('reader')
    expect(await outcome({ url: byName, ...files })).toMatch(/does not match/)
    expect(await outcome({ url, ...files, 'ca-file': stranger.issue().files.ca })).toMatch(/certificate/)
    expect(await outcome({ url: `${url}?ssl-mode=REQUIRED` })).toMatch(/certificate/)
    const { 'ca-file': _, ...client } = files
    for (const options of ['useSSL=true&verifyServerCertificate=false', 'sslMode=PREFERRED'])
      expect(await outcome({ url: `jdbc:${byName}?${options}`, ...client })).toBe('reader')
    expect(await outcome({ url: `jdbc:${url}?useSSL=true` })).toMatch(/certificate/)
    expect(await outcome({ url, 'ca-file': ca })).toMatch(/Access denied/)
    expect(await outcome({ url })).toMatch(/Access denied/)
  }, 180_000)

  test('8 writers commit and roll back while relays are killed and the database crashes', async () => {
    const db = open()
    const redis = await startRedis()
    onTestFinished(redis.kill)
    await db.run('CREATE TABLE scores (k INT PRIMARY KEY, v VARCHAR(20))')
    await db.run('CREATE TABLE committed (tag VARCHAR(20) PRIMARY KEY)')
    await db.run('INSERT INTO scores VALUES ?', [numbers(200).map((key) => [key, ''])])
    await createOutbox(db, ...triggerFor('scores', 'k', 'score'))
    const configs = []
    const relays = []
    for (const index of [0, 1]) {
      configs[index] = await writeConfig({ ...settingsFor(db), broker: { url: redis.url } })
      relays[index] = await spawnRelay(configs[index].path)
      await isRole(configs[index], index === 0 ? 'reader' : 'standby')
    }
    const reads = createPool(db.url)
    reads.on('connection', (connection) => connection.query('SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED'))
    onTestFinished(() => reads.end())
    const loadMany = async (keys) => {
      const [rows] = await reads.query('SELECT k, v FROM scores WHERE k IN (?)', [keys])
      return new Map(rows.map(({ k, v }) => [`${k}`, v]))
    }
    /** One count orders the commits and the gaps. */
    let clock = 0
    const members = []
    for (const [index, urls] of [[0], [1], [0, 1]].entries()) {
      const link = relayLink(urls.map((at) => configs[at].url).join(), { token: tokenOf('fleet') })
      const each = await member(link, `m${index}`)
      each.bus.on('gap', () => Object.assign(each, { lastGap: clock++ }))
      each.cache = new SyncedCache(each.bus, { type: 'score', loadMany, maxAge: 0 })
      onTestFinished(() => each.cache.close())
      for (const key of numbers(200)) each.cache.pin(key)
      members.push(each)
    }

    const commitBegan = new Map()
    let writing = true
    const writers = numbers(8).map(async (writer) => {
      const random = seededRandom(Number(writer) + 1)
      for (let turn = 0; writing; turn++) {
        const tag = `${writer}.${turn}`
        const connection = await db.pool.getConnection().catch(() => new Promise((done) => setTimeout(done, 50)))
        try {
          await connection.beginTransaction()
          await connection.query('UPDATE scores SET v = ? WHERE k = ?', [tag, Math.floor(random() * 200)])
          await connection.query(INSERT, [CHANNEL, 't', tag])
          await connection.query('INSERT INTO committed VALUES (?)', [tag])
          await connection.query('DO SLEEP(?)', [random() * 0.04])
          if (random() < 0.3) await connection.rollback()
          else {
            commitBegan.set(tag, clock++)
            await connection.commit()
          }
          connection.release()
        } catch {
          connection?.destroy()
        }
      }
    })
    const traffic = async () => {
      const before = members.map(({ heard }) => heard.length)
      await until(() => members.every(({ heard }, index) => heard.length > before[index] + 100))
    }
    const restartReader = async () => {
      const index = (await outboxOf(configs[0])).role === 'reader' ? 0 : 1
      await relays[index].kill()
      await isRole(configs[1 - index], 'reader')
      relays[index] = await spawnRelay(configs[index].path)
    }
    const restartDatabase = () => server.crash().then(server.start)
    for (const fault of [restartReader, restartDatabase, restartReader, restartReader]) {
      await traffic()
      await fault()
    }
    await traffic()
    writing = false
    await Promise.all(writers)
    await drained(db)

    const committed = new Set((await db.run('SELECT tag FROM committed')).map(({ tag }) => tag))
    const truth = await loadMany(numbers(200))
    for (const each of members) {
      const unexplained = () => {
        const heard = new Set(each.heard)
        return [...committed].filter((tag) => !heard.has(tag) && !(each.lastGap > commitBegan.get(tag)))
      }
      await expect.poll(unexplained, { timeout: 40_000 }).toEqual([])
      expect(each.heard.filter((tag) => !committed.has(tag))).toEqual([])
      const held = () => new Map(numbers(200).map((key) => [key, each.cache.peek(key)?.value]))
      await expect.poll(held, { timeout: 40_000 }).toEqual(truth)
    }
    expect(committed.size).toBeGreaterThan(300)
  }, 240_000)
})
