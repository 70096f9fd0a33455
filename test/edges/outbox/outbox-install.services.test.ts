import { createConnection } from 'mysql2/promise'
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { CHANNEL, numbers, until } from '../../support/basics.ts'
import { createOutbox, INSERT, isDeaf, openMysql, outboxOf, settingsFor, triggerFor } from '../../support/outbox.ts'
import { accountTests, movingAddress, setGlobal } from '../../support/outbox-accounts.ts'
import { checkContract } from '../../support/outbox-check.ts'
import {
  CREATE_SELECTIONS,
  faultsOf,
  findingsOf,
  heardOf,
  install,
  installContract,
  installerFor,
  olderSql,
  rowsOf,
  SELECTIONS,
  watched,
  wear,
  withSelections,
} from '../../support/outbox-install.ts'
import { startMariaDb, startMySql } from '../../support/servers.ts'

const OPTIONS = ['--log-bin=log', '--server-id=1', '--sync-binlog=0', '--innodb-flush-log-at-trx-commit=0']
const servers = {}
beforeAll(async () => {
  ;[servers.MariaDB, servers.MySQL] = await Promise.all([startMariaDb(OPTIONS), startMySql(OPTIONS)])
  return () => Promise.all(Object.values(servers).map((server) => server.kill()))
}, 180_000)

test('MariaDB takes a table without transactions, with a warning', async () => {
  const db = openMysql(servers.MariaDB)
  await db.run(`${CREATE_SELECTIONS} ENGINE = MyISAM`)
  expect((await install(db)).warnings).toEqual([expect.stringContaining('selections has no transactions')])
  await createOutbox(db, ...triggerFor('selections', 'uuid', 'other'))
  expect(await rowsOf(db, () => wear(db, 'alice'))).toEqual(['alice', 'alice'])
})

describe('MySQL, whose default GTIDs fail a write to tables with and without transactions', () => {
  test.each(['MyISAM', 'MEMORY'])('install and the printed SQL make no trigger on a %s table', async (engine) => {
    const db = openMysql(servers.MySQL)
    await db.run(`${CREATE_SELECTIONS} ENGINE = ${engine}`)
    await expect(install(db)).rejects.toThrow(/Nothing was changed.*1785.*Convert selections to InnoDB/)
    expect(await db.run('SHOW TABLES')).toHaveLength(1)
    await expect(createOutbox(db, ...triggerFor('selections', 'uuid'))).rejects.toThrow('Convert the table to InnoDB')
    await wear(db, 'alice')
  })

  test.each([
    ['selections', [SELECTIONS]],
    ['craftbus_outbox', [SELECTIONS]],
    ['selections', []],
  ])('triggers are a fault once %s is MyISAM, until install drops them', async (converted, tables) => {
    const db = await withSelections(openMysql(servers.MySQL))
    await (tables.length > 0 ? install(db) : createOutbox(db, ...triggerFor('selections', 'uuid')))
    await db.run(`ALTER TABLE ${converted} ENGINE = MyISAM`)
    await expect(wear(db, 'alice')).rejects.toMatchObject({ errno: 1785 })
    expect(await faultsOf((await watched(db, tables)).relay)).toContainEqual(
      expect.objectContaining({
        id: 'outbox-engine/selections',
        cause: expect.stringContaining(`Convert ${converted}`),
      }),
    )
    await install(db, [])
    await wear(db, 'alice')
  })
})

