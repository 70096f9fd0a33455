// The player directory, with the real relay and link client on a virtual clock, and on a lossy network in memory.
import { expect, test } from 'vitest'
import { z } from 'zod'
import { MessageBus, PlayerDirectory, topic } from '../../src/index.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { seededRandom } from '../../src/testing/random.ts'
import { listPlayers } from '../../src/transports/minecraft/index.ts'
import { CHANNEL, member, numbers, recorder, until } from '../support/basics.ts'
import { joinPlayer, startServer } from '../support/minecraft.ts'
import { startRelay } from '../support/relay.ts'
import { withVirtualClock } from '../support/virtual-clock.ts'
import { VirtualBroker, VirtualRelay, VirtualRoute } from '../support/virtual-link.ts'

const NOTCH = { uuid: '069a79f4-44e9-4726-a5be-fca90e38aaf5', name: 'Notch' }
const crowd = (count, prefix) => numbers(count, prefix).map((name) => ({ uuid: `uuid-of-${name}`, name }))
const places = ({ players }) =>
  players
    .list()
    .map(({ name, serverId }) => `${name} ${serverId}`)
    .sort()

function server(id, route) {
  const logger = recorder()
  const bus = new MessageBus(route, CHANNEL, id, { logger })
  const players = new PlayerDirectory(bus)
  const events = []
  for (const event of ['join', 'move', 'leave'])
    players.on(event, ({ name, serverId }) => events.push(`${event} ${name} ${serverId}`))
  void bus.register()
  return { id, bus, route, players, events, logger }
}

const withThree = (name, body) =>
  test(name, () =>
    withVirtualClock(1, async (pass) => {
      const relay = new VirtualRelay({ channel: CHANNEL })
      const start = (id) => server(id, new VirtualRoute(relay))
      const [hub, game, bot] = ['hub', 'game', 'bot'].map(start)
      await pass(5000)
      await body({ relay, start, hub, game, bot, pass })
    }),
  )

withThree('a player is found by UUID or name in any spelling, until they are removed', async ({ hub, bot, pass }) => {
  const remove = hub.players.add(NOTCH)
  expect(hub.players.count()).toBe(1)
  await pass(10)
  for (const spelling of ['notch', 'NOTCH', NOTCH.uuid, NOTCH.uuid.replaceAll('-', '').toUpperCase()])
    expect(bot.players.find(spelling)).toEqual({ ...NOTCH, serverId: 'hub' })
  remove()
  await pass(3010)
  expect([bot.players.find('notch'), bot.players.list(), bot.events]).toEqual([
    undefined,
    [],
    ['join Notch hub', 'leave Notch hub'],
  ])
  expect([hub.logger.lines, bot.logger.lines]).toEqual([[], []])
})

withThree('in a switch the later join wins, and everyone sees one move', async ({ hub, game, bot, pass }) => {
  const quitHub = hub.players.add(NOTCH)
  await pass(10)
  const quitGame = game.players.add(NOTCH)
  await pass(10)
  expect(bot.players.find('notch').serverId).toBe('game')
  // Back again, before the hub has seen the first connection close.
  hub.players.add(NOTCH)
  await pass(10)
  quitHub()
  quitGame()
  await pass(10)
  for (const { events } of [hub, game, bot])
    expect(events).toEqual(['join Notch hub', 'move Notch game', 'move Notch hub'])
})

withThree('a quit and a join elsewhere within 3 s are one move, and the list is exact meanwhile', async (all) => {
  const { hub, game, bot, pass } = all
  const quit = hub.players.add(NOTCH)
  await pass(10)
  quit()
  await pass(2900)
  for (const { players } of [hub, game, bot]) expect([players.find('notch'), players.list()]).toEqual([undefined, []])
  const moves = []
  bot.players.on('move', (move) => moves.push(move))
  game.players.add(NOTCH)
  await pass(10_000)
  for (const { events } of [hub, game, bot]) expect(events).toEqual(['join Notch hub', 'move Notch game'])
  expect(moves).toEqual([{ ...NOTCH, serverId: 'game', from: 'hub' }])
})

