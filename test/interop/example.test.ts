// examples/java, with the real relay, a real client connected directly, and a Node store on the same database.
import { join } from 'node:path'
import { beforeAll, expect, onTestFinished, test } from 'vitest'
import { openDatabase } from '../../examples/database.ts'
import { SyncedCache } from '../../src/index.ts'
import { freePort, tempDir, until } from '../support/basics.ts'
import { connectPlayer } from '../support/minecraft.ts'
import { launch, spawnRelay, tokenOf, writeConfig } from '../support/relay.ts'
import { inCheckout, JAVA, maven, QUICK_JVM } from './java.ts'

const TYPE = 'selection-changed'
const ABSENT = '069a79f4-44e9-4726-a5be-fca90e38aaf5'

beforeAll(() => maven(inCheckout('examples/java'), ['verify']), 600_000)

async function startNetwork() {
  const config = await writeConfig({ services: { servers: { names: ['hub'] }, store: {} } })
  const relay = await spawnRelay(config.path)
  const file = join(tempDir(), 'hats.db')
  const db = await openDatabase(file)
  onTestFinished(db.close)
  const { bus } = await config.service('store')
  const selections = new SyncedCache(bus, { type: TYPE, loadMany: db.readAll })
  onTestFinished(() => selections.close())

  const port = await freePort()
  const settings = { CRAFTBUS_URL: config.url, CRAFTBUS_TOKEN: tokenOf('servers'), JDBC_URL: `jdbc:sqlite:${file}` }
  const server = launch(JAVA, [...QUICK_JVM, '-jar', inCheckout('examples/java/target/hats.jar')], {
    env: { ...process.env, ...settings, CRAFTBUS_SERVER_ID: 'hub', PORT: `${port}` },
  })
  await server.says('Listening on')
  await server.says('Linked as hub')
  return { config, relay, db, bus, selections, server, port }
}

async function visit(port) {
  const { client, joined, quit } = connectPlayer(port, '26.1', { username: 'Alex' })
  const chat = []
  client.on('system_chat', ({ content }) => chat.push(JSON.stringify(content)))
  await joined
  /** Waits for a line that came after the last one waited for. */
  const reads = async (text) => {
    const position = () => chat.findIndex((line) => line.includes(text))
    await until(() => position() >= 0)
    chat.splice(0, position() + 1)
  }
  return { client, quit, reads, types: (command) => client.write('chat_command', { command }) }
}

test('an empty server sends, receives and answers, and says goodbye when it stops', async () => {
  const { db, bus, selections, server } = await startNetwork()
  const [heard, gaps] = [[], []]
  bus.subscribe(TYPE, ({ origin, payload }) => heard.push([origin, payload]))

  await selections.update(ABSENT, () => db.write(ABSENT, 'crown'))
  await server.says(`store changed ${ABSENT}`)
  expect(await selections.get(ABSENT)).toBe('crown')

  server.child.stdin.write(`hat dragon ${ABSENT}\n`)
  await until(() => heard.length > 0)
  expect(heard).toEqual([['hub', ABSENT]])
  expect(await selections.get(ABSENT)).toBe('dragon')
  expect(await bus.request('hub', 'online', '')).toBe('0')

  bus.on('gap', (gap) => gaps.push(gap))
  server.child.kill('SIGTERM')
  await until(() => !bus.members().includes('hub'))
  expect(gaps).toEqual([])
}, 120_000)

test('killing the relay kicks nobody, and a change saved while it was down shows after it returns', async () => {
  const { config, relay, db, bus, selections, port } = await startNetwork()
  const alex = await visit(port)
  const { uuid } = alex.client
  selections.pin(uuid)
  await selections.update(uuid, () => db.write(uuid, 'crown'))
  await alex.reads('You wear the crown')

  await relay.kill()
  await until(() => !bus.connected)
  alex.types(`hat crown ${ABSENT}`) // only the console may name a player
  alex.types('hat pumpkin')
  await alex.reads('You wear the pumpkin')
  expect([...(await db.readAll([ABSENT])).values()]).toEqual([])
  // Nobody ever announces this one, so only the server's own gap can reveal it.
  await db.write(uuid, 'dragon')

  await spawnRelay(config.path)
  await alex.reads('You wear the dragon')
  await until(() => selections.peek(uuid)?.value === 'dragon' && bus.members().includes('hub'))
  expect([alex.client.ended, await bus.request('hub', 'online', '')]).toEqual([false, '1'])

  alex.quit()
  await until(async () => (await bus.request('hub', 'online', '')) === '0')
  await (await visit(port)).reads('You wear the dragon')
}, 120_000)
