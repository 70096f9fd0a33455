// The plugin's jar as a server of its own.
import { execFileSync } from 'node:child_process'
import { appendFileSync, existsSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { isListening } from '../../src/base/ports.ts'
import { PAGE_PATHS } from '../../src/observe/page-files.ts'
import { CHANNEL, numbers, tempDir, until } from '../support/basics.ts'
import { openMysql } from '../support/outbox.ts'
import { launch, overTls } from '../support/relay.ts'
import { startMariaDb } from '../support/servers.ts'
import { JAVA, program } from './java.ts'
import { startJar } from './plugin.ts'
import { JAR, relayOf } from './plugin-build.ts'

test('the jar is under 4 MB, serves both proxies, and holds no class of theirs', () => {
  expect(statSync(JAR).size).toBeLessThan(4_000_000)
  const entries = execFileSync(JAVA.replace(/java$/, 'jar'), ['tf', JAR], { encoding: 'utf8' }).split('\n')
  expect(entries).toEqual(expect.arrayContaining(['bungee.yml', 'velocity-plugin.json']))
  expect(entries.filter((entry) => entry.endsWith('.class') && !entry.startsWith('dev/craftbus/plugin/'))).toEqual([])
})

test('in an empty folder, two paired servers talk in Java and Node, and the console shows no token', async () => {
  const jar = await startJar()
  await jar.ready()
  const [hub, game] = [await jar.pair('hub'), await jar.pair('game-1')]
  expect(hub.url).toBe(`wss://127.0.0.1:${jar.port}`)
  const node = await game.link()
  // The certificate does not name this address.
  const env = { ...process.env, CRAFTBUS_URL: `wss://127.0.0.9:${jar.port}` }
  const java = launch(JAVA, program('Echo'), { cwd: hub.folder, env })
  await java.says('linked')
  node.bus.publish('t', 'hat')
  await until(() => node.heard.includes('hub heard hat'))

  for (const command of ['craftbus doctor', 'page', 'reload', 'nonsense']) jar.type(command)
  for (const answer of ['Nothing found', `:${jar.port}/ in a browser`, 'Reloaded', 'Unknown command'])
    await jar.says(answer)
  for (const token of [hub.token, jar.config().link['admin-token']]) expect(jar.output).not.toContain(token)
  for (const path of PAGE_PATHS) {
    const route = path.replace('assets/index.html', '').replace('assets/', '').replace('dist/', 'js/')
    expect((await overTls(jar.port, route)).status, route).toBe(200)
  }
})

test("a Java member can have the relay's certificate as its ca-file", async () => {
  const jar = await startJar()
  await jar.ready()
  const { folder } = await jar.pair('hub')
  const file = join(folder, 'craftbus.properties')
  writeFileSync(file, readFileSync(file, 'utf8').replace(/fingerprint=.*/, 'ca-file=../../craftbus.crt'))
  await launch(JAVA, program('Echo'), { cwd: folder }).says('linked')
})

test('a Java member refuses a relay with another fingerprint, and says so', async () => {
  const jar = await startJar()
  await jar.ready()
  const { folder, fingerprint } = await jar.pair('hub')
  const java = launch(JAVA, program('Echo'), {
    cwd: folder,
    env: { ...process.env, CRAFTBUS_FINGERPRINT: 'ab'.repeat(32) },
  })
  await java.says(`has the fingerprint ${fingerprint}, which is not the one that was given`)
  expect(java.output).not.toContain('linked')
})

test.each([
  ['"stop"', (jar) => jar.type('stop')],
  ['SIGTERM', (jar) => jar.child.kill('SIGTERM')],
  ['SIGKILL', (jar) => jar.child.kill('SIGKILL')],
])('after %s the relay has stopped too, and the next start loses no message', async (_, end) => {
  const jar = await startJar()
  await jar.ready()
  const [hub, game] = [await (await jar.pair('hub')).link(), await (await jar.pair('game')).link()]
  const gaps = game.gaps.length
  const sent = numbers(200)
  for (const payload of sent.slice(0, 100)) hub.bus.publish('t', payload)
  end(jar)
  await jar.exited
  await until(() => existsSync(join(jar.cwd, 'craftbus.state')))
  expect(await isListening({ host: '127.0.0.1', port: jar.port })).toBe(false)
  for (const payload of sent.slice(100)) hub.bus.publish('t', payload)
  await startJar(jar)
  await until(() => game.heard.length >= sent.length)
  expect({ heard: game.heard, newGaps: game.gaps.slice(gaps) }).toEqual({ heard: sent, newGaps: [] })
})

test('a relay that is killed is started again, later each time, and its heap is capped', async () => {
  const jar = await startJar()
  for (const [round, seconds] of [1, 2].entries()) {
    await until(() => jar.output.split('craftbus relay ready').length > round + 1)
    expect(readFileSync(`/proc/${relayOf(jar.child.pid)}/cmdline`, 'utf8')).toContain('--max-old-space-size=192')
    process.kill(relayOf(jar.child.pid), 'SIGKILL')
    await jar.says(`The relay ended with the code 137. The next try is in ${seconds} s`)
  }
})

test.each([
  ['craftbus.toml', '[link]\nprivte = true', 'line 2: link.privte: unknown key', '[link]\nprivate = true'],
  ['plugin.properties', 'heap=64', 'has the unknown key heap', '\ufeff# mine\r\nheap-mb = 64 \r\n'],
  ['plugin.properties', 'node=C:\\no\\node.exe', 'C:\\no\\node.exe: ', `node="${process.execPath}"`],
])(
  'with %s as %j the log names the cause, and "reload" starts the relay once it is mended',
  async (name, wrong, cause, right) => {
    const cwd = tempDir()
    writeFileSync(join(cwd, name), wrong)
    const jar = await startJar({ cwd })
    await jar.says(cause)
    await jar.says('The next try')
    writeFileSync(join(cwd, name), right)
    jar.type('reload')
    await jar.ready()
  },
)

test('"outbox install" in the console makes a MySQL table announce its changes', async () => {
  const server = await startMariaDb()
  onTestFinished(() => server.kill())
  const { url, run } = openMysql(server)
  await run('CREATE TABLE hats (uuid VARCHAR(36) PRIMARY KEY, hat TEXT)')
  const jar = await startJar()
  await jar.ready()
  const hub = await (await jar.pair('hub')).link()
  const table = `table = "hats"\nkey = "uuid"\ntype = "t"\nchannel = "${CHANNEL}"`
  appendFileSync(join(jar.cwd, 'craftbus.toml'), `[outbox]\nurl = "${url}"\n[[outbox.tables]]\n${table}\n`)
  jar.type('outbox install')
  await jar.says('Reading the outbox')
  await run("INSERT INTO hats VALUES ('alex', 'crown')")
  await until(() => hub.heard.includes('alex'))
})