withThree('a later join, or one on the same server, follows a leave', async ({ hub, game, bot, pass }) => {
  for (const [{ players }, awayMs] of [
    [hub, 3100],
    [game, 100],
  ]) {
    const quit = players.add(NOTCH)
    await pass(10)
    quit()
    await pass(awayMs)
  }
  game.players.add(NOTCH)
  await pass(10_000)
  expect(bot.events).toEqual([
    'join Notch hub',
    'leave Notch hub',
    'join Notch game',
    'leave Notch game',
    'join Notch game',
  ])
})

withThree("a player's data reaches everyone, newcomers too, and a change of it is no join", async (all) => {
  const { start, hub, game, bot, pass } = all
  const changes = []
  bot.players.on('change', ({ name, data }) => changes.push(`${name} ${data}`))
  const quit = hub.players.add({ ...NOTCH, data: 'vanished' })
  await pass(10)
  expect(bot.players.find('notch')).toEqual({ ...NOTCH, serverId: 'hub', data: 'vanished' })
  expect(game.players.setData(NOTCH.uuid, 'not mine')).toBe(false)
  for (const data of [undefined, 'afk', 'afk']) {
    expect(hub.players.setData(NOTCH.uuid.toUpperCase(), data)).toBe(true)
    await pass(10)
  }
  const late = start('late')
  await pass(1000)
  expect(late.players.find('notch').data).toBe('afk')
  expect(changes).toEqual(['Notch undefined', 'Notch afk'])
  quit()
  await pass(3010)
  expect(bot.events).toEqual(['join Notch hub', 'leave Notch hub'])
  expect(() => hub.players.add({ ...NOTCH, data: 'x'.repeat(257) })).toThrow(/at most 256 characters/)
})

withThree('data that the old server sets after a switch does not win the player back', async (all) => {
  const { hub, game, bot, pass } = all
  hub.players.add(NOTCH)
  await pass(10)
  game.players.add(NOTCH)
  await pass(10)
  hub.players.setData(NOTCH.uuid, 'vanished')
  await pass(10)
  expect(bot.players.find('notch')).toEqual({ ...NOTCH, serverId: 'game' })
})

withThree('of names that differ only in case, the exact one wins', async ({ hub, game, bot, pass }) => {
  hub.players.add({ uuid: 'upper', name: 'Morgan' })
  const quit = game.players.add({ uuid: 'lower', name: 'morgan' })
  await pass(10)
  expect(['Morgan', 'morgan'].map((name) => bot.players.find(name).uuid)).toEqual(['upper', 'lower'])
  quit()
  await pass(10)
  expect(bot.players.find('morgan').uuid).toBe('upper')
})

withThree('the players of a process leave when it ends after its replacement has started', async (all) => {
  const { start, hub, bot, pass } = all
  for (const player of crowd(30, 'old')) hub.players.add(player)
  start('hub').players.add(NOTCH)
  await pass(60_000)
  expect([bot.players.count(), bot.events.length]).toEqual([31, 31])
  hub.route.kill()
  await pass(6500)
  expect(places(bot)).toEqual(['Notch hub'])
})

withThree('so do they if the other process with its id has no directory', async ({ relay, hub, bot, pass }) => {
  hub.players.add(NOTCH)
  void new MessageBus(new VirtualRoute(relay), CHANNEL, 'hub', { logger: recorder() }).register()
  await pass(1000)
  const asked = []
  hub.bus.subscribe('craftbus.players', ({ payload }) => asked.push(payload))
  await pass(200_000)
  expect([places(bot), asked]).toEqual([['Notch hub'], []])
  hub.route.kill()
  await pass(57_000)
  expect(places(bot)).toEqual([])
})

withThree('a server that has only just started still wins a switch', async ({ start, hub, bot, pass }) => {
  for (const _ of numbers(5)) hub.players.add(NOTCH)
  await pass(1000)
  const fresh = start('new')
  fresh.players.add(NOTCH)
  await pass(1000)
  expect([bot.events, fresh.events]).toEqual([['join Notch hub', 'move Notch new'], ['join Notch new']])
})

withThree("a killed server's players are gone within a second", async ({ hub, bot, pass }) => {
  hub.players.add(NOTCH)
  await pass(10)
  hub.route.kill()
  await pass(800)
  expect(places(bot)).toEqual([])
  await pass(3000)
  expect(bot.events).toEqual(['join Notch hub', 'leave Notch hub'])
})

