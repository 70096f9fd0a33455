import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { stringify } from 'smol-toml'
import { startProgram } from '../test/support/servers.ts'

export const ROUNDS = 5
export const CHANNEL = 'bench:sync'
export const here = (path) => fileURLToPath(new URL(path, import.meta.url))

const scratch = mkdtempSync(join(tmpdir(), 'craftbus-bench-'))
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }))

export function scratchFile(name, text) {
  writeFileSync(join(scratch, name), text)
  return join(scratch, name)
}

export const quantile = (values, q) =>
  Float64Array.from(values).sort()[Math.min(values.length - 1, Math.floor(values.length * q))]
export const median = (values) => quantile(values, 0.5)

/** User and system time of all the process's threads. Linux only. */
export function cpuSeconds(pid) {
  const nanoseconds = (task) => Number(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'latin1').split(' ')[0])
  return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + nanoseconds(task), 0) / 1e9
}

export const residentBytes = (pid) =>
  1024 * Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'latin1'))[1])

/** Runs every candidate once a round, in an order that turns, and returns the median of each figure. */
export async function interleaved(candidates, rounds = ROUNDS) {
  const names = Object.keys(candidates)
  const runs = Object.fromEntries(names.map((name) => [name, []]))
  for (let round = 0; round < rounds; round++) {
    for (const index of names.keys()) {
      const name = names[(index + round) % names.length]
      runs[name].push(await candidates[name]())
    }
  }
  const medians = (results) => mapValues(results[0], (_, figure) => median(results.map((result) => result[figure])))
  return mapValues(runs, medians)
}

export const mapValues = (object, map) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]))

export function table(title, rows) {
  console.log(`\n${title}`)
  console.table(
    mapValues(rows, (row) =>
      mapValues(row, (value) => (Number.isInteger(value) ? value : Number(value.toPrecision(3)))),
    ),
  )
}

/** Prints a figure against its target. A miss makes the run exit with 1. */
export function target(what, value, { atMost = Infinity, atLeast = -Infinity }) {
  const met = value <= atMost && value >= atLeast
  if (!met) process.exitCode = 1
  const bound = atMost < Infinity ? `at most ${atMost}` : `at least ${atLeast}`
  console.log(`${met ? 'met   ' : 'MISSED'} ${what}: ${Number(value.toFixed(3))} (${bound})`)
}

/** The built `craftbus relay`, with nothing switched off. */
export async function startRelay(settings) {
  const config = scratchFile('craftbus.toml', stringify({ channels: [CHANNEL], ...settings }))
  const relay = await startProgram(
    process.execPath,
    [here('../dist/cli/main.js'), 'relay', '--config', config],
    'craftbus relay ready',
  )
  const ports = Object.fromEntries(
    [...relay.output.matchAll(/(\w+)=[\d.]+:(\d+)/g)].map(([, name, port]) => [name, Number(port)]),
  )
  return Object.assign(relay, { ports })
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
  return { call, kill }
}

export function serve(functions) {
  process.on('message', async ({ name, args }) => process.send({ result: await functions[name](...args) }))
}
