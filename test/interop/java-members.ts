import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { delimiter } from 'node:path'
import { createInterface } from 'node:readline'
import { afterAll, beforeAll } from 'vitest'
import { type Deferred, deferred } from '../../src/base/timing.ts'
import { CHANNEL } from '../support/basics.ts'
import { inCheckout, JAVA, maven, source } from './java.ts'

/** install.ts has compiled the client. */
async function classPath() {
  const file = inCheckout(`java/target/classpath-${process.pid}`)
  const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath'
  await maven(inCheckout('java'), [goal, `-Dmdep.outputFile=${file}`, '-DincludeScope=runtime'])
  return [inCheckout('java/target/classes'), readFileSync(file, 'utf8')].join(delimiter)
}

/** One JVM for a test file. Returns the Java counterpart of `typeScriptMember`. */
export function javaMembers() {
  const members: { events: string[]; logs: string[] }[] = []
  const calls: Deferred<unknown>[] = []
  let jvm
  let exited

  const command = (member, name, ...args) => {
    const result = deferred<unknown>()
    jvm.stdin.write(`${JSON.stringify({ call: calls.push(result) - 1, member, name, args })}\n`)
    return result.promise
  }

  beforeAll(async () => {
    jvm = spawn(JAVA, ['-cp', await classPath(), source('Member.java')], { stdio: ['pipe', 'pipe', 'inherit'] })
    exited = once(jvm, 'close')
    const lines = createInterface(jvm.stdout)
    await Promise.race([once(lines, 'line'), exited.then(() => Promise.reject(new Error('Member.java did not start')))])
    lines.on('line', (line) => {
      const { member, event, log, call, value = null, code, message } = JSON.parse(line)
      if (event) members[member].events.push(event)
      else if (log) members[member].logs.push(log)
      else if (code) calls[call].reject(Object.assign(new Error(message), { code }))
      else calls[call].resolve(value)
    })
  }, 600_000)

  afterAll(async () => {
    jvm?.kill('SIGKILL')
    await exited
  })

  return async (options) => {
    const seen: (typeof members)[number] = { events: [], logs: [] }
    const member = members.push(seen) - 1
    await command(member, 'open', { channel: CHANNEL, ...options })
    return { id: options.id, ...seen, call: (name, ...args) => command(member, name, ...args) }
  }
}
