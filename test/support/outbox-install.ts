// What `install` must do on any database. `open` gives an empty one.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { Config } from '../../src/daemon/config.ts'
import { openOutboxAs } from '../../src/daemon/secrets.ts'
import { Installer } from '../../src/edges/outbox/installer.ts'
import { CHANNEL, numbers, until } from './basics.ts'
import { craftbus } from './command.ts'
import { INSERT, readOutbox, settingsFor } from './outbox.ts'
import { ADMIN, writeConfig } from './relay.ts'

export const SELECTIONS = { table: 'selections', key: 'uuid', type: 't' }
export const CREATE_SELECTIONS = 'CREATE TABLE selections (uuid VARCHAR(36) PRIMARY KEY, hat VARCHAR(20), seen INT)'
export const wear = (db, uuid, hat = 'halo') => db.run('REPLACE INTO selections VALUES (?, ?, 0)', [uuid, hat])
export const olderSql = ({ kind }) =>
  readFileSync(new URL(`../fixtures/outbox-0.2-${kind}.sql`, import.meta.url), 'utf8')

export async function withSelections(db) {
  await db.run(CREATE_SELECTIONS)
  return db
}

export async function installerFor(db, tables, adminUrl) {
  const config = new Config((await writeConfig(settingsFor(db, { tables }))).path)
  return new Installer(openOutboxAs(config, db.url), config.watches, adminUrl && openOutboxAs(config, adminUrl))
}

/** `craftbus outbox install`, inside this process. */
export async function install(db, tables = [SELECTIONS], adminUrl = undefined) {
  const changes = []
  const outcome = await (await installerFor(db, tables, adminUrl)).install((what) => changes.push(what))
  return { ...outcome, changes }
}

export async function watched(db, tables = [SELECTIONS], outbox = {}) {
  const { relay, hub } = await readOutbox(db, settingsFor(db, { tables, ...outbox }))
  await relay.daemon.outbox.audit.check()
  return { relay, hub }
}

export const findingsOf = async (relay) => (await (await relay.http('doctor', ADMIN)).json()).findings
export const faultsOf = async (relay) => (await findingsOf(relay)).filter(({ level }) => level === 'fault')

/** The rows that `work` adds to the outbox, with no relay reading. A gap is "gap of <type>". */
export async function rowsOf(db, work) {
  await db.run('DELETE FROM craftbus_outbox')
  await (typeof work === 'string' ? db.run(work) : work())
  const rows = await db.run('SELECT type, payload FROM craftbus_outbox ORDER BY id')
  return rows.map(({ type, payload }) => (type === 'craftbus:gap' ? `gap of ${payload}` : payload))
}

/** What a member hears of `work`, sorted. */
export async function heardOf(db, hub, work) {
  const mark = async () => {
    await db.run(INSERT, [CHANNEL, 't', 'mark'])
    await until(() => hub.heard.at(-1) === 'mark')
    return hub.heard.splice(0).slice(0, -1).sort()
  }
  await mark()
  await (typeof work === 'string' ? db.run(work) : work())
  return mark()
}

