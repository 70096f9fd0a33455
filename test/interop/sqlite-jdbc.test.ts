// Old servers bundle old SQLite engines, and it is the writer's engine that runs a trigger.
import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { KEPT_ROWS } from '../../src/edges/outbox/sqlite-sql.ts'
import { CHANNEL, tempDir } from '../support/basics.ts'
import { openSqlite } from '../support/outbox.ts'
import { CREATE_SELECTIONS, heardOf, install, SELECTIONS, watched } from '../support/outbox-install.ts'
import { fetchJar, javaIn, onJava17, QUICK_JVM, source } from './java.ts'

const UUID = '069a79f4-44e9-4726-a5be-fca90e38aaf5'

test.each(['3.7.2', '3.21.0.1'])('writes through sqlite-jdbc %s are announced, and prune', async (version) => {
  const jar = await fetchJar(tempDir(), 'org.xerial', 'sqlite-jdbc', version)
  const db = openSqlite()
  db.script(`${CREATE_SELECTIONS}; CREATE TABLE hats (name TEXT, price INT)`)
  const tables = [
    { ...SELECTIONS, columns: ['hat'] },
    { table: 'hats', key: 'name', type: 't', via: { table: 'selections', on: 'hat', key: 'uuid' } },
  ]
  await install(db, tables)
  const { hub } = await watched(db, tables)
  const write = async (...statements) => {
    const args = [...QUICK_JVM, '-cp', jar, source('OldSqlite.java'), db.path, ...statements]
    const { stdout } = await promisify(execFile)(javaIn(onJava17().JAVA_HOME), args)
    expect(stdout).toBe('1\n'.repeat(statements.length))
  }
  const heard = await heardOf(db, hub, () =>
    write(
      `INSERT INTO selections VALUES (X'${UUID.replaceAll('-', '')}', 'halo', 0)`,
      'UPDATE selections SET seen = 1',
      "UPDATE selections SET uuid = X'C0FF'",
      'DELETE FROM selections',
      "INSERT INTO selections VALUES ('alice', 'cap', 0)",
      "INSERT INTO hats VALUES ('cap', 1)",
    ),
  )
  expect(heard).toEqual([UUID, UUID, 'alice', 'alice', 'c0ff', 'c0ff'])
  await write(`INSERT INTO craftbus_outbox VALUES (${2 * KEPT_ROWS}, '${CHANNEL}', 't', '')`)
  expect(db.run('SELECT id FROM craftbus_outbox')).toEqual([{ id: 2 * KEPT_ROWS }])
})
