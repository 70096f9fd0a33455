// What a directory does for the players on its own server.
import { expect, onTestFinished, test } from 'vitest'
import { PlayerDirectory, SyncedCache } from '../../src/index.ts'
import { MAX_PLAYERS } from '../../src/players/notes.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { member, numbers, until } from '../support/basics.ts'

async function server(network, id) {
  const { bus } = await member(network.service(id), id)
  const players = new PlayerDirectory(bus)
  onTestFinished(() => players.close())
  return { bus, players }
}

test.each(['hub', 'game'])("a message from %s reaches the caches on the player's server", async (sender) => {
  const network = new MemoryNetwork()
  const servers = { hub: await server(network, 'hub'), game: await server(network, 'game') }
  let rank = 'guest'
  const ranks = new SyncedCache(servers.hub.bus, { type: 'rank', load: () => rank })
  onTestFinished(() => ranks.close())
  servers.hub.players.add({ uuid: 'uuid-of-alex', name: 'Alex' })
  await until(() => servers[sender].players.count() === 1)
  expect(await ranks.get('alex')).toBe('guest')
  rank = 'admin'
  servers[sender].players.send('alex', 'rank', 'alex')
  await network.settle()
  expect(await ranks.get('alex')).toBe('admin')
})

test('a full list refuses a new player, but not one who reconnects', async () => {
  const { players } = await server(new MemoryNetwork(), 'hub')
  for (const name of numbers(MAX_PLAYERS)) players.add({ uuid: name, name })
  expect(() => players.add({ uuid: 'new', name: 'new' })).toThrow(/at most 100000 players/)
  players.add({ uuid: '0', name: 'renamed' })
  expect([players.count(), players.find('0').name]).toEqual([MAX_PLAYERS, 'renamed'])
})
