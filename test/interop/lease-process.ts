// A game server with leases, in a process of its own. The benchmarks use this too, so nothing here needs a test runner.
import { delimiter } from 'node:path'
import { createInterface } from 'node:readline'
import { inCheckout, JAVA, program } from './java.ts'

export const LEASE_TABLES = `
  CREATE TABLE history (id SERIAL, player VARCHAR(32), kind CHAR(4), data TEXT, KEY (player, id));
  CREATE TABLE items (id VARCHAR(64) PRIMARY KEY, item TEXT)`

/** Drivers that old Minecraft servers bundle. */
export const OLD_DRIVERS = [
  { group: 'mysql', name: 'mysql-connector-java', version: '5.1.14', driver: 'com.mysql.jdbc.Driver' },
  { group: 'org.xerial', name: 'sqlite-jdbc', version: '3.7.2', driver: 'org.sqlite.JDBC' },
  { group: 'org.xerial', name: 'sqlite-jdbc', version: '3.21.0.1', driver: 'org.sqlite.JDBC' },
]

/** The command and its arguments. A `jar` takes the place of the usual MySQL and SQLite drivers, or of the client. */
export function javaServer(args, jar = undefined, kind = 'lease') {
  const command = program({ lease: 'LeaseServer', wallet: 'WalletServer' }[kind], ...args)
  const at = command.indexOf('-cp') + 1
  const others = command[at].split(delimiter).filter((path) => !/mysql-connector|sqlite-jdbc/.test(path))
  return [JAVA, jar ? command.with(at, [jar, ...others].join(delimiter)) : command] as const
}

export const nodeServer = (args, checkout = inCheckout(''), kind = 'lease') =>
  [process.execPath, ['--import', 'tsx', `${checkout}/test/interop/${kind}-server.ts`, ...args]] as const

/** `enter` begins a player's visit to the server. lease-server.ts and wallet-server.ts have the commands. */
export function talkTo(child) {
  const calls = []
  createInterface(child.stdout).on('line', (line) => {
    const [, call, answer] = /^#(\d+) (.*)/.exec(line) ?? []
    calls[call]?.(answer)
  })
  const call = (...words) =>
    new Promise((resolve) => child.stdin.write(`${calls.push(resolve) - 1} ${words.join(' ')}\n`))
  const enter = (player, name = 'patient') => {
    const visit = calls.length
    const acquired = call('acquire', visit, name, player)
    return { acquired, call: (command, ...words) => call(command, visit, ...words) }
  }
  return { call, enter }
}
