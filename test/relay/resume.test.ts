// The link through real faults, on real sockets and with a real relay process. virtual-link.test.ts has the long waits.
import { existsSync, mkdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { deferred } from '../../src/base/timing.ts'
import { Config } from '../../src/daemon/config.ts'
import { Daemon } from '../../src/daemon/daemon.ts'
import { relayLink, SyncedCache } from '../../src/index.ts'
import { CHANNEL, member, numbers, recorder, tempDir, until, watchedBus } from '../support/basics.ts'
import { rawLink } from '../support/raw-link.ts'
import { ADMIN, spawnRelay, startRelay, tokenOf, writeConfig } from '../support/relay.ts'
import { route } from '../support/route.ts'

const SERVICES = { services: ['a', 'b', 'c'] }
const via = (path, name) => member(relayLink(path.url, { token: tokenOf(name) }), name)

/** Publishes 0, 1, 2 and so on, 50 a second. `stop` returns them all. */
function chatter({ bus }) {
  const sent = []
  const timer = setInterval(() => bus.publish('t', String(sent.length)) && sent.push(String(sent.length)), 20)
  onTestFinished(() => clearInterval(timer))
  const more = (count) => {
    const wanted = sent.length + count
    return until(() => sent.length >= wanted)
  }
  return { sent, more, stop: () => clearInterval(timer) ?? sent }
}

async function start(path) {
  const logger = recorder()
  const daemon = new Daemon(new Config(path), logger)
  await daemon.start()
  onTestFinished(() => daemon.stop(0))
  return Object.assign(daemon, { lines: logger.lines })
}

test('a clean restart under load loses nothing, and costs no gap, read or leave', async () => {
  const config = await writeConfig(SERVICES)
  let relay = await spawnRelay(config.path)
  const [a, b] = [await config.service('a'), await config.service('b')]
  const load = vi.fn(() => 1)
  const cache = new SyncedCache(b.bus, { type: 'changed', load })
  await cache.get('key')
  b.bus.respond('echo', ({ payload }) => payload)
  const talk = chatter(a)
  for (const _ of numbers(2)) {
    await talk.more(10)
    relay.child.kill('SIGTERM')
    await relay.exited
    const reply = a.bus.request('b', 'echo', 'while down', { timeout: 30_000 })
    relay = await spawnRelay(config.path)
    expect(await reply).toBe('while down')
  }
  const sent = talk.stop()
  await until(() => b.heard.length >= sent.length)
  expect([b.heard, a.gaps, b.gaps, b.comings]).toEqual([sent, [], [], ['join a']])
  expect([cache.peek('key').stale, load.mock.calls.length, a.logger.has('may not')]).toEqual([false, 1, false])
})

test.each(['a', 'b'])('the route of %s swallows bytes and then resets, and that costs nothing', async (cutOff) => {
  const relay = await startRelay(SERVICES)
  const path = await route(relay.linkPort)
  const [a, b] = await Promise.all(['a', 'b'].map((name) => (name === cutOff ? via(path, name) : relay.service(name))))
  const talk = chatter(a)
  await talk.more(5)
  path.swallow()
  await talk.more(35)
  path.cut()
  await talk.more(5)
  const sent = talk.stop()
  await until(() => b.heard.length >= sent.length)
  expect([b.heard, a.gaps, b.gaps]).toEqual([sent, [], []])
})

test('a member whose route goes silent leaves, and then resumes with no loss', async () => {
  const relay = await startRelay(SERVICES)
  const path = await route(relay.linkPort)
  const [a, b] = [await relay.service('a'), await via(path, 'b')]
  path.refuse()
  path.swallow()
  a.bus.publish('t', 'meanwhile')
  await until(() => relay.logger.has('it stopped answering') && a.comings.includes('leave b'))
  path.resume()
  await until(() => b.heard.length > 0 && a.comings.length === 3)
  expect([b.heard, a.gaps, b.gaps, a.comings]).toEqual([['meanwhile'], [], [], ['join b', 'leave b', 'join b']])
})

test('after kill -9, what was published meanwhile arrives, nothing twice, and each member gets one gap', async () => {
  const config = await writeConfig(SERVICES)
  const relay = await spawnRelay(config.path)
  const late = await route(config.linkPort)
  const [a, b, c] = [await config.service('a'), await config.service('b'), await via(late, 'c')]
  const talk = chatter(a)
  await talk.more(10)
  await relay.kill()
  late.block()
  await until(() => !a.bus.connected)
  const firstHeld = talk.sent.length
  a.bus.send('c', 'direct', 'for c')
  const direct = []
  c.bus.subscribe('direct', ({ payload }) => direct.push(payload))
  await spawnRelay(config.path)
  await until(() => b.heard.includes(String(firstHeld)))
  late.resume()
  const sent = talk.stop()
  for (const { heard } of [b, c]) {
    await until(() => heard.includes(sent.at(-1)))
    expect(heard.slice(firstHeld - sent.length)).toEqual(sent.slice(firstHeld))
    expect(heard).toEqual([...new Set(heard)].sort((x, y) => x - y))
  }
  expect([a, b, c].map(({ gaps }) => gaps)).toEqual(Array(3).fill([{ reason: 'reconnected' }]))
  expect([direct, c.bus.members()]).toEqual([['for c'], ['a', 'b']])
})

test('what is published straight after register() is held until there is a relay', async () => {
  const relay = await startRelay(SERVICES)
  const path = await route(relay.linkPort)
  path.block()
  const [a, b] = [watchedBus(relayLink(path.url, { token: tokenOf('a') }), 'a'), await relay.service('b')]
  const registered = a.bus.register()
  expect(a.bus.publish('t', 'early')).toBe(true)
  await until(() => a.logger.has('Waiting for it'))
  path.resume()
  await registered
  await until(() => b.heard.length > 0)
  expect([b.heard, a.gaps, b.gaps]).toEqual([['early'], [], []])
})

test('200,000 publishes in a loop all arrive, also when the sender unregisters at once', async () => {
  const config = await writeConfig(SERVICES)
  await spawnRelay(config.path)
  const [a, b] = [await config.service('a'), await config.service('b')]
  const sent = numbers(200_000, '069a79f4-44e9-4726-a5be-')
  expect(sent.every((payload) => a.bus.publish('t', payload))).toBe(true)
  await a.bus.unregister()
  await until(() => b.heard.length >= sent.length)
  expect([b.heard.every((payload, at) => payload === sent[at]), b.gaps, a.logger.lines]).toEqual([true, [], []])
})

test('publish is false once 16 MiB are held, which is a gap, and all that it took arrives', async () => {
  const relay = await startRelay(SERVICES)
  const path = await route(relay.linkPort)
  const [a, b] = [await via(path, 'a'), await relay.service('b')]
  path.block()
  let taken = 0
  while (a.bus.publish('t', 'x'.repeat(29_992))) taken++
  expect([taken, a.logger.has('16 MiB are already waiting')]).toEqual([Math.floor(2 ** 24 / 30_002), true])
  path.resume()
  await until(() => b.heard.length === taken)
  expect(b.gaps).toEqual([{ reason: 'missed', origin: 'a' }])
})

test('a member that falls behind all that the relay holds gets one gap, and the relay stays within its limit', async () => {
  const relay = await startRelay({ ...SERVICES, limits: { 'service-messages-per-second': 0 } })
  const path = await route(relay.linkPort)
  const slow = await via(path, 'b')
  const a = await relay.service('a')
  path.pauseDownstream()
  while (!relay.logger.has('Cut off the service b: it reads too slowly')) {
    for (const _ of numbers(200)) a.bus.publish('other', 'x'.repeat(29_000))
    await a.bus.request('nobody', 'sync').catch(() => {})
  }
  expect(relay.daemon.core.streamBytes).toBeLessThanOrEqual(64 * 2 ** 20)
  path.resume()
  a.bus.publish('t', 'after')
  await until(() => slow.heard.length > 0)
  expect(slow.gaps).toEqual([{ reason: 'reconnected' }])
})

test('a reload that lets a publish-only member hear gives it a gap, whether it was linked or away', async () => {
  const deaf = { 'publish-only': true }
  const relay = await startRelay({ services: { a: {}, b: deaf, c: deaf } })
  const path = await route(relay.linkPort)
  const [a, b, c] = [await relay.service('a'), await relay.service('b'), await via(path, 'c')]
  a.bus.publish('t', 'not for them')
  await a.bus.request('b', 'sync').catch(() => {})
  path.block()
  await relay.reload(SERVICES)
  path.resume()
  await until(() => b.gaps.length > 0 && c.gaps.length > 0)
  expect([b.gaps, c.gaps, b.bus.members()]).toEqual([
    [{ reason: 'reconnected' }],
    [{ reason: 'reconnected' }],
    ['a', 'c'],
  ])
})

test("0.2's tracked members are refused, with the upgrade as the reason", async () => {
  const relay = await startRelay(SERVICES)
  const { socket } = await rawLink(relay, 'a')
  socket.send(JSON.stringify({ op: 'subscribe', channel: CHANNEL, heartbeats: 'roster' }))
  const reason = await new Promise((resolve) => socket.on('close', (_, text) => resolve(String(text))))
  expect(reason).toMatch(/Upgrade its craftbus to 0\.3/)
  const { findings } = await (await relay.http('doctor', ADMIN)).json()
  expect(findings).toMatchObject([
    { id: 'link-refused/a', level: 'fault', cause: expect.stringContaining('0.3') },
    { id: 'member-missing/b', level: 'note' },
    { id: 'member-missing/c', level: 'note' },
  ])
})

describe('the state file', () => {
  async function stopped() {
    const config = await writeConfig(SERVICES)
    const first = await start(config.path)
    const a = await config.service('a')
    await first.stop(0)
    await until(() => !a.bus.connected)
    return { config, a, file: join(dirname(config.path), 'craftbus.state') }
  }
  const relinked = ({ bus }) => until(() => bus.connected)

  test('is for its owner alone, and is gone once it has been read', async () => {
    const { config, a, file } = await stopped()
    expect(statSync(file).mode & 0o777).toBe(0o600)
    await start(config.path)
    await relinked(a)
    expect([existsSync(file), a.gaps]).toEqual([false, []])
  })

  test.each([
    ['cut short', (bytes) => bytes.subarray(0, -1)],
    ['empty', () => ''],
    ['changed in one bit', (bytes) => bytes.map((byte, at) => (at === bytes.length - 20 ? byte ^ 1 : byte))],
  ])('costs one gap if it is %s', async (_, damage) => {
    const { config, a, file } = await stopped()
    writeFileSync(file, damage(readFileSync(file)))
    const { lines } = await start(config.path)
    await until(() => a.gaps.length > 0)
    expect([a.gaps.length, lines]).toEqual([1, [expect.stringContaining('it is damaged')]])
  })

  test('costs one gap, and is not read, if it is huge', async () => {
    const { config, a, file } = await stopped()
    truncateSync(file, 2 ** 30)
    const { lines } = await start(config.path)
    await until(() => a.gaps.length > 0)
    expect(lines).toEqual([expect.stringContaining('it is over 256 MiB')])
  })

  test.each([61_000, -5000])('costs a gap if the clock has moved by %d ms', async (ms) => {
    const { config, a } = await stopped()
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + ms)
    const starting = start(config.path)
    clock.mockRestore()
    expect((await starting).lines).toEqual([expect.stringContaining('not from the last minute')])
    await until(() => a.gaps.length > 0)
  })

  test('that is put back after a later run does not pass for that run', async () => {
    const { config, a, file } = await stopped()
    const older = readFileSync(file)
    const second = await start(config.path)
    await relinked(a)
    await second.stop(0)
    await until(() => !a.bus.connected)
    writeFileSync(file, older)
    await start(config.path)
    await until(() => a.gaps.length > 0)
  })

  test('is not left by a relay whose successor started while it drained', async () => {
    const config = await writeConfig(SERVICES)
    const old = await start(config.path)
    await config.service('a')
    const drained = deferred()
    vi.spyOn(old.proxy, 'close').mockReturnValue(drained.promise)
    const stopping = old.stop()
    await start(config.path)
    drained.resolve()
    await stopping
    expect(existsSync(join(dirname(config.path), 'craftbus.state'))).toBe(false)
  })

  test("goes in systemd's STATE_DIRECTORY, and one that cannot be written is named once at the start", async () => {
    const folder = join(tempDir(), 'state')
    const config = await writeConfig(SERVICES)
    const relay = await spawnRelay(config.path, { env: { ...process.env, STATE_DIRECTORY: folder } })
    expect(relay.output.match(/Cannot write .*craftbus\.state \(ENOENT\)\. Each restart/g)).toHaveLength(1)
    mkdirSync(folder)
    await config.service('a')
    relay.child.kill('SIGTERM')
    await relay.exited
    expect(existsSync(join(folder, 'craftbus.state'))).toBe(true)
  })
})
