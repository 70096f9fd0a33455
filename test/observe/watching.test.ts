// What `craftbus tap` and the page's feed are told.
import { expect, test } from 'vitest'
import { clip } from '../../src/base/text.ts'
import { Message } from '../../src/index.ts'
import { heartbeat, newRun } from '../../src/protocol/tracking/numbering.ts'
import { CHANNEL, numbers, until } from '../support/basics.ts'
import { CLI, craftbus } from '../support/command.ts'
import { rawBackend, rawJoin } from '../support/raw.ts'
import { ADMIN, launch, startRelay, takeEveryTap, tokenOf } from '../support/relay.ts'
import { plugin } from '../support/wire.ts'

async function tap({ path }, ...args) {
  const running = launch(process.execPath, [CLI, 'tap', '-c', path, ...args])
  await running.says('Watching')
  return running
}

test.each(['😀', '👨‍👩‍👧', '🇸🇪', '👍🏽', 'e\u0301'])('text is never cut inside %s', (character) => {
  for (let room = 0; room < character.length; room++) expect(clip(`ab${character}cd`, 2 + room)).toBe('ab…')
  expect(clip(`ab${character}cd`, 2 + character.length)).toBe(`ab${character}…`)
})

test('tap names the real sender, and keeps a refused one out of the receivers', async () => {
  const backend = await rawBackend()
  const relay = await startRelay({ servers: { hub: backend.port }, services: { store: { types: ['t'] } } })
  const hub = await rawJoin(relay.port('hub'), backend)
  const watching = await tap(relay)
  hub.server.send(plugin(0x19, CHANNEL, new Message('t', 'store', 'p').encode()))
  await watching.says('t from store via hub "p"')
  await relay.http('publish', tokenOf('store'), { type: 'ban' })
  await watching.says('ban from store "" refused: not-allowed\n')
})

test('a message that waits for several backends is one line, and its end refers to it', async () => {
  const backends = { a: await rawBackend(), b: await rawBackend() }
  const limits = { 'messages-per-second': 1 }
  const relay = await startRelay({ servers: { a: backends.a.port, b: backends.b.port }, services: ['bot'], limits })
  for (const name of ['a', 'b']) await rawJoin(relay.port(name), backends[name])
  const { bus } = await relay.service('bot')
  const watching = await tap(relay)
  for (const payload of numbers(6)) bus.publish('t', payload)
  await until(() => /#6 after its wait -> [ab][\s\S]*[ab]\n/.test(watching.output))
  expect(watching.output.match(/.*"5".*/g)).toEqual([expect.stringMatching(/#6 .* -> a \(queued\), b \(queued\)$/)])
})

test('a tap past the limit is told of it', async () => {
  const relay = await startRelay()
  await takeEveryTap(relay)
  expect(await craftbus(['tap', '-c', relay.path])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('16 taps are already open, which is the limit. End one'),
  })
})

test('the feed accounts for every message, shown or not, and says when it was not watching', async () => {
  const relay = await startRelay({ services: ['bot'] })
  const { bus } = await relay.service('bot')
  const read = async (after) =>
    (await relay.http(after ? `feed?after=${encodeURIComponent(after)}` : 'feed', ADMIN)).json()
  expect((await relay.http('feed', tokenOf('bot'))).status).toBe(401)
  let page = await read()
  let counted = 0
  for (const payload of numbers(500)) bus.publish('t', payload)
  await until(async () => {
    page = await read(page.next)
    for (const line of page.lines) counted += line.missed ?? 1
    return counted >= 500
  })
  expect([counted, page.interrupted]).toEqual([500, false])
  relay.daemon.feed.close()
  expect(await read(page.next)).toMatchObject({ interrupted: true, lines: [] })
})

test('heartbeats are no traffic, also when they have to wait for a carrier', async () => {
  const backend = await rawBackend()
  const limits = { 'messages-per-second': 1 }
  const relay = await startRelay({ servers: { hub: backend.port }, services: { fleet: { names: ['*'] } }, limits })
  const hub = await rawJoin(relay.port('hub'), backend)
  const ends = []
  relay.daemon.core.observers.add({ routed() {}, settled: ({ label }) => ends.push(label.message.type) })
  const { next } = await (await relay.http('feed', ADMIN)).json()
  hub.server.send(plugin(0x19, CHANNEL, heartbeat(newRun(), 'hub', {})))
  await until(() => relay.daemon.core.channels.get(CHANNEL).sessions.members.has('hub'))
  for (const name of numbers(8, 'game-')) await relay.fleet('fleet', name)
  await until(() => ends.includes('craftbus:heartbeat'))
  const metrics = await (await relay.http('metrics')).text()
  expect(metrics.match(/^craftbus_(messages|deliveries|skips|drops)_total.* [1-9].*/gm)).toBeNull()
  expect((await (await relay.http(`feed?after=${next}`, ADMIN)).json()).lines).toEqual([])
})

test('tap can follow one channel', async () => {
  const relay = await startRelay({ channels: [CHANNEL, 'my:other'] })
  const watching = await tap(relay, '--channel', 'my:other')
  for (const channel of [CHANNEL, 'my:other']) await relay.http('publish', ADMIN, { type: 't', channel })
  await watching.says('my:other')
  expect(watching.output).not.toContain(CHANNEL)
})

test("the relay's notice of a gap to a backend is not a second gap", async () => {
  const backend = await rawBackend()
  const relay = await startRelay({ servers: { hub: backend.port } })
  await rawJoin(relay.port('hub'), backend)
  relay.daemon.core.channels.get(CHANNEL).gap({ reason: 'announced' }, { cause: 'outbox' })
  expect(relay.daemon.history.gaps).toMatchObject([{ cause: 'outbox', count: 1 }])
})
