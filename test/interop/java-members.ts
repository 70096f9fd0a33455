import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { type Deferred, deferred } from '../../src/base/timing.ts'
import { JAVA, program } from './java.ts'

/** One JVM, for any number of members. `open` is the Java counterpart of `typeScriptMember`. */
export async function startJvm() {
  const members: { events: string[]; logs: string[] }[] = []
  const calls: Deferred<unknown>[] = []
  const jvm = spawn(JAVA, program('Member'), { stdio: ['pipe', 'pipe', 'inherit'] })
  const exited = once(jvm, 'close')
  const lines = createInterface(jvm.stdout)
  await Promise.race([once(lines, 'line'), exited.then(() => Promise.reject(new Error('Member.java did not start')))])
  lines.on('line', (line) => {
    const { member, event, log, call, value = null, code, message, provisional } = JSON.parse(line)
    if (event) members[member].events.push(event)
    else if (log) members[member].logs.push(log)
    else if (code) calls[call].reject(Object.assign(new Error(message), { code, provisional }))
    else calls[call].resolve(value)
  })

  const command = (member, name, ...args) => {
    const result = deferred<unknown>()
    jvm.stdin.write(`${JSON.stringify({ call: calls.push(result) - 1, member, name, args })}\n`)
    return result.promise
  }

  return {
    open: async (options) => {
      const seen: (typeof members)[number] = { events: [], logs: [] }
      const member = members.push(seen) - 1
      await command(member, 'open', options)
      return { id: options.id, ...seen, call: (name, ...args) => command(member, name, ...args) }
    },
    kill: async () => {
      jvm.kill('SIGKILL')
      await exited
    },
  }
}
