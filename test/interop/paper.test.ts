// examples/paper, built by its own pom.xml, on the mock in paper/. That has Folia's threads and Paper's order of events.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { createInterface } from 'node:readline'
import Sqlite from 'libsql'
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { numbers, tempDir, until } from '../support/basics.ts'
import { launch, startRelay, tokenOf } from '../support/relay.ts'
import { startMariaDb } from '../support/servers.ts'
import { CHECK_AND_LIST, inCheckout, JAVA, maven, QUICK_JVM } from './java.ts'

const [MOCK, EXAMPLE] = ['test/interop/paper', 'examples/paper'].map(inCheckout)

beforeAll(async () => {
  await maven(MOCK, ['install', ...CHECK_AND_LIST])
  await maven(EXAMPLE, ['spotless:check', 'package', '-P!papermc', '-Dpaper.version=craftbus-mock'])
}, 600_000)

function launchPaper(cwd) {
  const jars = [join(EXAMPLE, 'target/craftbus-example.jar'), join(MOCK, 'target/classes')]
  const classPath = [...jars, readFileSync(join(MOCK, 'target/classpath'), 'utf8')].join(delimiter)
  return launch(JAVA, [...QUICK_JVM, '--enable-native-access=ALL-UNNAMED', '-cp', classPath, 'mock.MockPaper'], { cwd })
}

async function startPaper(cwd = tempDir()) {
  const jvm = launchPaper(cwd)
  const lines = createInterface(jvm.child.stdout)[Symbol.asyncIterator]()
  const next = async () => (await lines.next()).value ?? Promise.reject(new Error(jvm.output))
  await next()
  /** Resolves with what the player has after the last of the steps. */
  const play = async (name, ...steps) => {
    let shown
    for (const step of steps) {
      jvm.child.stdin.write(`${name} ${step}\n`)
      shown = JSON.parse(await next())
    }
    return shown
  }
  const sees = (name, expected, step = 'looks') =>
    expect.poll(() => play(name, step), { timeout: 40_000, interval: 10 }).toMatchObject(expected)
  const enter = async (name, items = []) => {
    await play(name, 'joins')
    await sees(name, { isLent: true, items })
  }
  const stop = async () => {
    jvm.child.stdin.end()
    await jvm.exited
    expect(jvm.output).not.toMatch(/SEVERE|Exception/)
  }
  return { jvm, cwd, play, sees, enter, stop }
}

describe('on a single server', () => {
  test('it enables with no set-up, and hats, coins and items outlast a restart', async () => {
    const paper = await startPaper()
    await paper.enter('alex')
    await paper.enter('sam')
    await paper.play('alex', '/hat crown', '/msg SAM nice <b>hat', 'finds sword shield', 'holds')
    await paper.sees('alex', { listName: '[crown] alex', chat: ['You whisper to sam: nice <b>hat'] })
    await paper.sees('sam', { chat: ['alex whispers: nice <b>hat'] })
    const { chat } = await paper.play('sam', '/msg nobody hi', '/hat')
    expect(chat.slice(1)).toEqual(['nobody is not online', 'usage'])
    await paper.sees('sam', { chat: expect.arrayContaining(['You have only 100 coins']) }, '/pay alex 101')
    const refused = await paper.play('sam', '/pay alex -5', '/pay alex 0', '/pay nobody 5', '/pay alex 30')
    expect(refused.chat.slice(-4)).toEqual([
      'usage',
      'usage',
      'nobody is not online',
      'You pay alex 30 coins, and have 70',
    ])
    await paper.stop()
    expect(paper.jvm.output.match(/INFO.*/g)).toEqual([expect.stringContaining('runs on this server alone')])

    const again = await startPaper(paper.cwd)
    await again.enter('alex', ['sword', 'shield'])
    await again.sees('alex', { listName: '[crown] alex' })
    await again.sees('alex', { chat: expect.arrayContaining(['You have only 130 coins']) }, '/pay alex 999')
  })

  test('a craftbus.properties that is wrong keeps it from enabling', async () => {
    const cwd = tempDir()
    writeFileSync(join(cwd, 'craftbus.properties'), 'url=nowhere')
    await launchPaper(cwd).says('craftbus.properties, line 1: url is wrong')
  })

  test('a quit keeps what is on the cursor and in the grid, also from an open chest', async () => {
    const paper = await startPaper()
    await paper.enter('alex')
    await paper.play('alex', 'finds log gem', 'crafts', 'holds', 'quits')
    await paper.enter('alex', ['gem', 'log'])
    await paper.play('alex', 'opens', 'holds', 'quits')
    await paper.enter('alex', ['gem', 'log'])
    await paper.sees('alex', { ground: [] })
    await paper.stop()
  })

  test("the copy that a crash leaves in a player's file is not added to the database's items", async () => {
    const paper = await startPaper()
    await paper.enter('alex')
    await paper.play('alex', 'finds sword', 'is-backed-up', 'finds shield', 'quits', 'is-rolled-back')
    await paper.enter('alex', ['sword', 'shield'])
    await paper.stop()
  })

  test('items are saved every minute, so a killed server has them', async () => {
    const paper = await startPaper()
    await paper.enter('alex')
    await paper.play('alex', 'waits 1200', 'finds sword', 'waits 1200')
    const db = new Sqlite(join(paper.cwd, 'plugins/CraftbusExample/players.db'), { timeout: 10_000 })
    onTestFinished(() => void db.close())
    await until(() => db.prepare("SELECT 1 FROM example_items WHERE CAST(items AS TEXT) LIKE 'sword%'").get())
    await paper.jvm.kill()
    await (await startPaper(paper.cwd)).enter('alex', ['sword'])
  })

  test('items that this Minecraft cannot read get their player kicked, and stay in the database', async () => {
    const paper = await startPaper()
    await paper.enter('alex')
    await paper.play('alex', 'finds future-sword', 'quits')
    for (const visits of [1, 2]) {
      await paper.play('alex', 'joins')
      await paper.sees('alex', { kicks: Array(visits).fill('alex: Your items could not be loaded') })
    }
  })
})

