import { once } from 'node:events'
import minecraftData from 'minecraft-data'
import mc from 'minecraft-protocol'
import { onTestFinished } from 'vitest'
import { playerTransport } from '../../src/transports/minecraft/index.ts'
import { member } from './basics.ts'

export function writePlayLogin(client) {
  const old = { gameMode: 0, dimension: 0, difficulty: 0, maxPlayers: 20, levelType: 'flat', reducedDebugInfo: false }
  client.write('login', { ...old, ...minecraftData(client.version).loginPacket, entityId: client.id })
}

/** Otherwise every connection compiles a JSON schema, to check the library's own definitions. */
const QUICK = { validateChannelProtocol: false, hideErrors: true }
let serverKey

/** A real minecraft-protocol server. */
export async function startServer(version = '1.21.4', { autoLogin = true, ...options } = {}) {
  const server = mc.createServer({
    host: '127.0.0.1',
    port: '0',
    version,
    'online-mode': false,
    ...QUICK,
    ...options,
  })
  if (autoLogin) server.on('playerJoin', writePlayLogin)
  await once(server, 'listening')
  // Making a key can take seconds, which the first login should not have to wait for.
  if (options['online-mode']) server.serverKey = serverKey ??= server.serverKey
  onTestFinished(() => server.close())
  return { server, version, port: server.socketServer.address().port }
}

/** A server with a registered bus. */
export async function startBackend(id, version, options) {
  const started = await startServer(version)
  return { ...started, ...(await member(playerTransport(started.server), id, options)) }
}

let players = 0

/** A real client, which records the channel of every plugin message that it is sent. */
export function connectPlayer(port, version = '1.21.4', options = {}) {
  const client = mc.createClient({
    host: '127.0.0.1',
    port,
    version,
    username: `Player${++players}`,
    ...QUICK,
    ...options,
  })
  const channels = []
  client.on('custom_payload', ({ channel }) => channels.push(channel))
  client.on('error', () => {})
  const kicked = new Promise((resolve) => client.on('disconnect', ({ reason }) => resolve(reason)))
  const joined = new Promise((resolve) => client.once('login', resolve))
  const quit = () => client.socket?.destroy()
  onTestFinished(quit)
  return { client, channels, kicked, joined, quit }
}

export async function joinPlayer(port, version, options) {
  const player = connectPlayer(port, version, options)
  const reason = await Promise.race([player.joined.then(() => undefined), player.kicked])
  if (reason) throw new Error(`Kicked: ${reason}`)
  return player
}

/** Resolves once all that the server had written to this player has arrived, and the other way round. */
export async function roundTrip(server, { client }) {
  const peer = Object.values(server.clients).find(({ username }) => username === client.username)
  for (const [from, to] of [
    [client, peer],
    [peer, client],
  ]) {
    const arrived = new Promise((resolve) => {
      const hear = ({ channel }) => channel === 'minecraft:mark' && resolve(to.off('custom_payload', hear))
      to.on('custom_payload', hear)
    })
    from.write('custom_payload', { channel: 'minecraft:mark', data: Buffer.alloc(1) })
    await arrived
  }
}
