// The processes under test: starting them, calling them, and reading what they use.
import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { stringify } from 'smol-toml'
import { startProgram } from '../test/support/servers.ts'

/** Long enough for V8 to give back what starting up took, which would otherwise hide what the load takes. */
export const SETTLE_MS = 30_000
export const PATIENCE_MS = 60_000
export const QUIET = { debug() {}, info() {}, warn() {}, error: console.error }
export const CHANNEL = 'bench:sync'
/** The same clock in every process of this machine. */
export const machineMs = () => Number(process.hrtime.bigint()) / 1e6
export const here = (path) => fileURLToPath(new URL(path, import.meta.url))

// Each process that is started has a listener that ends it.
process.setMaxListeners(0)
const scratch = mkdtempSync(join(tmpdir(), 'craftbus-bench-'))
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }))

export function scratchFile(name, text) {
  writeFileSync(join(scratch, name), text)
  return join(scratch, name)
}

export async function until(what, isDone) {
  const deadline = performance.now() + PATIENCE_MS
  while (!isDone()) {
    if (performance.now() > deadline) throw new Error(`Gave up waiting for ${what}`)
    await sleep(5)
  }
}

/** User and system time of all the process's threads. Linux only. */
export function cpuSeconds(pid) {
  const nanoseconds = (task) => Number(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'latin1').split(' ')[0])
  return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + nanoseconds(task), 0) / 1e9
}

const memory = (field) => (pid) =>
  1024 * Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'latin1'))[1])
export const residentBytes = memory('VmRSS')
export const peakResidentBytes = memory('VmHWM')

export const configText = (settings) => stringify({ channels: [CHANNEL], ...settings })

/** The built `craftbus relay`, with nothing switched off. */
export async function startRelay(settings) {
  const config = scratchFile(`${randomUUID()}.toml`, configText(settings))
  const relay = await startProgram(
    process.execPath,
    [here('../dist/cli/main.js'), 'relay', '--config', config],
    'craftbus relay ready',
  )
  const ports = Object.fromEntries(
    [...relay.output.matchAll(/(\w+)=[\d.]+:(\d+)/g)].map(([, name, port]) => [name, Number(port)]),
  )
  return Object.assign(relay, { config, ports, url: `ws://127.0.0.1:${ports.link}` })
}

/** A process whose exported functions can be called from here. The other end calls `serve`. */
export function worker(path) {
  const child = fork(here(path), { serialization: 'advanced' })
  const kill = () => child.kill('SIGKILL')
  process.on('exit', kill)
  const died = once(child, 'exit').then(() => Promise.reject(new Error(`${path} ended`)))
  died.catch(() => process.off('exit', kill))
  const call = async (name, ...args) => {
    child.send({ name, args })
    return (await Promise.race([once(child, 'message'), died]))[0].result
  }
  return { call, kill, pid: child.pid }
}

export function serve(functions) {
  process.on('message', async ({ name, args }) => process.send({ result: await functions[name](...args) }))
}
