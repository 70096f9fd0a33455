// The accounts that hosts hand out, on a MariaDB or MySQL server that has a binary log.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { pipeline } from 'node:stream'
import { createConnection } from 'mysql2/promise'
import { expect, onTestFinished, test } from 'vitest'
import { CHANNEL, numbers, until } from './basics.ts'
import { spawnCraftbus } from './command.ts'
import { INSERT, isDeaf, isRole, outboxOf, settingsFor } from './outbox.ts'
import {
  faultsOf,
  findingsOf,
  heardOf,
  install,
  installerFor,
  SELECTIONS,
  watched,
  wear,
  withSelections,
} from './outbox-install.ts'
import { startRelay, writeConfig } from './relay.ts'

/** The same database, with the URL of a new account. */
async function asAccount(db, name, rights = 'ALL ON *', limits = '') {
  const user = `${name}_${db.name}`
  const account = `${user}@'%'`
  await db.run(`CREATE USER ${account} IDENTIFIED BY 's3cret' ${limits}`)
  for (const each of [rights].flat()) await db.run(`GRANT ${each} TO ${account}`)
  return { ...db, user, account, url: db.url.replace('root', `${user}:s3cret`) }
}

export async function setGlobal(db, name, value) {
  const [{ before }] = await db.run(`SELECT @@${name} AS \`before\``)
  await db.run(`SET GLOBAL ${name} = ${value}`)
  onTestFinished(() => db.run(`SET GLOBAL ${name} = ${before}`))
}