describe.each([
  ['MariaDB', 'MySQL'],
  ['MySQL', 'MariaDB'],
])('%s', (product, otherProduct) => {
  const open = () => openMysql(servers[product])

  installContract(open)
  checkContract(open)
  accountTests(open, product)

  test('no value of any key fails a write, even after the column has changed its type', async () => {
    const db = open()
    const keys = [
      ['VARBINARY(16)', "INET6_ATON('192.0.2.200')", 'c00002c8'],
      ['VARBINARY(16)', "INET6_ATON('2001:db8::ff')", '20010db8-0000-0000-0000-0000000000ff'],
      ['BLOB', "''", ''],
      ['INT', 'NULL', null],
      ['BIT(9)', '257', '0101'],
      ['DECIMAL(17, 1)', '12345678901234.5', '12345678901234.5'],
      ['DOUBLE', '0.25', '0.25'],
      ['DATETIME', "'2024-02-29 12:00:00'", '2024-02-29 12:00:00'],
      ["ENUM('é', 'b')", "'é'", 'é'],
      ['JSON', `'"a"'`, '"a"'],
      ['POINT', 'POINT(0, 0)', `0000000001010000${'0'.repeat(34)}`],
      ['VARCHAR(9) CHARACTER SET utf16', "'🎩'", '🎩'],
      ['VARCHAR(9) CHARACTER SET cp1250', "_cp1250 X'6181'", 'a?'],
      ['LONGBLOB', "REPEAT(X'FF', 9000000)", 'ff'.repeat(30_000)],
      ...(product === 'MariaDB' ? [['INET6', "'::1'", '::1']] : []),
    ]
    await db.run('CREATE TABLE t (k INT, v INT)')
    await install(db, [{ table: 't', key: 'k', type: 't', columns: ['v'] }])
    for (const [type, value, payload] of keys) {
      await db.run(`ALTER TABLE t DROP k, ADD k ${type} FIRST`)
      const rows = await rowsOf(db, async () => {
        await db.run(`INSERT INTO t VALUES (${value}, 1)`)
        for (const sql of ['UPDATE t SET v = 2', 'DELETE FROM t'])
          expect(await db.run(sql), type).toMatchObject({ affectedRows: 1, warningStatus: 0 })
      })
      expect(rows, type).toEqual([payload, payload, payload])
    }
    if (product === 'MariaDB') return
    await db.run('ALTER TABLE t DROP k, ADD k VECTOR(1) FIRST')
    for (const sql of ["INSERT INTO t VALUES (STRING_TO_VECTOR('[1]'), 1)", 'UPDATE t SET v = 2', 'DELETE FROM t'])
      await db.run(sql)
    await expect(install(db, [{ table: 't', key: 'k', type: 't' }])).rejects.toThrow('cannot be a key')
  })

  test('each error that a migration causes in a trigger is handled, and no other', async () => {
    const db = open()
    await db.script(`CREATE TABLE users (name VARCHAR(9) PRIMARY KEY);
      CREATE TABLE homes (uuid INT PRIMARY KEY, owner VARCHAR(9), KEY by_owner (owner),
        CONSTRAINT owned FOREIGN KEY (owner) REFERENCES users (name) ON DELETE CASCADE ON UPDATE CASCADE)`)
    await install(db, [{ table: 'homes', key: 'uuid', type: 't' }])
    for (const migration of [
      'ALTER TABLE craftbus_outbox ADD extra INT NOT NULL',
      'ALTER TABLE homes DROP FOREIGN KEY owned',
      'ALTER TABLE homes MODIFY owner VARCHAR(9) COLLATE utf8mb4_swedish_ci',
      'ALTER TABLE homes DROP KEY by_owner',
      'ALTER TABLE homes RENAME COLUMN uuid TO id',
      'ALTER TABLE users RENAME COLUMN name TO name2',
      'ALTER TABLE craftbus_outbox DROP payload',
      'DROP TABLE craftbus_outbox',
    ]) {
      await db.run(migration)
      await db.run("INSERT INTO users VALUES ('a')")
      await db.run("INSERT INTO homes VALUES (1, 'a')")
      await db.run("UPDATE homes SET owner = 'A'")
      for (const table of ['users', 'homes']) await db.run(`DELETE FROM ${table}`)
    }
    await db.run('CREATE TABLE craftbus_outbox (channel TEXT, type TEXT, payload VARCHAR(9) UNIQUE)')
    await db.run('ALTER TABLE homes RENAME COLUMN id TO uuid')
    await db.run("INSERT INTO homes VALUES (1, 'a')")
    await expect(db.run('DELETE FROM homes')).rejects.toThrow('Duplicate entry')
  })

  test('the triggers of a cascade and of via neither wait for other rows nor miss a new one', async () => {
    const db = open()
    await db.script(`CREATE TABLE guilds (id INT PRIMARY KEY, tag INT);
      CREATE TABLE players (uuid VARCHAR(9) PRIMARY KEY, seen INT, guild INT,
        FOREIGN KEY (guild) REFERENCES guilds (id) ON DELETE CASCADE);
      INSERT INTO guilds VALUES (1, 0), (2, 0); INSERT INTO players VALUES ('a', 0, 1), ('b', 0, 2)`)
    const tables = [{ table: 'guilds', key: 'id', type: 't', via: { table: 'players', on: 'guild', key: 'uuid' } }]
    await install(db, tables)
    const { hub } = await watched(db, tables)
    const [holder, writer] = await Promise.all([createConnection(db.url), createConnection(db.url)])
    onTestFinished(() => Promise.all([holder.end(), writer.end()]))
    for (const sql of ['BEGIN', "UPDATE players SET seen = 1 WHERE uuid = 'a'"]) await holder.query(sql)
    for (const sql of ['SET innodb_lock_wait_timeout = 1', 'BEGIN', 'SELECT * FROM players']) await writer.query(sql)
    await db.run("INSERT INTO players VALUES ('late1', 0, 1), ('late2', 0, 2)")
    const heard = await heardOf(db, hub, async () => {
      for (const sql of ['UPDATE guilds SET tag = 1 WHERE id = 1', 'DELETE FROM guilds WHERE id = 2', 'COMMIT'])
        await writer.query(sql)
    })
    expect(heard).toEqual(['a', 'b', 'late1', 'late2'])
  })

  test('install warns of a cascade from another database', async () => {
    const [db, other] = [open(), open()]
    await other.run('CREATE TABLE users (id INT PRIMARY KEY)')
    await db.run(
      `CREATE TABLE homes (uuid INT, FOREIGN KEY (uuid) REFERENCES ${other.name}.users (id) ON DELETE CASCADE)`,
    )
    expect((await install(db, [{ ...SELECTIONS, table: 'homes' }])).warnings).toEqual([
      expect.stringContaining(`${other.name}.users, in another database`),
    ])
  })

  test.each([
    ['install', '_v2'],
    ['install', 'ghost'],
    ['sql --table', '_v2'],
  ])('triggers from %s are ours after gh-ost has copied them with the suffix %s', async (source, suffix) => {
    const db = open()
    // The table's name ends as the digest of a printed trigger does.
    const table = 'log_20240101'
    const tables = [{ ...SELECTIONS, table }]
    await db.run(`CREATE TABLE ${table} (uuid INT)`)
    await (source === 'install' ? install(db, tables) : createOutbox(db, ...triggerFor(table, 'uuid')))
    await db.run(`CREATE TABLE ghost LIKE ${table}`)
    for (const { Trigger, Timing, Event, Statement } of await db.run(`SHOW TRIGGERS LIKE '${table}'`))
      await db.run(`CREATE TRIGGER ${Trigger}${suffix} ${Timing} ${Event} ON ghost FOR EACH ROW ${Statement}`)
    await db.script(`RENAME TABLE ${table} TO old, ghost TO ${table}; DROP TABLE old`)

    const { relay } = await watched(db, tables)
    expect(await faultsOf(relay)).toEqual([])
    await relay.daemon.stop(0)
    const { changes } = await install(db, tables)
    if (source === 'install') expect(changes).toEqual([])
    expect(await rowsOf(db, `INSERT INTO ${table} VALUES (7)`)).toEqual(['7'])
    expect((await install(db, [{ ...tables[0], type: 'other' }])).warnings).toEqual([])
    await (await installerFor(db, tables)).remove(() => {})
    expect(await db.triggers()).toEqual([])
  })

  test("install mends 0.2's triggers once a renamed column has made them fail", async () => {
    const db = open()
    await db.run(CREATE_SELECTIONS)
    db.script(olderSql(db))
    await db.run('ALTER TABLE selections RENAME COLUMN uuid TO player')
    await expect(wear(db, 'alice')).rejects.toThrow('Unknown column')
    expect(await faultsOf((await watched(db, [])).relay)).toMatchObject([{ id: 'outbox-triggers/selections' }])
    await install(db, [{ ...SELECTIONS, key: 'player' }])
    await wear(db, 'alice')
  })

  test('the schema changes in every way while writers run, and only a lost definer fails a write', async () => {
    const db = open()
    await db.run(CREATE_SELECTIONS)
    await db.script(`CREATE USER maker@'%'; GRANT ALL ON *.* TO maker@'%'`)
    await install({ ...db, url: db.url.replace('root', 'maker') })
    const { relay, hub } = await watched(db)
    const failures = new Set()
    let written = 0
    let writing = true
    const writers = numbers(4).map(async (writer) => {
      for (let turn = 0; writing; turn++, written++) {
        const write =
          turn % 2
            ? db.run('UPDATE selections SET seen = ? LIMIT 1', [turn])
            : db.run("INSERT INTO selections VALUES (?, '', 0)", [`${writer}.${turn}`])
        await write.catch((error) => failures.add(error.code))
        await db.run('DO SLEEP(0.01)')
      }
    })
    const migrate = async (statements, key = 'uuid') => {
      for (const sql of statements) await db.run(sql)
      const before = written
      await until(async () => written > before + 8 && (await faultsOf(relay)).length > 0 && isDeaf(hub))
      hub.gaps.length = 0
      const tables = [{ ...SELECTIONS, key }]
      await install(db, tables)
      await relay.reload(settingsFor(db, { tables }))
      await until(async () => (await faultsOf(relay)).length === 0 && !isDeaf(hub) && hub.gaps.length > 0)
      hub.heard.length = 0
      await until(() => hub.heard.length > 0)
    }
    await migrate(["DROP USER maker@'%'"])
    expect([...failures]).toEqual(['ER_NO_SUCH_USER'])
    failures.clear()
    await migrate(['CREATE TABLE fresh LIKE selections', 'RENAME TABLE selections TO retired, fresh TO selections'])
    await migrate((await db.triggers()).map((name) => `DROP TRIGGER ${name}`))
    await migrate(['DROP TABLE craftbus_outbox'])
    await migrate(['ALTER TABLE selections RENAME COLUMN uuid TO player'], 'player')
    await (await installerFor(db, [])).remove(() => {})
    writing = false
    await Promise.all(writers)
    expect([...failures]).toEqual([])
  })

  test('after a failover that leaves the old primary up and read-only, the relay reads the new one', async () => {
    const db = open()
    const [before, after] = [servers[product], servers[otherProduct]]
    after.client(`CREATE DATABASE ${db.name}`)
    const next = { url: db.url.replace(before.port, after.port) }
    for (const each of [db, next]) await install(each, [])
    const address = await movingAddress(before.port)
    const { hub } = await watched({ url: `${db.url.replace(before.port, address.port)}?sslMode=PREFERRED` }, [])
    await heardOf(db, hub, () => {})
    address.leadsTo = after.port
    await setGlobal(db, 'read_only', 1)
    after.client(INSERT.replace('?, ?, ?', `'${CHANNEL}', 't', 'moved'`), db.name)
    await until(() => hub.heard.includes('moved') && hub.gaps.length > 0)
  })

  test('polls slow down while an old snapshot makes them costly', async () => {
    const db = open()
    await install(db, [])
    const backup = await createConnection(db.url)
    onTestFinished(() => backup.end())
    await db.run('CREATE TABLE n (i INT)')
    await db.run('INSERT INTO n VALUES ?', [numbers(300).map((i) => [i])])
    await backup.query('START TRANSACTION WITH CONSISTENT SNAPSHOT')
    const { relay, hub } = await watched(db, [])
    const editor = await createConnection(db.url)
    onTestFinished(() => editor.end())
    // Each round leaves 90,000 deleted rows that the snapshot keeps, until there are enough for this machine.
    const fill = "INSERT INTO craftbus_outbox (channel, type) SELECT '', '' FROM n AS a, n AS b"
    while (!relay.logger.has('so the relay polls less often'))
      for (const sql of ['BEGIN', fill, 'DELETE FROM craftbus_outbox', 'COMMIT']) await editor.query(sql)
    expect(await heardOf(db, hub, () => {})).toEqual([])
    expect([(await outboxOf(relay)).lastError, await findingsOf(relay)]).toEqual([undefined, []])
  })
})
