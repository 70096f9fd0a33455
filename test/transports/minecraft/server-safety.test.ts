// Nothing that craftbus attaches to a game server may throw into it. An uncaught error fails the run.
import { expect, test } from 'vitest'
import { SyncedCache } from '../../../src/index.ts'
import { pinPlayers, playerTransport } from '../../../src/transports/minecraft/index.ts'
import { CHANNEL, member, until } from '../../support/basics.ts'
import { joinPlayer, startBackend, startServer } from '../../support/minecraft.ts'

const fail = () => {
  throw new Error('broken')
}

test.each([
  ['its cache is closed', undefined, []],
  ['keyOf throws', fail, ['warn: Pinning a player failed']],
  ['keyOf gives no string', () => undefined, ['warn: Pinning a player failed']],
])('under pinPlayers, a player logs in and out though %s', async (_, keyOf, lines) => {
  const { server, port, bus, logger } = await startBackend('hub')
  const cache = new SyncedCache(bus, { type: 't', load: () => 1 })
  const stop = pinPlayers(server, cache, keyOf)
  if (!keyOf) cache.close()
  const player = await joinPlayer(port)
  player.quit()
  await until(() => !bus.connected)
  stop()
  expect(logger.lines).toEqual(lines)
})

test('a logger that throws stays out of the server', async () => {
  const { server, port } = await startServer()
  let calls = 0
  const warn = () => fail(calls++)
  await member(playerTransport(server), 'hub', { logger: { debug: warn, info: warn, warn, error: warn } })
  const { client } = await joinPlayer(port)
  for (let i = 0; i < 2; i++) client.write('custom_payload', { channel: CHANNEL, data: Buffer.of(1) })
  await until(() => calls === 2)
})

test("a fault while following a player reaches neither the server's events nor its write", async () => {
  const { server, port } = await startServer()
  const warnings = []
  const logger = { warn: (line) => warnings.push(line) }
  playerTransport(server).open({ channel: CHANNEL, serverId: 'hub', logger, receive: fail, connected: fail })
  const { client } = await joinPlayer(port)
  client.write('custom_payload', { channel: CHANNEL, data: Buffer.of(1) })
  await until(() => warnings.length === 2)
})
