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
import { TABLE } from './database.ts'

const VERSION = '1.21.4'
const LOCAL = { host: '127.0.0.1', version: VERSION, validateChannelProtocol: false }
const CLI = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url))

/** What an offline-mode server calls her. */
export const aliceUuid = '10920508-d5d8-3eed-93d2-92f193afe7d7'
export const folder = mkdtempSync(join(tmpdir(), 'craftbus-example-'))
export const tokens = { admin: randomUUID(), store: randomUUID(), fleet: randomUUID() }
process.on('exit', () => rmSync(folder, { recursive: true, force: true }))

/** The story stops the relay on purpose, so the buses' warnings about that are left out. */
export const logger = { debug() {}, info() {}, warn() {}, error: console.error }

export const location = process.env.DATABASE_URL || join(folder, 'cosmetics.sqlite')
const CONFIG = `channels = ["myplugin:sync"]
outbox.${process.env.DATABASE_URL ? 'url-env = "DATABASE_URL"' : 'url = "sqlite:cosmetics.sqlite"'}
outbox.tables = [{ table = "${TABLE}", key = "uuid", type = "selection-changed" }]`

const backends = new Map<string, Server>()
/** The port at which players reach each server, and the relay's `link`. */
export const ports = new Map<string, number>()

function createServer(): Server {
  // minecraft-protocol reads the number 0 as "the default port", and passes the text on as "any free port".
  const server = mc.createServer({ ...LOCAL, port: '0' as never, 'online-mode': false })
  server.on('playerJoin', (client) =>
    client.write('login', { ...minecraftData(VERSION).loginPacket, entityId: client.id }),
  )
  return server
}

async function portOf(server: Server): Promise<number> {
  const { socketServer } = server as Server & { socketServer: TcpServer }
  await until('a server listens', () => socketServer.listening)
  return (socketServer.address() as AddressInfo).port
}

/** Players reach it through the relay. */
export function startBackend(name: string): Server {
  const server = createServer()
  backends.set(name, server)
  return server
}

/** Players reach it directly. */
export async function startServer(name: string): Promise<Server> {
  const server = createServer()
  ports.set(name, await portOf(server))
  return server
}

/** Runs `craftbus outbox install`. */
export function installOutbox(): void {
  writeFileSync(join(folder, 'craftbus.toml'), CONFIG)
  execFileSync(process.execPath, [CLI, 'outbox', 'install'], { cwd: folder })
}

/** Returns the function that ends it. Started again, it has the same link port. */
export async function startRelay(): Promise<(signal: 'SIGTERM' | 'SIGKILL') => Promise<unknown>> {
  let config = `${CONFIG}
link = { listen = ${ports.get('link') ?? 0}, admin-token = "${tokens.admin}" }
services.store.token = "${tokens.store}"
services.servers = { token = "${tokens.fleet}", names = ["hub", "survival"] }\n`
  for (const [name, server] of backends)
    config += `servers.${name} = { listen = 0, backend = ${await portOf(server)} }\n`
  writeFileSync(join(folder, 'craftbus.toml'), config)
  const relay = spawn(process.execPath, [CLI, 'relay'], { cwd: folder, stdio: ['ignore', 'pipe', 'inherit'] })
  process.on('exit', () => relay.kill('SIGKILL'))
  const [ready] = await once(createInterface(relay.stdout), 'line', { signal: AbortSignal.timeout(30_000) })
  for (const [, name, port] of String(ready).matchAll(/(\w+)=[\d.]+:(\d+)/g)) ports.set(name as string, Number(port))
  return (signal) => {
    relay.kill(signal)
    return once(relay, 'exit')
  }
}

interface Player extends Client {
  type(command: string): void
  /** Waits for a line of chat. */
  reads(pattern: RegExp): Promise<string | undefined>
}

/** A real client, connected as Velocity would connect it. */
export async function joinServer(username: string, server: string): Promise<Player> {
  const client = mc.createClient({ ...LOCAL, port: ports.get(server), username })
  const chat: string[] = []
  client.on('system_chat', ({ content }) => void chat.push(content.value))
  await once(client, 'login', { signal: AbortSignal.timeout(30_000) })
  return Object.assign(client, {
    type: (command: string) => client.write('chat_command', { command }),
    async reads(pattern: RegExp) {
      await until(`${username} reads ${pattern}`, () => chat.some((line) => pattern.test(line)))
      return chat.find((line) => pattern.test(line))
    },
  })
}

let scenes = 0

/** `play` returns what came of the scene. */
export async function scene(heading: string, play: () => Promise<string>): Promise<void> {
  console.log(`\n${++scenes}. ${heading}`)
  console.log(`   ${await play()}`)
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
