import { createConnection } from 'mysql2/promise'
import { expect, onTestFinished, test } from 'vitest'
import { launch } from '../support/relay.ts'
import { startMariaDb } from '../support/servers.ts'

test('the example runs on MariaDB, and again on what it left there', async () => {
  const { url, kill } = await startMariaDb()
  onTestFinished(kill)
  for (const DATABASE_URL of [url, url.replace('mysql:', 'mariadb:')]) {
    const example = launch(process.execPath, ['--import', 'tsx', 'examples/main.ts'], {
      env: { ...process.env, DATABASE_URL },
    })
    expect([await example.exited, example.output]).toEqual([0, expect.stringContaining('that server has: wings')])
  }
  const connection = await createConnection(url)
  const [rows] = await connection.query('SELECT cosmetic FROM craftbus_example_selections')
  await connection.end()
  expect(rows).toEqual([{ cosmetic: 'wings' }])
}, 180_000)
