// The tests' own servers run beside each other, and beside any that the machine has.
import { existsSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { managed } from '../support/brokers.ts'
import { startMariaDb, startMySql } from '../support/servers.ts'

test.each([
  ['MariaDB', startMariaDb],
  ['MySQL', startMySql],
])(
  "%s leaves another server's temporary table alone",
  async (_, start) => {
    const table = join(tmpdir(), `#sql-craftbus-${process.pid}`)
    writeFileSync(table, '', { flag: 'wx' })
    onTestFinished(() => rmSync(table, { force: true }))
    await managed(start())
    expect(existsSync(table)).toBe(true)
  },
  180_000,
)
