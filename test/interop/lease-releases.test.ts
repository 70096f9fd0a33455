// A network upgrades one server at a time, so today's leases share a table with those of release 0.3.0.
import { execFileSync } from 'node:child_process'
import { cpSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { createPool } from 'mysql2/promise'
import { expect, onTestFinished, test } from 'vitest'
import { Leases, relayLink } from '../../src/index.ts'
import { member, tempDir } from '../support/basics.ts'
import { tokenOf } from '../support/relay.ts'
import { startMariaDb } from '../support/servers.ts'
import { inCheckout, maven, onJava17 } from './java.ts'
import { startLeaseDatabase, startLeaseServers } from './lease-network.ts'

const RELEASE = '718a8561b3bee32feed206fa45fcbd2e9ca361b8'

/** With today's test server, and its Java client built. */
async function checkOutRelease() {
  const folder = tempDir()
  const archive = join(folder, 'release.tar')
  execFileSync('git', ['archive', '-o', archive, RELEASE, 'src', 'java', 'package.json'], { cwd: inCheckout('') })
  execFileSync('tar', ['xf', archive], { cwd: folder })
  symlinkSync(inCheckout('node_modules'), join(folder, 'node_modules'))
  for (const file of ['test/interop/lease-server.ts', 'test/interop/answer-calls.ts'])
    cpSync(inCheckout(file), join(folder, file))
  await maven(join(folder, 'java'), ['package', '-Dmaven.test.skip', '-Dmaven.javadoc.skip'], onJava17())
  return folder
}

test('servers of 0.3 and of today hand over to each other, in Node and Java, with and without the relay', async () => {
  const [release, database, { url, relay, java, node }] = await Promise.all([
    checkOutRelease(),
    startLeaseDatabase(startMariaDb),
    startLeaseServers(),
  ])
  const jdbc = `jdbc:mariadb://127.0.0.1:${database.port}/test?user=root`
  const [oldNode, oldJava, newNode, newJava] = await Promise.all([
    node(['old-node', database.url], release),
    java(['old-java', jdbc, 'true'], join(release, 'java/target/craftbus-0.3.0.jar')),
    node(['new-node', database.url]),
    java(['new-java', jdbc, 'true']),
  ])
  const pool = createPool(database.url)
  onTestFinished(() => pool.end())
  const items = []
  async function visit(server) {
    const { acquired, call } = server.enter('alex', 'plain')
    expect([await acquired, await call('items')]).toEqual(['ok', items.join(' ')])
    await call('give', items.push(`${items.length + 1}`))
  }
  await visit(oldNode)
  await visit(oldJava)
  expect(await database.select("SHOW TABLES LIKE 'craftbus%'")).toHaveLength(1)

  // Each old server hands over to each new one, and back.
  const tour = [newNode, oldJava, newJava, oldNode, newNode, oldNode, newJava, oldJava]
  for (const server of tour) await visit(server)
  // An owner of 0.3 answers no knock, so its reply on the bus must be enough.
  const bot = new Leases((await member(relayLink(url, { token: tokenOf('fleet') }), 'bot')).bus, pool, {
    name: 'plain',
    load() {},
    save() {},
  })
  for (const server of [oldNode, oldJava]) {
    await visit(server)
    expect(await bot.tryAcquire('alex')).toBeUndefined()
  }
  await bot.close()
  await relay.kill()
  for (const server of tour) await visit(server)
  expect([oldNode, oldJava, newNode, newJava].filter(({ output }) => output.includes('Took'))).toEqual([])
}, 240_000)