withThree('so are those of one that is back under its name before it is missed', async ({ start, hub, bot, pass }) => {
  hub.players.add(NOTCH)
  await pass(10)
  hub.route.kill()
  await pass(200)
  start('hub')
  await pass(800)
  expect(places(bot)).toEqual([])
  await pass(3000)
  expect(bot.events).toEqual(['join Notch hub', 'leave Notch hub'])
})

withThree("a frozen server's players go with its leave, and return with it", async ({ hub, bot, pass }) => {
  hub.players.add(NOTCH)
  await pass(10)
  hub.route.state = 'swallows'
  await pass(11_000)
  expect(places(bot)).toEqual([])
  hub.route.state = 'open'
  await pass(15_000)
  expect(places(bot)).toEqual(['Notch hub'])
})

withThree('a clean restart of the relay changes nothing', async ({ relay, hub, bot, pass }) => {
  hub.players.add(NOTCH)
  await pass(10)
  relay.stop()
  await pass(8000)
  relay.start()
  await pass(30_000)
  expect(bot.events).toEqual(['join Notch hub'])
})

withThree('a newcomer learns a list that is larger than one message', async ({ start, hub, pass }) => {
  for (const player of crowd(5000, 'é'.repeat(40))) hub.players.add(player)
  await pass(100)
  const late = start('late')
  await pass(1000)
  expect([late.players.count(), late.logger.lines]).toEqual([5000, []])
})

withThree('a list that is pieced together from two sendings misses nobody', async ({ start, hub, pass }) => {
  for (const player of crowd(1000, 'p')) hub.players.add(player)
  await pass(10)
  // The first sending loses its first part. By the second, every age has more digits.
  const send = hub.bus.send.bind(hub.bus)
  let lost = 0
  hub.bus.send = (to, type, payload) => (JSON.parse(payload).part === 0 && lost++ === 0) || send(to, type, payload)
  const late = start('late')
  await pass(5000)
  expect([lost, late.players.count()]).toEqual([2, 1000])
})

withThree('a UUID of only dashes does not answer to every name', async ({ hub }) => {
  hub.players.add({ uuid: '-', name: 'Dash' })
  expect([hub.players.find('dash').uuid, hub.players.find('nobody')]).toEqual(['-', undefined])
})

withThree('a directory that a listener closes stays empty', async ({ hub, bot, pass }) => {
  bot.players.once('join', () => bot.players.close())
  for (const player of crowd(3, 'p')) hub.players.add(player)
  await pass(10)
  expect([bot.events, bot.players.list()]).toEqual([['join p0 hub'], []])
})

withThree('close takes its players away, and a worker with none takes nobody else', async (all) => {
  const { start, hub, game, bot, pass } = all
  hub.players.add(NOTCH)
  game.players.add({ uuid: 'x', name: 'Alex' })
  start('hub')
  await pass(3000)
  game.players.close()
  await pass(3010)
  expect([places(bot), game.players.count(), bot.events.length]).toEqual([['Notch hub'], 0, 3])
  expect(() => game.players.add(NOTCH)).toThrow(/closed/)
})

withThree("send and request reach the player's server, also the caller's own", async ({ hub, bot, pass }) => {
  const kick = topic('kick', z.object({ why: z.string() }), { reply: z.number() })
  const heard = []
  hub.players.add(NOTCH)
  hub.bus.subscribe('msg', ({ origin, payload }) => heard.push(`${origin}: ${payload}`))
  hub.bus.respond(kick, ({ why }) => why.length)
  await pass(10)
  for (const { id, players } of [bot, hub]) {
    const outcomes = Promise.allSettled([
      players.request('notch', kick, { why: 'afk' }),
      players.request('notch', 'unhandled'),
      players.request('nobody', 'kick'),
    ])
    expect([players.send('notch', 'msg', 'hi'), players.send('nobody', 'msg', 'hi')]).toEqual([true, false])
    await pass(20)
    expect((await outcomes).map(({ value, reason }) => value ?? reason.code)).toEqual([3, 'NO_HANDLER', 'NOT_ONLINE'])
    expect(heard.splice(0)).toEqual([`${id}: hi`])
  }
})

