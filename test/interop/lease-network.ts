// Game servers with leases, each in its own process, and the relay and database that they share.
import { createConnection } from 'mysql2/promise'
import { onTestFinished } from 'vitest'
import { launch, spawnRelay, tokenOf, writeConfig } from '../support/relay.ts'
import { statusOf } from '../support/watching.ts'
import { javaServer, LEASE_TABLES, nodeServer, talkTo } from './lease-process.ts'

async function startServer([command, args]) {
  const server = launch(command, args)
  await server.says('ready\n')
  return Object.assign(server, talkTo(server.child))
}

/** `kind` is "lease" or "wallet". */
export async function startLeaseServers(kind = 'lease') {
  const config = await writeConfig({ services: { fleet: { names: ['*'] } } })
  const relay = await spawnRelay(config.path)
  const link = [config.url, tokenOf('fleet')]
  return {
    url: config.url,
    status: () => statusOf(config),
    relay,
    restartRelay: () => spawnRelay(config.path),
    java: (args, jar = undefined) => startServer(javaServer([...link, ...args], jar, kind)),
    node: (args, checkout = undefined) => startServer(nodeServer([...link, ...args], checkout, kind)),
  }
}

/** With the tables that the servers use. */
export async function startLeaseDatabase(start) {
  const database = await start()
  onTestFinished(() => database.kill())
  database.client(LEASE_TABLES)
  const admin = await createConnection(database.url)
  onTestFinished(() => admin.end())
  const select = async (sql, values = []) => (await admin.query(sql, values))[0] as Record<string, string>[]
  return { ...database, admin, select }
}