export function installContract(open) {
  const prepared = () => withSelections(open())

  test('install says what it changed, changes nothing the second time, and remove undoes it', async () => {
    const db = await prepared()
    const { path } = await writeConfig(settingsFor(db, { tables: [SELECTIONS] }))
    const outbox = (...args) => craftbus(['outbox', ...args, '--config', path])
    expect(await outbox('install')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/Created the table[\s\S]*_update_\w+ on selections[\s\S]*matches the config/),
    })
    expect(await rowsOf(db, () => wear(db, 'alice'))).toEqual(['alice'])
    expect((await install(db)).changes).toEqual([])
    expect(JSON.parse((await outbox('remove', '--json')).stdout).changes.at(-1)).toBe(
      'Dropped the table craftbus_outbox',
    )
    await wear(db, 'bob')
    expect(await db.triggers()).toEqual([])
    expect((await outbox('remove')).stdout).toContain('Nothing to change')
  })

  test('the printed SQL does what install would, whatever the names', async () => {
    const db = open()
    await db.run("CREATE TABLE `we``ird' -- é;//` (`k e``y` VARCHAR(9), `v?` INT)")
    const tables = [{ table: "we`ird' -- é;//", key: 'k e`y', type: "it's; 🎩", columns: ['v?'] }]
    const { sql } = await (await installerFor(db, tables)).sql()
    expect(await db.triggers()).toEqual([])
    await db.script(sql)
    await db.script(sql)
    expect((await install(db, tables)).changes).toEqual([])
    await db.run('DELETE FROM craftbus_outbox')
    await db.run("INSERT INTO `we``ird' -- é;//` VALUES ('a', 1)")
    expect(await db.run('SELECT type, payload FROM craftbus_outbox')).toEqual([{ type: "it's; 🎩", payload: 'a' }])
  })

  test('install refuses what cannot work, and changes nothing', async () => {
    const db = await prepared()
    await db.run('CREATE VIEW hats AS SELECT * FROM selections')
    for (const [entry, reason] of [
      [{ key: 'id' }, 'selections has no column id. Its columns are uuid, hat, seen'],
      [{ columns: ['cape'] }, 'no column cape'],
      [{ table: 'hats' }, 'hats is a view'],
      [{ table: 'nothing' }, 'no table called nothing'],
      [{ via: { table: 'selections', on: 'guild', key: 'uuid' } }, 'no column guild'],
    ])
      await expect(install(db, [SELECTIONS, { ...SELECTIONS, type: 'other', ...entry }])).rejects.toThrow(reason)
    expect(await db.triggers()).toEqual([])
    await expect(async () => db.run('SELECT * FROM craftbus_outbox')).rejects.toThrow('craftbus_outbox')
  })

  test("remove leaves a table that a user's own trigger needs", async () => {
    const db = await prepared()
    await install(db)
    await db.run(`CREATE TRIGGER mine AFTER DELETE ON selections FOR EACH ROW BEGIN
      INSERT INTO craftbus_outbox (channel, type) VALUES ('a:a', 'mine'); END`)
    const before = await db.triggers()
    await expect((await installerFor(db, [])).remove(() => {})).rejects.toThrow('your trigger mine')
    expect(await db.triggers()).toEqual(before)
  })

  test('columns keeps an autosave quiet, and a changed config replaces the triggers', async () => {
    const db = await prepared()
    await install(db)
    await wear(db, 'alice')
    expect(await rowsOf(db, 'UPDATE selections SET seen = 1')).toEqual(['alice'])
    const { changes } = await install(db, [{ ...SELECTIONS, columns: ['HAT'] }])
    expect(changes.map((change) => change.split(' ')[0])).toEqual(['Created', 'Announced', 'Dropped'])
    for (const [set, rows] of [
      ['seen = 2, hat = hat', []],
      ["hat = 'Halo'", ['alice']],
      ['hat = NULL', ['alice']],
      ["uuid = 'bob'", ['bob', 'alice']],
    ])
      expect(await rowsOf(db, `UPDATE selections SET ${set}`), set).toEqual(rows)
  })

  test.each([
    ['INT', '7', '8'],
    ['VARCHAR(9)', "'it''s é'", "'8'"],
    ['BINARY(2)', "X'00FF'", "X'0008'"],
  ])('via announces the players of a guild whose id is %s', async (type, ours, theirs) => {
    const db = open()
    await db.run(`CREATE TABLE guilds (id ${type} PRIMARY KEY, tag VARCHAR(9), bank INT)`)
    await db.run(`CREATE TABLE players (uuid VARCHAR(9) PRIMARY KEY, seen INT, guild ${type},
      FOREIGN KEY (guild) REFERENCES guilds (id) ON DELETE SET NULL)`)
    await db.run(`INSERT INTO guilds VALUES (${ours}, 'A', 0), (${theirs}, 'B', 0)`)
    await db.run(`INSERT INTO players VALUES ('a', 0, ${ours}), ('b', 0, ${ours}), ('c', 0, ${theirs})`)
    const via = { table: 'players', on: 'guild', key: 'uuid' }
    const tables = [{ table: 'guilds', key: 'id', type: 't', columns: ['tag'], via }]
    await install(db, tables)
    const { hub, relay } = await watched(db, tables)
    for (const [sql, keys] of [
      ["UPDATE guilds SET tag = 'Z' WHERE tag = 'A'", ['a', 'b']],
      ['UPDATE guilds SET bank = 1', []],
      ['UPDATE players SET seen = 1', []],
      [`UPDATE players SET guild = ${theirs} WHERE uuid = 'b'`, ['b']],
      ["DELETE FROM guilds WHERE tag = 'B'", ['b', 'c']],
    ])
      expect(await heardOf(db, hub, sql), sql).toEqual(keys)
    expect(await findingsOf(relay)).toEqual([])

    await db.run(`INSERT INTO players VALUES ${numbers(1001).map((key) => `('${key}', 0, ${ours})`)}`)
    await heardOf(db, hub, () => hub.gaps.splice(0))
    expect(await heardOf(db, hub, "UPDATE guilds SET tag = 'Y'")).toEqual([])
    expect(hub.gaps).toMatchObject([{ type: 't' }])
  })

  test('what a cascade deletes or updates is announced', async () => {
    const db = open()
    await db.script(`CREATE TABLE users (name VARCHAR(9) PRIMARY KEY, seen INT);
      CREATE TABLE places (id INT PRIMARY KEY);
      CREATE TABLE saved (id INT PRIMARY KEY, place INT, FOREIGN KEY (place) REFERENCES places (id) ON DELETE CASCADE);
      CREATE TABLE homes (uuid VARCHAR(9) PRIMARY KEY, owner VARCHAR(9), saved INT,
        FOREIGN KEY (owner) REFERENCES users (name) ON DELETE CASCADE ON UPDATE CASCADE,
        FOREIGN KEY (saved) REFERENCES saved (id) ON DELETE CASCADE);
      CREATE TABLE groups_ (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES groups_ (id) ON DELETE CASCADE);
      INSERT INTO users VALUES ('alice', 0), ('bob', 0);
      INSERT INTO places VALUES (1), (2), (3), (4), (5);
      INSERT INTO saved VALUES (1, 1), (2, 2), (3, 3), (4, 4);
      INSERT INTO homes VALUES ('h1', 'alice', 1), ('h2', 'alice', 2), ('h3', 'alice', 3), ('h4', 'bob', 4);
      INSERT INTO groups_ VALUES (1, NULL), (2, 1), (3, 2), (4, NULL)`)
    const tables = [
      { table: 'homes', key: 'uuid', type: 'home' },
      { table: 'groups_', key: 'id', type: 'group' },
    ]
    await install(db, tables)
    expect((await install(db, tables)).changes).toEqual([])
    const fires = db.kind === 'sqlite'
    for (const [sql, rows] of [
      ['DELETE FROM places WHERE id = 5', []],
      ['UPDATE users SET seen = 1', []],
      [
        "DELETE FROM places WHERE id IN (SELECT place FROM saved WHERE id IN (SELECT saved FROM homes WHERE uuid = 'h1'))",
        ['h1'],
      ],
      ["DELETE FROM users WHERE name = 'alice'", ['h2', 'h3']],
      ["UPDATE users SET name = 'rob'", fires ? ['h4'] : ['gap of home']],
      ['DELETE FROM groups_ WHERE id = 4', ['4']],
      ['DELETE FROM groups_ WHERE id = 1', fires ? ['1', '2', '3'] : ['1', 'gap of group']],
    ])
      expect((await rowsOf(db, sql)).sort(), sql).toEqual(rows)
  })
}
