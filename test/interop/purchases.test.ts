// examples/java's Purchases, on a HikariCP pool. Shop.java stands for the game, with a thread of its own.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { beforeAll, expect, onTestFinished, test } from 'vitest'
import { CHANNEL, until } from '../support/basics.ts'
import { purchaseContract } from '../support/purchases.ts'
import { tokenOf } from '../support/relay.ts'
import { ALICE } from '../support/shop.ts'
import { BUILD_CLASS_PATH, inCheckout, javaIn, maven, onJava17, QUICK_JVM } from './java.ts'

const JAVA_17 = javaIn(onJava17().JAVA_HOME)
const SOURCES = ['main/java/example/Purchases.java', 'test/java/example/Shop.java']

let classPath
let shared
let games = 0

// The recipe is compiled by itself, on the oldest Java and with no game API, as a plugin's author would have it.
beforeAll(async () => {
  const dir = mkdtempSync(join(tmpdir(), 'craftbus-shop-'))
  const file = join(dir, 'classpath')
  const libraries = '-DincludeArtifactIds=craftbus,gson,HikariCP,mariadb-java-client,slf4j-api,slf4j-simple'
  await maven(inCheckout('examples/java'), [BUILD_CLASS_PATH, libraries, `-Dmdep.outputFile=${file}`])
  classPath = [dir, readFileSync(file, 'utf8')].join(delimiter)
  const javac = join(dirname(JAVA_17), 'javac')
  await promisify(execFile)(javac, ['-cp', classPath, '-d', dir, ...SOURCES], { cwd: inCheckout('examples/java/src') })
  shared = startJvm()
  return async () => {
    await shared.kill()
    rmSync(dir, { recursive: true })
  }
}, 600_000)

function startJvm(...options) {
  const quiet = [...QUICK_JVM, '-Dorg.slf4j.simpleLogger.defaultLogLevel=error']
  const args = [...quiet, ...options, '-cp', classPath, 'example.Shop']
  const jvm = spawn(JAVA_17, args, { stdio: ['pipe', 'pipe', 'inherit'] })
  const exited = once(jvm, 'close')
  const answers = createInterface(jvm.stdout)[Symbol.asyncIterator]()
  return {
    async open(shop, serverId) {
      const game = games++
      const call = async (...words) => {
        jvm.stdin.write(`${game} ${words.join(' ')}\n`)
        const { value, done } = await answers.next()
        if (done) throw new Error('Shop.java has ended')
        return JSON.parse(value)
      }
      const database = `${shop.url.replace('mysql://root@', 'jdbc:mariadb://')}?user=root`
      await call('open', serverId, database, shop.relay.url, tokenOf('fleet'), CHANNEL, ALICE)
      const commands = ['register', 'join', 'quit', 'stop', 'seen'].map((name) => [name, () => call(name)])
      return { ...Object.fromEntries(commands), call }
    },
    async kill() {
      jvm.kill('SIGKILL')
      await exited
    },
  }
}

async function openGame(shop, serverId) {
  const game = await shared.open(shop, serverId)
  onTestFinished(() => game.call('close'))
  return game
}

async function killMidway(shop) {
  const jvm = startJvm('-Ddoomed=true')
  onTestFinished(jvm.kill)
  const doomed = await jvm.open(shop, 'doomed')
  await doomed.register()
  await doomed.join()
  await until(async () => (await doomed.seen()).tried.length > 0)
  await jvm.kill()
}

const open = purchaseContract({ openGame, killMidway })

async function claimWhileFrozen() {
  const shop = await open({ triggers: false })
  const hub = await shop.game('hub', { register: false })
  await shop.buy('sword')
  await hub.call('joinAndFreeze')
  await until(async () => (await shop.state('sword')) === 'claimed')
  return { shop, hub }
}

// To disable is to wait for `stop()` on the game's thread, and then close the pool.
test.each(['quit', 'disable'])("a %s ahead of the reward on the game's thread puts the row back", async (event) => {
  const { shop, hub } = await claimWhileFrozen()
  await hub.call('thaw', event)
  await shop.putBackBy('hub')
  expect(await hub.quit()).toEqual({ tried: [], problems: [] })
})

test('a game that stays frozen loses its turn, and does not give the reward when it wakes', async () => {
  const { shop, hub } = await claimWhileFrozen()
  await shop.putBackBy('hub')
  await (await shop.game('survival')).join()
  await shop.done('sword')
  await hub.call('thaw', 'join')
  await hub.quit()
  expect(await shop.rewarded()).toEqual(['sword'])
})

test('a game that refuses tasks is reported, and the row goes back', async () => {
  const shop = await open()
  const hub = await shop.game('hub')
  await hub.join()
  await hub.call('refuse')
  await shop.buy('sword')
  await hub.reports('The game refused purchase sword')
  await hub.call('close')
  await shop.putBackBy('hub')
  expect(await shop.rewarded()).toEqual([])
})
