import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { format } from 'node:util'
import { vi } from 'vitest'
import { runCommand } from '../../src/cli/program.ts'

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url))

/** The built command as a process. Starting one takes a third of a second, so it is for tests of how it starts and ends. */
export function spawnCraftbus(args, options = {}) {
  return new Promise((resolve) => {
    const child = execFile(process.execPath, [CLI, ...args], options, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    )
    child.stdin.end()
  })
}

let lastCommand = Promise.resolve()

/** The command inside this process. It borrows the process's folder, output and exit code, so commands take turns. */
export function craftbus(args, { cwd = process.cwd() } = {}) {
  const command = lastCommand.then(() => borrowProcess(args, cwd))
  lastCommand = command.catch(() => {})
  return command
}

async function borrowProcess(args, cwd) {
  const home = process.cwd()
  const output = { stdout: '', stderr: '' }
  const spies = Object.entries({ stdout: 'log', stderr: 'error' }).flatMap(([stream, method]) => {
    const write = (text) => {
      output[stream] += text
      return true
    }
    return [
      vi.spyOn(process[stream], 'write').mockImplementation(write),
      vi.spyOn(console, method).mockImplementation((...parts) => write(`${format(...parts)}\n`)),
    ]
  })
  try {
    process.chdir(cwd)
    await runCommand(args)
    return { code: process.exitCode ?? 0, ...output }
  } finally {
    process.exitCode = undefined
    process.chdir(home)
    for (const spy of spies) spy.mockRestore()
  }
}

/** What `craftbus outbox sql` prints. */
export async function outboxSql(path, ...args) {
  const { code, stdout, stderr } = await craftbus(['outbox', 'sql', '--config', path, ...args])
  if (code !== 0) throw new Error(stderr)
  return stdout
}
