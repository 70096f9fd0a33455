// Stands in for what a real network already has: game servers, players and a running relay.
import { execFileSync, spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import type { AddressInfo, Server as TcpServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import minecraftData from 'minecraft-data'
import mc, { type Client, type Server } from 'minecraft-protocol'

const VERSION = '1.21.4'
const CLI = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url))

/** What an offline-mode server calls her. */
export const aliceUuid = '10920508-d5d8-3eed-93d2-92f193afe7d7'
export const folder = mkdtempSync(join(tmpdir(), 'craftbus-example-'))
export const tokens = { admin: randomUUID(), store: randomUUID(), fleet: randomUUID() }
process.on('exit', () => rmSync(folder, { recursive: true, force: true }))

export const location = process.env.DATABASE_URL || join(folder, 'cosmetics.sqlite')
const CONFIG = `channels = ["myplugin:sync"]
outbox.${process.env.DATABASE_URL ? 'url-env = "DATABASE_URL"' : 'url = "sqlite:cosmetics.sqlite"'}`

const servers = new Map<string, Server>()
/** The relay's port for each server, and for `link`. */
export const ports = new Map<string, number>()

export function startServer(name: string): Server {
  // minecraft-protocol reads the number 0 as "the default port", and passes the text on as "any free port".
  const server = mc.createServer({ host: '127.0.0.1', port: '0' as never, version: VERSION, 'online-mode': false })
  server.on('playerJoin', (client) =>
    client.write('login', { ...minecraftData(VERSION).loginPacket, entityId: client.id }),
  )
  servers.set(name, server)
  return server
}

/** What `craftbus outbox sql` prints. */
export function outboxSql(...options: string[]): string {
  writeFileSync(join(folder, 'craftbus.toml'), CONFIG)
  return execFileSync(process.execPath, [CLI, 'outbox', 'sql', ...options], { cwd: folder, encoding: 'utf8' })
}

/** Returns the function that kills it. Started again, it has the same link port. */
export async function startRelay(): Promise<() => Promise<unknown>> {
  let config = `${CONFIG}
link = { listen = ${ports.get('link') ?? 0}, admin-token = "${tokens.admin}" }
services.store.token = "${tokens.store}"
services.minigames = { token = "${tokens.fleet}", names = ["game-*"] }\n`
  for (const [name, server] of servers) {
    const { socketServer } = server as Server & { socketServer: TcpServer }
    await until(`${name} listens`, () => socketServer.listening)
    config += `servers.${name} = { listen = 0, backend = ${(socketServer.address() as AddressInfo).port} }\n`
  }
  writeFileSync(join(folder, 'craftbus.toml'), config)
  const relay = spawn(process.execPath, [CLI, 'relay'], { cwd: folder, stdio: ['ignore', 'pipe', 'inherit'] })
  process.on('exit', () => relay.kill('SIGKILL'))
  const [ready] = await once(createInterface(relay.stdout), 'line', { signal: AbortSignal.timeout(30_000) })
  for (const [, name, port] of String(ready).matchAll(/(\w+)=[\d.]+:(\d+)/g)) ports.set(name as string, Number(port))
  return () => {
    relay.kill('SIGKILL')
    return once(relay, 'exit')
  }
}

/** A real client, connected through the relay as Velocity would connect it. */
export async function joinServer(username: string, server: string): Promise<Client> {
  const client = mc.createClient({ host: '127.0.0.1', port: ports.get(server), version: VERSION, username })
  await once(client, 'login', { signal: AbortSignal.timeout(30_000) })
  return client
}

/** Whether the relay's own metrics say that this happened at that server. */
export async function relayCounted(server: string, reason: string): Promise<boolean> {
  const metrics = await fetch(`http://127.0.0.1:${ports.get('link')}/metrics`)
  return (await metrics.text()).includes(`name="${server}",reason="${reason}"`)
}

export async function until(what: string, condition: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + 15_000; !(await condition()); await sleep(10)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting until ${what}`)
  }
}
