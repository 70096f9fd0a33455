import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { request } from 'node:https'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { pipeline } from 'node:stream'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { stringify } from 'smol-toml'
import { onTestFinished } from 'vitest'
import { Config } from '../../src/daemon/config.ts'
import { Daemon } from '../../src/daemon/daemon.ts'
import { relayLink } from '../../src/index.ts'
import { MAX_TAPS } from '../../src/observe/tap.ts'
import { CHANNEL, freePort, member, recorder, tempDir, until } from './basics.ts'
import { CLI } from './command.ts'

export const ADMIN = 'admin-secret'
export const tokenOf = (name) => `${name}-secret`

/** Writes a config. `servers` maps names to backend ports or tables; `services` is a list of names or a map of tables. */
export async function writeConfig(
  { servers = {}, services = [], link = {}, ...rest } = {},
  path = join(tempDir(), 'craftbus.toml'),
) {
  const table = (server) => ({ listen: 0, ...(typeof server === 'number' ? { backend: server } : server) })
  const entries = Array.isArray(services) ? services.map((name) => [name, {}]) : Object.entries(services)
  const settings = {
    channels: [CHANNEL],
    servers: Object.fromEntries(Object.entries(servers).map(([name, server]) => [name, table(server)])),
    services: Object.fromEntries(entries.map(([name, limits]) => [name, { token: tokenOf(name), ...limits }])),
    link: { listen: await freePort(), 'admin-token': ADMIN, ...link },
    ...rest,
  }
  writeFileSync(path, stringify(settings))
  const linkPort = settings.link.listen
  const url = `ws://127.0.0.1:${linkPort}`
  const http = (route, token, body) =>
    fetch(`http://127.0.0.1:${linkPort}/${route}`, {
      headers: token ? { authorization: `Bearer ${token}` } : {},
      ...(body !== undefined && { method: 'POST', body: typeof body === 'string' ? body : JSON.stringify(body) }),
    })
  return {
    path,
    linkPort,
    url,
    http,
    link: (name) => relayLink(url, { token: tokenOf(name) }),
    service: (name, options) => member(relayLink(url, { token: tokenOf(name) }), name, options),
    /** A member with the token of another section. */
    fleet: (section, name, options) => member(relayLink(url, { token: tokenOf(section) }), name, options),
    rewrite: (next) => writeConfig({ ...next, link: { listen: linkPort, ...next.link } }, path),
  }
}

/** A whole relay inside this process. */
export async function startRelay(settings) {
  const config = await writeConfig(settings)
  const logger = recorder()
  const daemon = new Daemon(new Config(config.path), logger)
  await daemon.start()
  onTestFinished(() => daemon.stop(0))
  const reload = async (next) => daemon.reload(new Config((await config.rewrite(next)).path))
  return { ...config, daemon, logger, reload, port: (name) => daemon.proxy.address(name).port }
}

/** Keeps each response, since `fetch` hangs up on one that is garbage-collected. */
export async function takeEveryTap(relay) {
  for (let taps = 0; taps < MAX_TAPS; taps++) {
    const response = await relay.http('tap', ADMIN)
    onTestFinished(() => response.body.cancel())
  }
}

/** A process that is killed when the test ends. */
export function launch(command, args, options = {}) {
  const child = spawn(command, args, options)
  const running = { child, output: '', exited: once(child, 'close').then(([code]) => code) }
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on('data', (chunk) => {
      running.output += chunk
    })
  }
  running.kill = async () => {
    child.kill('SIGKILL')
    await running.exited
  }
  running.says = async (words) => {
    await until(() => running.output.includes(words) || child.exitCode !== null)
    if (!running.output.includes(words)) throw new Error(`${command} ended without "${words}":\n${running.output}`)
  }
  onTestFinished(running.kill)
  return running
}

/** `craftbus relay`, as operators run it. */
export async function spawnRelay(path, options) {
  const relay = launch(process.execPath, [CLI, 'relay', '--config', path], options)
  await relay.says('craftbus relay ready')
  relay.port = (name) => Number([...relay.output.matchAll(new RegExp(`${name}=\\S+:(\\d+)`, 'g'))].at(-1)[1])
  return relay
}

/** A TCP forwarder that carries about `bytesPerSecond` each way, and holds little itself. */
export async function slowPath(port, bytesPerSecond) {
  const trickle = async function* (chunks) {
    for await (const chunk of chunks) {
      for (let at = 0; at < chunk.length; at += bytesPerSecond / 10) {
        const part = chunk.subarray(at, at + bytesPerSecond / 10)
        await sleep((part.length * 1000) / bytesPerSecond)
        yield part
      }
    }
  }
  const server = createServer((near) => {
    const far = connect(port, '127.0.0.1')
    for (const [from, to] of [
      [near, far],
      [far, near],
    ])
      pipeline(from, trickle, to, () => {})
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => void server.close())
  return `ws://127.0.0.1:${server.address().port}`
}

/** One request to a port that has TLS, whatever its certificate. */
export async function overTls(port, route, token = undefined, body = undefined, options = {}) {
  const headers = { connection: 'close', ...(token && { authorization: `Bearer ${token}` }) }
  const settings = { method: body ? 'POST' : 'GET', headers, rejectUnauthorized: false, ...options }
  const [response] = await once(request(`https://127.0.0.1:${port}/${route}`, settings).end(body), 'response')
  return { status: response.statusCode, body: await text(response) }
}

/** A self-signed certificate for 127.0.0.1. */
export function certificate() {
  const dir = tempDir()
  const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(dir, name))
  const subject = ['-subj', '/CN=localhost', '-addext', 'subjectAltName=IP:127.0.0.1,DNS:localhost']
  execFileSync(
    'openssl',
    ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-days', '2', '-out', cert, '-keyout', key, ...subject],
    { stdio: 'ignore' },
  )
  return { cert, key, ca: readFileSync(cert) }
}
