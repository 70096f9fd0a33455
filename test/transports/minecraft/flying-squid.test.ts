import { once } from 'node:events'
import { createRequire } from 'node:module'
import { expect, onTestFinished, test } from 'vitest'
import { SyncedCache } from '../../../src/index.ts'
import {
  bungeeGuardForwarding,
  pinPlayers,
  playerTransport,
  velocityForwarding,
} from '../../../src/transports/minecraft/index.ts'
import recorded from '../../fixtures/velocity-forwarding.json'
import { CHANNEL, member, until } from '../../support/basics.ts'
import { connectPlayer, joinPlayer, startBackend } from '../../support/minecraft.ts'
import { startProxy } from '../../support/raw.ts'

// Otherwise flying-squid takes over the process's error handlers.
globalThis.isMocha = true
const require = createRequire(import.meta.url)

async function startSquid(version) {
  const squid = require('flying-squid').createMCServer({
    ...require('flying-squid/config/default-settings.json'),
    version,
    host: '127.0.0.1',
    port: '0',
    'online-mode': false,
    validateChannelProtocol: false,
    logging: false,
    noConsoleOutput: true,
    worldFolder: undefined,
    'view-distance': 1,
    generation: { name: 'superflat', options: {} },
  })
  await once(squid, 'ready')
  onTestFinished(() => squid.quit())
  return squid
}

test.each(['1.8.8', '1.21.4'])(
  'flying-squid %s exchanges messages with another backend, and pins its players',
  async (version) => {
    const squid = await startSquid(version)
    const hub = await startBackend('hub')
    const relay = await startProxy({ hub: hub.port, lobby: squid.listeningPort })
    await joinPlayer(relay.port('hub'))
    const lobby = await member(playerTransport(squid), 'lobby')
    const cache = new SyncedCache(lobby.bus, { type: 'changed', load: (key) => `value of ${key}` })
    pinPlayers(squid, cache)
    expect(lobby.bus.publish('t')).toBe(false)
    const player = await joinPlayer(relay.port('lobby'), version)

    expect([lobby.bus.publish('t', 'from lobby'), hub.bus.publish('t', 'from hub')]).toEqual([true, true])
    await until(() => hub.heard.length + lobby.heard.length === 2)
    expect([hub.heard, lobby.heard]).toEqual([['from lobby'], ['from hub']])
    expect(player.channels).not.toContain(CHANNEL)

    await lobby.bus.unregister()
    await lobby.bus.register()
    expect(lobby.bus.publish('t', 'attached late')).toBe(true)
    await until(() => hub.heard.length === 2)

    const { uuid } = squid.players[0]
    await until(() => cache.peek(uuid)?.stale === false)
    player.quit()
    await until(() => cache.peek(uuid) === undefined)
    cache.close()
  },
)

test('flying-squid takes its player from Velocity', async () => {
  const squid = await startSquid('1.21.4')
  velocityForwarding(squid, recorded.secret)
  const { client, joined } = connectPlayer(squid.listeningPort)
  client.removeAllListeners('login_plugin_request')
  client.on('login_plugin_request', ({ messageId }) => {
    client.write('login_plugin_response', { messageId, data: Buffer.from(recorded.hex, 'hex') })
  })
  await joined
  expect(squid.players[0]).toMatchObject({ uuid: recorded.player.uuid, username: 'Alice' })
})

test.each(['1.8.8', '1.21.4'])('flying-squid %s takes its player from BungeeCord', async (version) => {
  const squid = await startSquid(version)
  bungeeGuardForwarding(squid, 'token')
  const skin = { name: 'textures', value: 'skin', signature: 'signed' }
  const properties = JSON.stringify([skin, { name: 'bungeeguard-token', value: 'token', signature: '' }])
  const fakeHost = ['play.example', '203.0.113.9', 'ab'.repeat(16), properties].join('\0')
  await joinPlayer(squid.listeningPort, version, { fakeHost })
  const [{ uuid, profileProperties }] = squid.players
  expect([uuid, profileProperties]).toEqual(['abababab-abab-abab-abab-abababababab', [skin]])
})
