// Links and players on one port of a proxy that runs on real Netty.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect as connectTls } from 'node:tls'
import mc from 'minecraft-protocol'
import { describe, expect, onTestFinished, test } from 'vitest'
import { freePort, numbers, tempDir, until } from '../support/basics.ts'
import { joinPlayer, roundTrip, startServer } from '../support/minecraft.ts'
import { overTls } from '../support/relay.ts'
import { startProxy } from './plugin.ts'
import { relayOf } from './plugin-build.ts'

async function serve(handler) {
  const server = createServer((socket) => handler(socket.on('error', () => {}))).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => void server.close())
  return server.address().port
}

function dial(port, options) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true, ...options }).on('error', () => {})
  onTestFinished(() => void socket.destroy())
  return socket
}

/** A way to `port` that first writes `header`, and then the caller's first three bytes one at a time. */
const through = (port, header = '') =>
  serve(async (near) => {
    const far = dial(port)
    await once(near, 'readable')
    for (const part of [header, near.read(1), near.read(1), near.read(1)]) {
      far.write(part)
      await sleep(30)
    }
    near.pipe(far).pipe(near)
  })

const setUps = ({ output }) => output.split('set up a connection').length - 1

describe.each([
  ['after its set-up, as on Velocity', []],
  ['before its set-up, as on BungeeCord', ['before']],
])('when a connection is sorted %s', (_, words) => {
  test('a player and a ping share the port with links, and the player keeps no handler of ours', async () => {
    const backend = await startServer()
    const proxy = await startProxy(backend.port, words)
    await proxy.ready()
    const paired = await proxy.pair('hub')
    expect(paired.url).toBe(`wss://127.0.0.1:${proxy.port}`)
    const hub = await paired.link(`wss://127.0.0.1:${await through(proxy.port)}`)
    const game = await (await proxy.pair('game')).link()
    if (words.includes('before')) expect(setUps(proxy), "the proxy's throttle sees no link").toBe(0)

    const player = await joinPlayer(await through(proxy.port))
    const sent = numbers(300, 'x'.repeat(20_000))
    for (const payload of sent) hub.bus.publish('t', payload)
    await roundTrip(backend.server, player)
    await until(() => game.heard.length === sent.length)
    expect(game.heard).toEqual(sent)
    expect((await mc.ping({ host: '127.0.0.1', port: proxy.port, version: '1.21.4' })).players.online).toBe(1)
    expect(proxy.output.match(/^player from .*/gm)).toEqual(
      Array(2).fill('player from its socket, active 1 times, with 0 of our handlers'),
    )
  })

  test('a handshake of 22 bytes, and first bytes that come late, go to the proxy whole', async () => {
    const proxy = await startProxy(await serve((socket) => socket.pipe(socket)), words)
    const echoOf = async (socket, bytes) => {
      let echo = ''
      socket.on('data', (chunk) => {
        echo += chunk.toString('hex')
      })
      socket.write(Buffer.from(bytes, 'hex'))
      await until(() => echo.length === bytes.length)
      return echo
    }
    expect(await echoOf(dial(await through(proxy.port)), '16008106')).toBe('16008106')
    // The lone byte could still start TLS, so it is held until the connection has been silent for too long.
    expect(await echoOf(dial(proxy.port), '16')).toBe('16')
    const silent = dial(proxy.port)
    await until(() => setUps(proxy) === 3)
    expect(await echoOf(silent, 'fe01')).toBe('fe01')
  })

  test("with the PROXY protocol, the proxy and the doctor both see the caller's address", async () => {
    const backend = await startServer()
    const proxy = await startProxy(backend.port, [...words, 'header'])
    await proxy.ready()
    const front = await through(proxy.port, 'PROXY TCP4 203.0.113.7 192.0.2.1 40000 25565\r\n')
    await joinPlayer(front)
    await proxy.says('player from 203.0.113.7, active 1 times, with 0 of our handlers')
    expect((await overTls(front, 'publish', 'wrong', '{}')).status).toBe(401)
    proxy.type('doctor')
    await proxy.says('A caller at 203.0.113.7 had 1 post refused')
  })
})

