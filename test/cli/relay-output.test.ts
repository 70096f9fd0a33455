// The relay as a process, while nothing reads what it writes.
import { execFileSync } from 'node:child_process'
import { closeSync, constants, openSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { freePort, tempDir, until } from '../support/basics.ts'
import { CLI } from '../support/command.ts'
import { rawBackend, rawJoin } from '../support/raw.ts'
import { launch, spawnRelay, writeConfig } from '../support/relay.ts'

const PAUSE_TERMINAL = '\x13'

/** A pipe with no room for another byte. Its reader never reads. */
function fullPipe() {
  const path = join(tempDir(), 'pipe')
  execFileSync('mkfifo', [path])
  const fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK)
  onTestFinished(() => closeSync(fd))
  expect(() => {
    for (;;) writeSync(fd, Buffer.alloc(4096))
  }).toThrow(/EAGAIN/)
  return fd
}

async function oneServer() {
  const [backend, listen] = [await rawBackend(), await freePort()]
  const servers = { hub: { listen, backend: backend.port } }
  const config = await writeConfig({ servers })
  const answers = (...request) =>
    until(() =>
      config.http(...request).then(
        ({ ok }) => ok,
        () => false,
      ),
    )
  return {
    args: [CLI, 'relay', '--config', config.path],
    path: config.path,
    ready: () => answers('healthz'),
    visit: async () => (await rawJoin(listen, backend)).client.socket.destroy(),
    /** Makes the relay log this many warnings, then a reload, and waits until it has. */
    async makeNoise({ child }, lines) {
      await config.rewrite({ servers, link: { 'admin-token': 'next' } })
      child.stdin.write(`${'?\n'.repeat(lines)}reload\n`)
      await answers('publish', 'next', { type: 't', payload: '' })
    },
  }
}

test('with a full pipe, players join and a stop ends the relay', async () => {
  const { args, ready, visit } = await oneServer()
  const pipe = fullPipe()
  const relay = launch(process.execPath, args, { stdio: ['pipe', pipe, pipe] })
  await ready()
  await visit()
  relay.child.kill('SIGTERM')
  expect(await relay.exited).toBe(0)
})

test('a stop ends the relay though another process has made its full pipe blocking', async () => {
  const { args, ready, visit } = await oneServer()
  const pipe = fullPipe()
  const relay = launch(process.execPath, args, { stdio: ['pipe', pipe, pipe] })
  await ready()
  // Node makes a child's standard streams blocking, for all who share them.
  await launch('true', [], { stdio: ['ignore', pipe, 'ignore'] }).exited
  await visit()
  relay.child.kill('SIGTERM')
  await relay.exited
  expect(relay.child.signalCode).toBe('SIGKILL')
})

test('with a pipe that its reader closed, a stop ends the relay', async () => {
  const { path, makeNoise, visit } = await oneServer()
  const relay = await spawnRelay(path)
  relay.child.stdout.destroy()
  await makeNoise(relay, 10)
  await visit()
  relay.child.kill('SIGTERM')
  expect(await relay.exited).toBe(0)
})

test.each(['a port in use', 'a missing config'])('%s ends the relay, though both pipes are full', async (fault) => {
  const { path } = await writeConfig({ link: { listen: (await rawBackend()).port } })
  const args = [CLI, 'relay', '--config', fault === 'a port in use' ? path : `${path}.missing`]
  expect(await launch(process.execPath, args, { stdio: ['pipe', fullPipe(), fullPipe()] }).exited).toBe(2)
})

test.runIf(process.platform === 'linux')('on a paused terminal, players join and a stop ends the relay', async () => {
  const { args, makeNoise, visit } = await oneServer()
  const warnOnInput = `data:text/javascript,process.stdin.once("resume",()=>process.stdin.on("data",()=>process.emitWarning("typed")))`
  const command = [process.execPath, '--import', warnOnInput, ...args].map((word) => `'${word}'`).join(' ')
  const terminal = launch('script', ['-qefc', `exec setpriv --pdeathsig KILL ${command}`, '/dev/null'])
  await terminal.says('craftbus relay ready')
  terminal.child.stdin.write(PAUSE_TERMINAL)
  await makeNoise(terminal, 10)
  await visit()
  terminal.child.stdin.write('stop\n')
  expect(await terminal.exited).toBe(0)
  expect(terminal.output).not.toContain('Reloaded')
})

test('every line is written or counted, once output moves again', async () => {
  const { path, makeNoise } = await oneServer()
  const relay = await spawnRelay(path)
  relay.child.stdout.pause()
  const warnings = 70_000
  await makeNoise(relay, warnings)
  relay.child.stdout.resume()
  await relay.says('log lines while standard output was not read')
  const dropped = Number(/Dropped (\d+) log lines/.exec(relay.output)[1])
  expect(relay.output.match(/Unknown command/g).length + dropped).toBe(warnings + 1)
  relay.child.stdin.write('stop\n')
  await relay.says('craftbus relay stopped')
})
