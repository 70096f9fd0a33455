// What the check must find on any database, and `install` then mend. `open` gives an empty one.
import { expect, onTestFinished, test } from 'vitest'
import { Config } from '../../src/daemon/config.ts'
import { openOutboxAs } from '../../src/daemon/secrets.ts'
import { OutboxEdge } from '../../src/edges/outbox/outbox-edge.ts'
import { until } from './basics.ts'
import { craftbus, outboxSql } from './command.ts'
import { isDeaf, outboxOf, settingsFor, triggerFor } from './outbox.ts'
import {
  CREATE_SELECTIONS,
  faultsOf,
  findingsOf,
  heardOf,
  install,
  installerFor,
  olderSql,
  SELECTIONS,
  watched,
  wear,
  withSelections,
} from './outbox-install.ts'
import { startRelay, writeConfig } from './relay.ts'

export function checkContract(open) {
  const prepared = () => withSelections(open())

  const dropTriggers = async (db) => {
    for (const name of await db.triggers()) await db.run(`DROP TRIGGER ${name}`)
  }
  const swap = (db) =>
    db.script(`${CREATE_SELECTIONS.replace('selections', 'fresh')};
      ALTER TABLE selections RENAME TO retired; ALTER TABLE fresh RENAME TO selections`)
  const gut = async (db) => {
    const name = (await db.triggers()).find((each) => each.includes('selections_insert'))
    await db.run(`DROP TRIGGER ${name}`)
    await db.run(
      `CREATE TRIGGER ${name} AFTER INSERT ON selections FOR EACH ROW BEGIN DELETE FROM craftbus_outbox WHERE 0; END`,
    )
  }

  test.each([
    ['a swap of tables', swap],
    ['a dump without triggers', dropTriggers],
    ['an edit of a trigger', gut],
  ])('after %s, that type is a fault and deaf until install has mended it', async (_, migrate) => {
    const db = await prepared()
    await install(db)
    const { relay, hub } = await watched(db)
    await migrate(db)
    expect(await faultsOf(relay)).toMatchObject([
      { id: 'outbox-triggers/selections/t', fix: 'Run craftbus outbox install.' },
    ])
    await until(() => isDeaf(hub) && !isDeaf(hub, 'other'))
    expect(await (await relay.http('metrics')).text()).toContain('craftbus_outbox_unannounced_types 1')
    expect(await heardOf(db, hub, () => wear(db, 'alice'))).toEqual([])
    hub.gaps.length = 0
    expect((await install(db)).changes).toContain('Announced a gap of t')
    expect(await findingsOf(relay)).toEqual([])
    await until(() => !isDeaf(hub) && hub.gaps.length > 0)
    expect(await heardOf(db, hub, () => wear(db, 'bob'))).toEqual(['bob'])
    expect(await db.triggers()).toHaveLength(4)
  })

  test('a renamed key column fails no write, and is a fault until the config follows', async () => {
    const db = await prepared()
    await install(db)
    await db.run('ALTER TABLE selections RENAME COLUMN uuid TO player')
    for (const sql of ["INSERT INTO selections VALUES ('a', '', 0)", "UPDATE selections SET player = 'b'"])
      await db.run(sql)
    await db.run('DELETE FROM selections')
    const { path } = await writeConfig(settingsFor(db, { tables: [SELECTIONS] }))
    expect(await craftbus(['doctor', '--config', path])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/has no column uuid[\s\S]*craftbus outbox install/),
    })
    const { relay, hub } = await watched(db)
    await until(() => isDeaf(hub))
    const tables = [{ ...SELECTIONS, key: 'player' }]
    await install(db, tables)
    await relay.reload(settingsFor(db, { tables }))
    await until(async () => !isDeaf(hub) && (await outboxOf(relay)).unannounced.length === 0)
    expect(await heardOf(db, hub, () => wear(db, 'alice'))).toEqual(['alice'])
  })

  test('the relay checks by itself, and triggers that were replaced between two checks cost a gap', async () => {
    const db = await prepared()
    // As from a dump, which has the triggers and announces nothing.
    const sql = (await (await installerFor(db, [SELECTIONS])).sql()).sql.replace(/^INSERT .*/m, '')
    await db.script(sql)
    const relay = await startRelay({ services: settingsFor(db).services })
    const hub = await relay.fleet('fleet', 'hub')
    const config = new Config((await writeConfig(settingsFor(db, { tables: [SELECTIONS] }))).path)
    const start = (checkMs) => {
      const settings = { watches: () => config.watches, pollMs: () => 50, hasBroker: () => false, checkMs }
      const edge = new OutboxEdge(openOutboxAs(config, db.url), settings, relay.daemon.core, relay.logger)
      onTestFinished(() => edge.close())
      return edge
    }
    const rare = start(3_600_000)
    await rare.audit.check()
    expect(await heardOf(db, hub, () => rare.audit.check())).toEqual([])
    expect(hub.gaps).toEqual([])
    await dropTriggers(db)
    await db.script(sql)
    await rare.audit.check()
    await until(() => hub.gaps.length > 0)
    expect([hub.gaps, isDeaf(hub)]).toEqual([[{ reason: 'announced', type: 't' }], false])
    await rare.close()

    await start(300).audit.check()
    await dropTriggers(db)
    await until(() => isDeaf(hub) && relay.logger.has('Run craftbus outbox install'))
    await db.script(sql)
    await until(() => !isDeaf(hub))
    expect(hub.gaps.length).toBeGreaterThan(1)
  })

  test("0.2's triggers keep announcing, and install takes over those in the config with no gap", async () => {
    const db = await prepared()
    await db.script(olderSql(db))
    await wear(db, 'waits')
    expect((await install(db, [])).warnings).toEqual([expect.stringContaining('on selections were left as they are')])
    const { relay, hub } = await watched(db)
    expect(await findingsOf(relay)).toMatchObject([{ id: 'outbox-outdated', level: 'note' }])
    await db.script(await outboxSql(relay.path, ...triggerFor('selections', 'uuid')))
    expect(await heardOf(db, hub, () => wear(db, 'alice'))).toEqual(['alice'])
    expect(isDeaf(hub)).toBe(false)
    const { changes } = await install(db)
    expect(changes.filter((change) => !change.includes('outbox')).map((change) => change[0])).toEqual([...'CCCDDD'])
    expect(await heardOf(db, hub, () => wear(db, 'bob'))).toEqual(['bob'])
    expect(await findingsOf(relay)).toEqual([])
  })
}
