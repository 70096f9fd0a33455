import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CHANNEL, freePort, tempDir, until } from '../support/basics.ts'
import { joinPlayer, startBackend } from '../support/minecraft.ts'
import { craftbus, launch, startRelay } from '../support/relay.ts'
import { JAVA, source } from './java.ts'

function classPath() {
  const file = join(tempDir(), 'classpath')
  const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath'
  execFileSync('mvn', ['-B', '-q', '-f', source('pom.xml'), goal, `-Dmdep.outputFile=${file}`], { stdio: 'inherit' })
  return readFileSync(file, 'utf8')
}

test('a Minestom server with a real client exchanges messages with a Node backend and a linked service', async () => {
  const port = await freePort()
  const minestom = launch(JAVA, ['-Dstdout.encoding=UTF-8', '-cp', classPath(), source('Backend.java'), `${port}`])
  await minestom.says('listening')
  const lobby = await startBackend('lobby', '1.21.4', { track: true })
  const relay = await startRelay({ servers: { minestom: port, lobby: lobby.port }, services: ['bot'] })
  const bot = await relay.service('bot', { track: true })
  await joinPlayer(relay.port('lobby'))
  const player = await joinPlayer(relay.port('minestom'), '26.1')
  await minestom.says('spawned')
  await minestom.says(`registered ${CHANNEL}`)

  expect(await craftbus(['doctor', '-c', relay.path])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('note not-listening/minestom'),
  })

  player.client.write('custom_payload', { channel: CHANNEL, data: Buffer.from('forged') })
  await until(() => relay.logger.has('a client on minestom'))
  const payloads = ['§aHi 😀', 'é'.repeat(14_000)]
  for (const payload of payloads) {
    lobby.bus.publish('t', payload)
    await minestom.says(`heard t from lobby: ${payload}`)
    bot.bus.publish('t', payload)
    await minestom.says(`heard t from bot: ${payload}`)
    minestom.child.stdin.write(`java ${payload}\n`)
    await until(() => [lobby, bot].every(({ heard }) => heard.includes(`java ${payload}`)))
  }
  expect(minestom.output).not.toContain('malformed')
  expect([player.channels.includes(CHANNEL), player.client.ended]).toEqual([false, false])
}, 600_000)
