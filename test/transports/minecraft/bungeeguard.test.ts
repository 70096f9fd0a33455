import { once } from 'node:events'
import { expect, test } from 'vitest'
import { bungeeGuardForwarding, velocityForwarding } from '../../../src/transports/minecraft/index.ts'
import { connectPlayer, startServer } from '../../support/minecraft.ts'
import { startProxy } from '../../support/raw.ts'

const SECRET = 's3cret='
const ID = 'ab'.repeat(16)
const SKIN = { name: 'textures', value: 'skin', signature: 'signed' }
const FLOODGATE = '^Floodgate^>aXY=!ZGF0YQ=='
const token = (value = SECRET) => ({ name: 'bungeeguard-token', value, signature: '' })
/** Gson escapes "=". */
const json = (...properties) => JSON.stringify(properties).replaceAll('=', '\\u003d')
const details = (...properties) => `203.0.113.9\0${ID}\0${json(...properties)}`
const GOOD = details(SKIN, token())

/** Logs in through a relay, with the handshake that a proxy would send. */
async function logIn(fields, { version = '1.21.4', tokens = SECRET } = {}) {
  const { server, port } = await startServer(version)
  bungeeGuardForwarding(server, tokens)
  const relay = await startProxy({ hub: port })
  const logins = []
  server.on('login', (client) => logins.push(client))
  const fakeHost = ['play.example', ...fields].join('\0')
  const player = connectPlayer(relay.port('hub'), version, { username: 'Alice', fakeHost })
  return { ...player, logins, relay, admitted: once(server, 'playerJoin').then(([client]) => client) }
}

test.each(['1.8.8', '1.12.2', '1.20.1', '26.1'])('takes the UUID, address and skin on %s', async (version) => {
  const { admitted, joined, client: player, relay } = await logIn([GOOD], { version })
  const client = await admitted
  const uuid = 'abababab-abab-abab-abab-abababababab'
  expect([client.uuid, client.username, client.socket.remoteAddress]).toEqual([uuid, 'Alice', '203.0.113.9'])
  expect(client.profile).toEqual({ id: ID, name: 'Alice', properties: [SKIN] })
  expect(client.serverHost).toBe('play.example')
  await joined
  expect(player.uuid).toBe(uuid)
  expect(relay.logger.has('s3cret')).toBe(false)
})

test.each([
  ["Floodgate's data", [FLOODGATE, GOOD], `\0${FLOODGATE}`],
  ['a Forge marker first', ['FML2', '', GOOD], '\0FML2\0'],
  ['a Forge marker last', [GOOD, 'FORGE'], '\0FORGE'],
])('leaves %s in the host', async (_, fields, left) => {
  const client = await (await logIn(fields)).admitted
  expect([client.serverHost, client.socket.remoteAddress]).toEqual([`play.example${left}`, '203.0.113.9'])
})

test("keeps Forge's properties, and takes any token of a list, less a file's line end", async () => {
  const forge = [
    { name: 'forgeClient', value: 'true' },
    { name: 'extraData', value: '\x01FML\x01' },
  ]
  const fields = [details(token(), { ...forge[0], signature: null }, { ...forge[1], signature: '' })]
  const client = await (await logIn(fields, { tokens: ['old', Buffer.from(`${SECRET}\r\n`)] })).admitted
  expect(client.profile.properties).toEqual(forge)
})

test.each([
  ['a direct login', [], /none were forwarded/],
  ['a direct Forge login', ['FML', ''], /none were forwarded/],
  ['no properties', ['203.0.113.9', ID], /token is missing/],
  ['no token', [details(SKIN)], /token is missing/],
  ['a wrong token', [details(token('s3cret'))], /token is wrong/],
  ['an empty token', [details(token(''))], /token is wrong/],
  ['the token twice', [details(token(), token())], /more than one/],
  ['a wrong token and the right one', [details(token('x'), token())], /more than one/],
  ['two sets of details', [details(SKIN), GOOD], /malformed/],
  ['a bad UUID', [GOOD.replace(ID, 'ab')], /malformed/],
  ['broken JSON', [GOOD.slice(0, -1)], /malformed/],
  ['a null property', [details(null, token())], /malformed/],
  ['a token that is no string', [details(token([SECRET]))], /malformed/],
])('refuses %s', async (_, fields, reason) => {
  const { kicked, logins } = await logIn(fields)
  expect(await kicked).toMatch(reason)
  expect(await kicked).not.toContain('s3cret')
  expect(logins).toEqual([])
})

test('refuses to start without a token, in online mode, or beside other forwarding', async () => {
  const { server } = await startServer()
  for (const none of [undefined, '\n', [], [SECRET, '']]) {
    expect(() => bungeeGuardForwarding(server, none)).toThrow(/token is missing/)
  }
  velocityForwarding(server, SECRET)
  expect(() => bungeeGuardForwarding(server, SECRET)).toThrow(/already has velocityForwarding/)
  const online = await startServer('1.21.4', { 'online-mode': true })
  expect(() => bungeeGuardForwarding(online.server, SECRET)).toThrow(/online-mode/)
})