test("the doctor sees a caller's own address, and a caller cannot claim another", async () => {
  const proxy = await startProxy(await serve((socket) => socket.end('the backend')))
  await proxy.ready()
  await overTls(proxy.port, 'publish', 'wrong', '{}', { localAddress: '127.0.0.77' })
  proxy.type('doctor')
  await proxy.says('A caller at 127.0.0.77')
  const forger = dial(proxy.port)
  forger.write('PROXY TCP4 203.0.113.7 192.0.2.1 40000 25565\r\n\x16\x03')
  expect(String(await once(forger, 'data'))).toBe('the backend')
})

test('a caller that sends more than a frozen relay reads is slowed down, and the proxy holds little', async () => {
  const backend = await startServer()
  const proxy = await startProxy(backend.port, [], { flags: ['-XX:MaxDirectMemorySize=24m'] })
  await proxy.ready()
  const socket = connectTls({ port: proxy.port, host: '127.0.0.1', rejectUnauthorized: false }).on('error', () => {})
  onTestFinished(() => void socket.destroy())
  await once(socket, 'secureConnect')
  const relay = relayOf(proxy.child.pid)
  process.kill(relay, 'SIGSTOP')
  onTestFinished(() => void process.kill(relay, 'SIGKILL'))
  let megabytes = 0
  const write = () =>
    megabytes < 200 && socket.write(Buffer.alloc(2 ** 20), (error) => !error && ++megabytes && write())
  write()
  const player = await joinPlayer(proxy.port)
  for (let before = -1; before < megabytes; ) {
    before = megabytes
    for (const _ of numbers(20)) await roundTrip(backend.server, player)
  }
  expect(megabytes).toBeLessThan(100)
  expect(socket.destroyed).toBe(false)
})

test('past 256 callers that do not read what the relay sends, the proxy hangs up on the surplus', async () => {
  const ends = { opened: 0, closed: 0 }
  const relay = await serve((socket) => {
    ends.opened++
    socket.on('close', () => ends.closed++).resume()
    socket.write(Buffer.alloc(600_000))
  })
  const proxy = await startProxy(relay, ['stand-in'])
  for (const _ of numbers(260)) dial(proxy.port).write('\x16\x03')
  await until(() => ends.closed >= 4)
  expect(ends).toEqual({ opened: 260, closed: 4 })
})

test('a restart of the proxy under traffic loses no message', async () => {
  const proxy = await startProxy(await freePort())
  await proxy.ready()
  const [hub, game] = [await (await proxy.pair('hub')).link(), await (await proxy.pair('game')).link()]
  const gaps = game.gaps.length
  const sent = []
  const traffic = setInterval(() => hub.bus.publish('t', `${sent.push(`${sent.length + 1}`)}`), 2)
  onTestFinished(() => clearInterval(traffic))
  await until(() => game.heard.length > 100)
  proxy.type('end')
  await proxy.exited
  const before = game.heard.length
  await startProxy(await freePort(), [], proxy)
  await until(() => game.heard.length > before + 100)
  clearInterval(traffic)
  await until(() => game.heard.length >= sent.length)
  expect({ heard: game.heard, newGaps: game.gaps.slice(gaps) }).toEqual({ heard: sent, newGaps: [] })
})

test('players are served while the relay cannot start, as when its config is not private', async () => {
  const cwd = tempDir()
  writeFileSync(join(cwd, 'craftbus.toml'), '[link]\nlisten = 0')
  const proxy = await startProxy((await startServer()).port, [], { cwd })
  await proxy.says("needs private = true, since anyone can reach the proxy's port")
  await joinPlayer(proxy.port)
  await expect(overTls(proxy.port, 'metrics')).rejects.toThrow()
})

test('a proxy whose port cannot be shared says so, and uses the port that the admin gives', async () => {
  const [cwd, port] = [tempDir(), await freePort()]
  const fleet = '[services.all]\ntoken = "secret"\nnames = ["*"]'
  writeFileSync(join(cwd, 'craftbus.toml'), `[link]\nprivate = true\nlisten = ${port}\n${fleet}`)
  const proxy = await startProxy(await freePort(), ['old'], { cwd })
  await proxy.says('Links cannot share the port of this version of the proxy')
  await proxy.ready()
  const paired = await proxy.pair('hub')
  expect(paired.url).toBe(`wss://127.0.0.1:${port}`)
  await paired.link()
})
