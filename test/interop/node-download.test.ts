// How the jar gets its Node on a host that has none. The release comes from a server of the test's own.
import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { delimiter, dirname, join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { freePort, tempDir } from '../support/basics.ts'
import { startJar } from './plugin.ts'
import { JAR } from './plugin-build.ts'

const REAL_NODE = `#!/bin/sh\nexec '${process.execPath}' "$@"\n`

function put(folder, path, text) {
  mkdirSync(dirname(join(folder, path)), { recursive: true })
  writeFileSync(join(folder, path), text, { mode: 0o755 })
  return folder
}

/** A host whose PATH has only an old Node. The jar trusts the test's release, unless `trusted` is false. */
async function host({
  node = REAL_NODE,
  send = (response, file) => response.end(file),
  trusted = true,
  flags = [],
  mirror,
}) {
  const release = put(put(tempDir(), 'node-v24/lib/bin/node', 'not it'), 'node-v24/bin/node', node)
  const file = execFileSync('tar', ['cz', 'node-v24/lib', 'node-v24/bin'], { cwd: release })
  const requests = []
  const server = createServer((request, response) => {
    requests.push(request.url)
    send(response, file)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  const hashes = `version=v24.0.0\nlinux-${process.arch}=${createHash('sha256').update(file).digest('hex')}`
  const classPath = [...(trusted ? [put(tempDir(), 'dev/craftbus/plugin/node-release.properties', hashes)] : []), JAR]
  const cwd = put(
    tempDir(),
    'plugin.properties',
    `node-mirror=${mirror ?? `http://127.0.0.1:${server.address().port}/dist/`}`,
  )
  const env = { PATH: put(tempDir(), 'node', '#!/bin/sh\necho v20.19.5') }
  const start = () =>
    startJar({ cwd, env, args: [...flags, '-cp', classPath.join(delimiter), 'dev.craftbus.plugin.Main'] })
  return { start, requests, kept: () => readdirSync(join(cwd, 'node')) }
}

test('Node is downloaded once, with its progress in the log', async () => {
  const { start, requests, kept } = await host({})
  const first = await start()
  await first.ready()
  expect(first.output).toMatch(/Downloading Node v24.0.0 once, from http:.*Downloading Node: 100%/s)
  first.type('stop')
  await first.exited
  await (await start()).ready()
  expect(requests).toEqual([`/dist/v24.0.0/node-v24.0.0-linux-${process.arch}.tar.gz`])
  expect(kept()).toEqual(['node-v24.0.0'])
})

const cut = (response, file) =>
  response.writeHead(200, { 'content-length': file.length }).write(file.subarray(0, 50), () => response.destroy())

test.each([
  ['altered', { trusted: false }, 'does not have the SHA-256 of the official release'],
  ['cut', { send: cut }, /Cannot download Node .*(cut off after 50 of|Premature EOF)/],
  ['missing', { send: (response) => response.writeHead(404).end() }, /HTTP 404.*set another node-mirror/],
  ['unreachable', { mirror: `http://127.0.0.1:${await freePort()}` }, /refused.*Check that this host reaches/],
])('a download that is %s is not kept, and the log says what to do', async (_, options, message) => {
  const { start, kept } = await host(options)
  const jar = await start()
  await jar.says('The next try is in 300 s')
  expect(jar.output).toMatch(message)
  expect(kept()).toEqual([])
})

test.each([
  ['a Node that cannot run', { node: '\x7fELF' }, /Cannot run .*noexec.*set node in/],
  ['a system with no release', { flags: ['-Dos.arch=riscv64'] }, /no official release .* linux-riscv64. Install Node/],
])('%s gets a message that says what to do', async (_, options, message) => {
  const jar = await (await host(options)).start()
  await jar.says('The next try')
  expect(jar.output).toMatch(message)
})

test('a download that hangs does not hold up a stop', async () => {
  const jar = await (await host({ send() {} })).start()
  await jar.says('Downloading Node')
  jar.type('stop')
  expect(await jar.exited).toBe(0)
  expect(jar.output).not.toContain('Cannot download')
})