test('on a network, hats, whispers, coins and items follow a player, and no item is lost or doubled', async () => {
  const database = await startMariaDb()
  onTestFinished(() => database.kill())
  const relay = await startRelay({ channels: ['example:sync'], services: { fleet: { names: ['*'] } } })
  const { host, pathname, username, password } = new URL(database.url)
  const [hub, game] = await Promise.all(
    ['hub', 'game'].map((id) => {
      const cwd = tempDir()
      writeFileSync(join(cwd, 'craftbus.properties'), `url=${relay.url}\ntoken=${tokenOf('fleet')}\nserver-id=${id}`)
      mkdirSync(join(cwd, 'plugins/CraftbusExample'), { recursive: true })
      const jdbc = `jdbc:mysql://${host}${pathname}?user=${username}&password=${password}`
      writeFileSync(join(cwd, 'plugins/CraftbusExample/config.yml'), `database: ${jdbc}`)
      return startPaper(cwd)
    }),
  )
  await hub.enter('alex')
  await game.enter('sam')
  await hub.sees('alex', { chat: expect.arrayContaining(['You whisper to sam: hi']) }, '/msg sam hi')
  await game.sees('sam', { chat: expect.arrayContaining(['alex whispers: hi']) })
  await hub.sees('alex', { chat: expect.arrayContaining(['You pay sam 60 coins, and have 40']) }, '/pay sam 60')
  await game.sees('sam', { chat: expect.arrayContaining(['You get 60 coins, and have 160']) })

  // The proxy connects them to the next server before the last has seen them quit.
  await hub.play('alex', 'finds log gem sword', 'crafts', 'holds')
  await game.enter('alex', ['gem', 'log', 'sword'])
  await hub.sees('alex', { items: [], grid: [], cursor: '', isLent: false })
  await game.play('alex', '/hat crown')
  await hub.sees('alex', { listName: '[crown] alex' })

  // The switch fails after all, and meanwhile they have picked something up.
  await game.play('alex', 'quits')
  await hub.play('alex', 'finds apple')
  await hub.sees('alex', { items: ['gem', 'log', 'sword', 'apple'] }, 'waits 100')

  await hub.play('alex', `finds ${numbers(32).join(' ')}`, 'quits')
  await game.play('alex', 'finds bone', 'saves')
  await game.enter('alex', ['gem', 'log', 'sword', 'apple', ...numbers(32)])
  await game.sees('alex', { ground: ['bone'] })
  await hub.sees('alex', { ground: [] })
  await Promise.all([hub.stop(), game.stop()])
})

test('the docs quote the example as it is', () => {
  const plain = (code) => code.replace(/\s+/g, ' ').trim()
  const folder = join(EXAMPLE, 'src/main/java/example')
  const source = plain(
    readdirSync(folder)
      .map((name) => readFileSync(join(folder, name), 'utf8'))
      .join(),
  )
  const quotes = [...readFileSync(inCheckout('docs/paper.md'), 'utf8').matchAll(/^```java\n(.*?)^```/gms)]
  expect(quotes.length).toBeGreaterThan(1)
  for (const [, quote] of quotes) expect(source).toContain(plain(quote))
})