export function accountTests(open, product) {
  const prepared = () => withSelections(open())

  test("a panel's account is told what to ask for, and an admin's triggers then run as that account", async () => {
    const db = await prepared()
    const [panel, admin] = [await asAccount(db, 'panel'), await asAccount(db, 'admin', 'ALL ON *.*')]
    const url = `jdbc:${db.url.replace('root@', '')}?user=${panel.user}&password=s3cret&autoReconnect=true&useSSL=false`
    const { path } = await writeConfig(settingsFor({ url }, { tables: [SELECTIONS] }))
    const run = (adminUrl) =>
      spawnCraftbus(['outbox', 'install', '--config', path, ...(adminUrl ? ['--url-env', 'URL'] : [])], {
        env: { ...process.env, URL: adminUrl },
      })
    expect((await run()).stderr).toMatch(/Nothing was changed.*1419.*log_bin_trust_function_creators = 1/)
    expect(await db.run("SHOW TABLES LIKE 'craftbus%'")).toEqual([])
    const { stderr } = await run(admin.url.replace('s3cret', 's3cret2'))
    expect([stderr.includes('s3cret'), stderr]).toEqual([false, expect.stringMatching(/Access denied.*--url-env/)])
    expect((await run(admin.url)).stdout).toContain(`The triggers run as \`${panel.user}\``)
    await db.run(`DROP USER ${admin.account}`)
    const { relay, hub } = await watched({ ...db, url })
    expect(await heardOf(db, hub, () => wear(db, 'alice'))).toEqual(['alice'])
    expect(await findingsOf(relay)).toEqual([])
    expect((await run()).stdout).toContain('Nothing to change')
  })

  test.each(['DROP USER %', "RENAME USER % TO renamed@'%'", 'REVOKE TRIGGER ON * FROM %'])(
    'after %s for the definer, an account that may not list accounts reports it and mends it',
    async (statement) => {
      const db = await prepared()
      await setGlobal(db, 'log_bin_trust_function_creators', 1)
      const [panel, maker] = [await asAccount(db, 'panel'), await asAccount(db, 'maker')]
      await install(maker)
      const { relay, hub } = await watched(panel)
      expect(await findingsOf(relay)).toEqual([])
      await db.run(statement.replace('%', maker.account))
      await expect(wear(db, 'alice')).rejects.toThrow()
      expect(await faultsOf(relay)).toMatchObject([
        { id: 'outbox-definer', cause: expect.stringContaining(maker.user) },
      ])
      await until(() => isDeaf(hub))
      await install(panel)
      expect(await heardOf(db, hub, () => wear(db, 'alice'))).toEqual(['alice'])
      expect([await findingsOf(relay), (await outboxOf(relay)).rejected]).toEqual([[], 0])
    },
  )

  test('a definer that may no longer write to the outbox fails no write, and is a fault', async () => {
    const db = await prepared()
    await setGlobal(db, 'log_bin_trust_function_creators', 1)
    const maker = await asAccount(db, 'maker')
    await install(maker)
    for (const right of ['INSERT', 'SELECT']) {
      await db.run(`REVOKE ${right} ON * FROM ${maker.account}`)
      await wear(db, right)
    }
    expect(await faultsOf((await watched(db)).relay)).toMatchObject([{ id: 'outbox-definer' }])
  })

  test('the least account reads, says that triggers were not checked, and cannot install or remove', async () => {
    const db = await prepared()
    await db.script("CREATE TABLE hats (name VARCHAR(20)); INSERT INTO selections VALUES ('alice', 'halo', 0)")
    const tables = [
      SELECTIONS,
      { table: 'hats', key: 'name', type: 't', via: { table: 'selections', on: 'hat', key: 'uuid' } },
    ]
    await install(db, tables)
    const least = await asAccount(db, 'least', 'SELECT, DELETE ON craftbus_outbox')
    await expect(install(least, tables)).rejects.toThrow(/needs SELECT and TRIGGER on selections, hats.*--url-env/)
    await expect((await installerFor(least, tables)).remove(() => {})).rejects.toThrow('needs TRIGGER')
    const { relay, hub } = await watched(least, tables)
    expect(await findingsOf(relay)).toMatchObject([{ id: 'outbox-unchecked', level: 'note' }])
    await heardOf(db, hub, () => hub.gaps.splice(0))
    expect(await heardOf(db, hub, "INSERT INTO hats VALUES ('halo')")).toEqual([])
    expect([hub.gaps.at(-1).type, isDeaf(hub)]).toEqual(['t', false])
    expect((await findingsOf(relay)).map(({ id }) => id)).toContain('outbox-via/selections')

    const { sql, warnings } = await (await installerFor(least, tables)).sql()
    expect(warnings).toEqual([expect.stringContaining('covers no cascade')])
    const [, forVia, forCheck] = [...sql.matchAll(/^-- (GRANT.*)/gm)].map(([, grant]) => grant)
    await db.run(forVia)
    expect(await heardOf(db, hub, 'DELETE FROM hats')).toEqual(['alice'])
    await db.run(forCheck)
    expect((await findingsOf(relay)).map(({ id }) => id)).toEqual(['outbox-definer-unchecked'])
  })

  test('rights through a role make triggers only where a trigger has them too', async () => {
    const db = await prepared()
    await setGlobal(db, 'log_bin_trust_function_creators', 1)
    const role = `role_${db.name}`
    await db.script(`CREATE ROLE ${role}; GRANT ALL ON * TO ${role}`)
    const holder = await asAccount(db, 'holder', role)
    await db.run(`SET DEFAULT ROLE ${role} ${product === 'MySQL' ? 'TO' : 'FOR'} ${holder.account}`)
    if (product === 'MariaDB') return expect(install(holder)).rejects.toThrow('not through a role')
    await install(holder)
    const { relay, hub } = await watched(holder)
    expect([await heardOf(db, hub, () => wear(db, 'a')), await findingsOf(relay)]).toEqual([['a'], []])
  })

  test('an hourly limit is left to the plugin, and one that is used up gets advice that fits', async () => {
    const db = await prepared()
    await install(db)
    await db.run(INSERT, [CHANNEL, 't', 'waits'])
    const shared = await asAccount(db, 'shared', 'ALL ON *', 'WITH MAX_QUERIES_PER_HOUR 100')
    const { relay, hub } = await watched(shared)
    await until(async () => (await findingsOf(relay)).some(({ id }) => id === 'outbox-limited') && isDeaf(hub))
    expect([(await outboxOf(relay)).role, await db.run('SELECT * FROM craftbus_outbox')]).toEqual(['reader', []])
    const plugin = await createConnection(shared.url)
    onTestFinished(() => plugin.end())
    for (const _ of numbers(70)) await plugin.query('SELECT 1')
    await until(() =>
      plugin.query('SELECT 1').then(
        () => false,
        () => true,
      ),
    )
    const late = await startRelay(settingsFor(shared))
    await isRole(late, 'down')
    expect(await outboxOf(late)).toMatchObject({
      backlog: null,
      lastError: { fix: expect.stringContaining('raise it') },
    })
  })
}

/** An address that leads to one port, and then to another. Open connections stay where they are. */
export async function movingAddress(port) {
  const address = { leadsTo: port }
  const server = createServer((near) => pipeline(near, connect(address.leadsTo, '127.0.0.1'), near, () => {}))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  return Object.assign(address, { port: server.address().port })
}
