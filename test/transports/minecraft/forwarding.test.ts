import { createHmac } from 'node:crypto'
import { once } from 'node:events'
import { expect, test } from 'vitest'
import { velocityForwarding } from '../../../src/transports/minecraft/index.ts'
import recorded from '../../fixtures/velocity-forwarding.json'
import { connectPlayer, startServer } from '../../support/minecraft.ts'
import { startProxy } from '../../support/raw.ts'
import { bytes, text } from '../../support/wire.ts'

const REPLY = Buffer.from(recorded.hex, 'hex')

/** Logs in through a relay, answering the backend's request as Velocity would. */
async function logIn(reply, { version = '1.21.4', secret = recorded.secret } = {}) {
  const { server, port } = await startServer(version)
  velocityForwarding(server, secret)
  const relay = await startProxy({ hub: port })
  const player = connectPlayer(relay.port('hub'), version, { username: 'Mallory' })
  const requests = []
  player.client.removeAllListeners('login_plugin_request')
  player.client.on('login_plugin_request', ({ messageId, channel, data }) => {
    requests.push([channel, ...data])
    player.client.write('login_plugin_response', { messageId, data: reply })
  })
  return { ...player, server, requests, admitted: once(server, 'playerJoin').then(([client]) => client) }
}

test.each(['1.13.2', '1.20.1', '1.21.4', '26.1'])("accepts a real Velocity's reply on %s", async (version) => {
  const { admitted, requests } = await logIn(REPLY, { version })
  expect(await admitted).toMatchObject({ uuid: recorded.player.uuid, username: recorded.player.name })
  expect(requests).toEqual([['velocity:player_info', 1]])
})

test('takes the address, UUID and skin, and ignores the line end of a secret file', async () => {
  const skin = bytes(1, text('textures'), text('skin'), 1, text('signed'))
  const body = bytes(1, text('203.0.113.9'), Buffer.alloc(16, 0xab), text('Bob'), skin)
  const reply = bytes(createHmac('sha256', 'secret').update(body).digest(), body)
  const client = await (await logIn(reply, { secret: Buffer.from('secret\r\n') })).admitted
  expect(client.socket.remoteAddress).toBe('203.0.113.9')
  expect(client.uuid).toBe('abababab-abab-abab-abab-abababababab')
  expect(client.profile.properties).toEqual([{ name: 'textures', value: 'skin', signature: 'signed' }])
})

test.each([
  ['an altered body', bytes(REPLY.subarray(0, -2), 'x', 0), {}, /signature is wrong/],
  ['an altered signature', bytes(0, REPLY.subarray(1)), {}, /signature is wrong/],
  ['a short reply', bytes(1, 2, 3), {}, /signature is wrong/],
  ['another secret', REPLY, { secret: 'other' }, /secret must match/],
  ['no reply', undefined, {}, /connect through Velocity/],
  ['a version without login messages', REPLY, { version: '1.12.2' }, /1\.13 or later/],
])('refuses %s', async (_, reply, options, reason) => {
  const { kicked, server } = await logIn(reply, options)
  let logins = 0
  server.on('login', () => logins++)
  expect(await kicked).toMatch(reason)
  expect(logins).toBe(0)
})

test('refuses to start without a secret, or in online mode', async () => {
  const { server } = await startServer('1.21.4', { 'online-mode': true })
  expect(() => velocityForwarding(server, undefined)).toThrow(/secret is missing/)
  expect(() => velocityForwarding(server, 'secret')).toThrow(/online-mode/)
})