/** Players join, switch and quit through faults. Once those heal, every directory must list just what is true. */
async function history(seed, pass, { start, trouble, heal }) {
  const random = seededRandom(seed)
  const pick = (items) => items[Math.floor(random() * items.length)]
  const servers = numbers(4, 's').map(start)
  const online = new Map()
  for (const _ of numbers(300)) {
    const player = pick(crowd(20, 'p'))
    const [at, before] = [pick([...servers, undefined]), online.get(player.name)]
    if (at) online.set(player.name, { at, remove: at.players.add(player) })
    else online.delete(player.name)
    await pass(Math.floor(random() * 200))
    before?.remove()
    if (random() > 0.05) continue
    const killed = trouble(pick, servers)
    if (!killed) continue
    for (const [name, { at }] of online) if (at === killed) online.delete(name)
    servers[servers.indexOf(killed)] = start(killed.id)
  }
  heal(servers)
  await pass(40_000)
  const truth = [...online].map(([name, { at }]) => `${name} ${at.id}`).sort()
  for (const each of servers) expect(places(each), `seed ${seed}`).toEqual(truth)
}

test('through kills, cuts and outages of two relays, every directory ends exact', async () => {
  for (let seed = 1; seed <= 12; seed++) {
    await withVirtualClock(seed, (pass) => {
      const broker = new VirtualBroker()
      const relays = numbers(2).map(() => new VirtualRelay({ channel: CHANNEL, broker }))
      const heal = (servers) => {
        broker.heal()
        for (const relay of relays) relay.start()
        for (const { route } of servers) route.state = 'open'
      }
      const trouble = (pick, servers) => {
        const victim = pick(servers)
        return pick([
          () => void Object.assign(victim.route, { state: pick(['swallows', 'refuses']) }).cut(),
          () => pick(relays)[pick(['stop', 'kill'])](),
          () => broker.down(pick([undefined, ...relays])),
          () => victim.route.kill() ?? victim,
          ...Array(3).fill(() => heal(servers)),
        ])()
      }
      return history(seed, pass, { start: (id) => server(id, new VirtualRoute(relays[id.at(-1) % 2])), trouble, heal })
    })
  }
})

test('through loss, reordering and partitions, every directory ends exact', async () => {
  for (let seed = 1; seed <= 12; seed++) {
    await withVirtualClock(seed, (pass) => {
      const network = new MemoryNetwork({ seed })
      const trouble = (pick, servers) => {
        network.setFaults({ loss: pick([0, 0.3]), duplication: 0.1, delay: [0, pick([0, 500])] })
        network.partition(...pick([[], [pick(servers).id]]))
      }
      return history(seed, pass, {
        start: (id) => server(id, network.service(id)),
        trouble,
        heal: () => network.heal(),
      })
    })
  }
})

test('bad arguments and bad notes are named, and harm nothing', async () => {
  const network = new MemoryNetwork()
  const { bus: untracked } = await member(network.service('plain'), 'plain', { track: false })
  expect(() => new PlayerDirectory(untracked)).toThrow(/track: false/)
  const [hub, other] = ['hub', 'other'].map((id) => server(id, network.service(id)))
  expect(() => hub.players.add({ uuid: NOTCH.uuid })).toThrow(/name must be a string/)
  for (const note of ['', 'null', '{"op":"change","run":"r","version":1,"rows":[["u",7]]}'])
    other.bus.publish('craftbus.players', note)
  untracked.publish('craftbus.players', '{"op":"change","run":"r","version":1,"rows":[["u","Ghost",1,0]]}')
  await network.settle()
  expect([hub.players.count(), hub.logger.lines]).toEqual([
    0,
    Array(3).fill('warn: Discarded a malformed player list from other'),
  ])
})

test("listPlayers follows a real server's clients", async () => {
  const relay = await startRelay({ services: ['hub', 'bot'] })
  const [here, there] = await Promise.all(
    ['hub', 'bot'].map(async (id) => new PlayerDirectory((await relay.service(id)).bus)),
  )
  const { server: game, port } = await startServer()
  listPlayers(game, here)
  const { client } = await joinPlayer(port)
  await until(() => there.find(client.username)?.serverId === 'hub')
  client.end()
  await until(() => there.count() === 0)
})
