// Real brokers and databases on free loopback ports. The benchmarks use these too, so nothing here needs a test runner.
import { execFile, execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir, userInfo } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

/** Debian puts servers in sbin, which only root has on its path. */
const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` }

const PORTS_PER_WORKER = 400
const FIRST_PORT = 10_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % 32) * PORTS_PER_WORKER
let nextPort = process.pid

/**
 * A port that stays free until it is used. It lies below the range that the kernel hands to `listen(0)` and to outgoing
 * connections, and each test worker has its own block.
 */
export async function freePort() {
  for (let tries = 0; tries < PORTS_PER_WORKER; tries++) {
    const port = FIRST_PORT + (nextPort++ % PORTS_PER_WORKER)
    const server = createServer().listen(port, '127.0.0.1')
    if (await once(server, 'listening').catch(() => false)) {
      await new Promise((resolve) => server.close(resolve))
      return port
    }
  }
  throw new Error(`All ${PORTS_PER_WORKER} ports from ${FIRST_PORT} are in use`)
}

/** Resolves once the program has printed `ready`. It can be killed and started again. */
export async function startProgram(command, args, ready) {
  const program = {
    output: '',
    async start() {
      const child = spawn(command, args, { env, stdio: ['ignore', 'pipe', 'pipe'] })
      const exited = new Promise((resolve) => child.on('close', resolve))
      const kill = () => child.kill('SIGKILL')
      process.on('exit', kill)
      program.pid = child.pid
      program.output = ''
      program.kill = async () => {
        process.off('exit', kill)
        kill()
        await exited
      }
      await new Promise((resolve, reject) => {
        const read = (chunk) => {
          program.output += chunk
          if (program.output.includes(ready)) resolve()
        }
        child.stdout.on('data', read)
        child.stderr.on('data', read)
        child.on('error', () => reject(new Error(`${command} is not installed. See CONTRIBUTING.md`)))
        exited.then(() => reject(new Error(`${command} ended:\n${program.output}`)))
      })
      return program
    },
  }
  return program.start()
}

const inUrl = (host) => (host.includes(':') ? `[${host}]` : host)

export async function startRedis(args = [], tls = false, host = '127.0.0.1') {
  const port = await freePort()
  const listen = tls ? ['--port', '0', '--tls-port', `${port}`] : ['--port', `${port}`]
  const program = await startProgram(
    'redis-server',
    ['--bind', host, ...listen, '--save', '', ...args],
    'Ready to accept',
  )
  return Object.assign(program, { port, url: `redis://${inUrl(host)}:${port}` })
}

export async function startNats(args = [], host = '127.0.0.1') {
  const port = await freePort()
  const program = await startProgram('nats-server', ['-a', host, '-p', `${port}`, ...args], 'Server is ready')
  return Object.assign(program, { port, url: `nats://${inUrl(host)}:${port}` })
}

/** `kill` also removes its files. `crash` and `start` keep them. `client` pipes text into the server's own shell. */
async function startSqlServer({ install, server, client }, args) {
  const port = await freePort()
  const dir = mkdtempSync(join(tmpdir(), 'craftbus-sql-'))
  // A server that starts deletes every temporary table in its tmpdir, whoever made it.
  const folders = [`--datadir=${join(dir, 'data')}`, `--tmpdir=${dir}`]
  const common = ['--no-defaults', ...folders, `--user=${userInfo().username}`]
  await promisify(execFile)(install[0], [...common, install[1]], { env })
  const listen = ['--bind-address=127.0.0.1', `--port=${port}`, `--socket=${join(dir, 'socket')}`]
  const program = await startProgram(server, [...common, ...listen, ...args], `socket: '${join(dir, 'socket')}`)
  const shell = (input, ...rest) =>
    execFileSync(client, ['--no-defaults', '-uroot', `--socket=${join(dir, 'socket')}`, ...rest], { input }).toString()
  // MariaDB's anonymous accounts would shadow those that tests make, and it lets anyone use `test`.
  shell(`CREATE DATABASE IF NOT EXISTS test; DELETE FROM mysql.user WHERE user = ''; FLUSH PRIVILEGES`)
  return {
    port,
    url: `mysql://root@127.0.0.1:${port}/test`,
    client: (input, database = 'test') => shell(input, database),
    crash: () => program.kill(),
    start: () => program.start(),
    async kill() {
      await program.kill()
      rmSync(dir, { recursive: true, force: true })
    },
  }
}

export function startMariaDb(args = []) {
  const install = ['mariadb-install-db', '--auth-root-authentication-method=normal']
  return startSqlServer({ install, server: 'mariadbd', client: 'mariadb' }, args)
}

/** By its path, since MariaDB installs programs under MySQL's names. */
export function startMySql(args = []) {
  const bin = process.env.MYSQL_BIN ?? fileURLToPath(new URL('../../.cache/mysql/bin', import.meta.url))
  const [server, client] = ['mysqld', 'mysql'].map((name) => join(bin, name))
  const install = [server, '--initialize-insecure']
  return startSqlServer({ install, server, client }, ['--mysqlx=OFF', ...args])
}
