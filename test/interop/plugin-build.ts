// The proxy plugin's build, for the tests and the benchmarks.
import { execFile } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { delimiter } from 'node:path'
import { promisify } from 'node:util'
import { CHECK_AND_LIST, inCheckout } from './java.ts'

const { version } = JSON.parse(readFileSync(inCheckout('package.json'), 'utf8'))
export const JAR = inCheckout(`plugin/target/craftbus-plugin-${version}.jar`)

export async function buildPlugin(env = process.env) {
  await promisify(execFile)('npm', ['run', 'build:plugin', '--', ...CHECK_AND_LIST], { cwd: inCheckout(''), env })
}

/** Runs the proxy in plugin/src/test, which describes its arguments. */
export function testProxyArguments(...args) {
  const libraries = readFileSync(inCheckout('plugin/target/classpath'), 'utf8')
  const classPath = [JAR, inCheckout('plugin/target/test-classes'), libraries].join(delimiter)
  return ['-cp', classPath, 'dev.craftbus.plugin.TestProxy', ...args.map(String)]
}

/** The id of the relay that the JVM with this id has started. */
export function relayOf(pid) {
  const threads = readdirSync(`/proc/${pid}/task`)
  return Number(threads.map((thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, 'utf8')).join(''))
}
