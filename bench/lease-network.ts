// A relay, MariaDB, and the interop tests' game servers with leases, each with its own routes to the other two.
import { spawn } from 'node:child_process'
import { setup as buildJava } from '../test/interop/install.ts'
import { javaServer, LEASE_TABLES, nodeServer, talkTo } from '../test/interop/lease-process.ts'
import { forwarder } from '../test/support/forwarder.ts'
import { startMariaDb } from '../test/support/servers.ts'
import { sqlRoute } from '../test/support/sql-route.ts'
import { startRelay, until } from './measure.ts'

let names = 0
export const playersOf = (count) => Array.from({ length: count }, () => `player${names++}`)

export async function leaseNetwork() {
  const [database, relay] = await Promise.all([
    startMariaDb(),
    startRelay({
      channels: ['bench:sync', 'myplugin:sync'],
      link: { listen: 0 },
      services: { fleet: { token: 'fleet', names: ['m*'] } },
    }),
    buildJava(),
  ])
  database.client(LEASE_TABLES)
  const stops = []
  const stopServers = () => stops.splice(0).map((stop) => stop())
  process.on('exit', stopServers)

  /** `client` is "node", or the scheme of a JDBC URL. `jdbc` is a whole URL, for SQLite. `kind` may be "wallet". */
  async function start(client, { id = `m-${names++}`, poolSize = 10, settings = '', jdbc, driver, jar, kind } = {}) {
    const [link, sql] = await Promise.all([forwarder(relay.ports.link), sqlRoute(database.port)])
    const url = jdbc ?? `jdbc:${client}://127.0.0.1:${sql.port}/test?user=root${settings}`
    const [command, args] =
      client === 'node'
        ? nodeServer([link.url, 'fleet', id, `mysql://root@127.0.0.1:${sql.port}/test`], undefined, kind)
        : javaServer([link.url, 'fleet', id, url, 'true', ...(driver ? [driver] : [])], jar, kind)
    const child = spawn(command, args, { env: { ...process.env, POOL_SIZE: poolSize } })
    const server = { id, child, link, sql, output: '', ...talkTo(child) }
    stops.push(() => [child.kill('SIGKILL'), link.close(), sql.close()])
    for (const stream of [child.stdout, child.stderr])
      stream.on('data', (chunk) => {
        server.output += chunk
      })
    await until(`${id} to start`, () => server.output.includes('ready\n'))
    const holdOne = async (player, item, name) => {
      const visit = server.enter(player, name)
      if ((await visit.acquired) === 'ok') await visit.call('give', item)
      return visit
    }
    const hold = (players, item, name = 'plain') => Promise.all(players.map((player) => holdOne(player, item, name)))
    return Object.assign(server, { hold })
  }

  return { database, relay, start, stopServers, close: () => Promise.all([relay.kill(), database.kill()]) }
}
