import { randomInt } from 'node:crypto'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { NAMESPACED_PROTOCOL } from '../protocol/versions.ts'
import {
  FORWARDING_CHANNEL,
  FORWARDING_VERSION,
  type ForwardedPlayer,
  readForwardedPlayer,
} from './forwarded-player.ts'
import { type Client, type MinecraftServer, protocolServer } from './server.ts'

const USE_VELOCITY = 'This server requires you to connect through Velocity, with modern forwarding'

const verified = new WeakMap<Client, ForwardedPlayer>()
const guarded = new WeakSet<object>()

/**
 * Admits only players that Velocity vouches for. Each gets its real `uuid`, `username`, `profile.properties` (the
 * skin) and `socket.remoteAddress`. Call it as soon as the server is made.
 */
export function velocityForwarding(server: MinecraftServer, secret: string | Uint8Array): void {
  const inner = protocolServer(server)
  // Velocity joins the lines of its secret file, so the file's line ends are no part of the secret.
  const key = Buffer.from(
    Buffer.from(secret ?? '')
      .toString()
      .replace(/[\r\n]/g, ''),
  )
  if (key.length === 0) {
    throw new CraftbusError(
      'INVALID_ARGUMENT',
      "The forwarding secret is missing. It is in Velocity's forwarding.secret",
    )
  }
  if (inner.options['online-mode'] !== false) {
    throw new CraftbusError(
      'INVALID_ARGUMENT',
      "A server behind Velocity needs 'online-mode': false; Velocity checks accounts",
    )
  }
  if (guarded.has(inner)) throw new CraftbusError('INVALID_ARGUMENT', 'This server already has velocityForwarding')
  guarded.add(inner)

  const { beforeLogin } = inner.options
  inner.options.beforeLogin = (client) => {
    // minecraft-protocol has just made up an offline UUID.
    client.uuid = verified.get(client)?.uuid
    beforeLogin?.(client)
  }
  inner.on('connection', (client: Client) => verifyFirst(client, key))
  for (const client of Object.values(inner.clients)) verifyFirst(client, key)
}

/** Holds back the server's own `login_start` listeners until Velocity has answered. The server's login timeout still runs. */
function verifyFirst(client: Client, secret: Buffer): void {
  const resume = client.listeners('login_start')
  client.removeAllListeners('login_start')
  client.once('login_start', (login: object) => {
    if (client.protocolVersion < NAMESPACED_PROTOCOL)
      return client.end(`${USE_VELOCITY}, which needs Minecraft 1.13 or later.`)
    const messageId = randomInt(2 ** 31)
    const onReply = (reply: { messageId: number; data?: Buffer }): void => {
      if (reply.messageId !== messageId) return
      client.off('login_plugin_response', onReply)
      const player = verify(client, reply.data, secret)
      if (!player) return
      const { uuid, name, address, properties } = player
      verified.set(client, player)
      client.profile = { id: uuid.replaceAll('-', ''), name, properties }
      Reflect.defineProperty(client.socket, 'remoteAddress', { value: address, configurable: true })
      for (const listener of resume) listener.call(client, { ...login, username: name, playerUUID: uuid })
    }
    client.on('login_plugin_response', onReply)
    client.write('login_plugin_request', {
      messageId,
      channel: FORWARDING_CHANNEL,
      data: Buffer.of(FORWARDING_VERSION),
    })
  })
}

function verify(client: Client, reply: Buffer | undefined, secret: Buffer): ForwardedPlayer | undefined {
  if (!reply) return void client.end(`${USE_VELOCITY}: the signed player details are missing.`)
  try {
    return readForwardedPlayer(reply, secret)
  } catch (error) {
    return void client.end(`Unable to verify your details from Velocity: ${reasonOf(error)}.`)
  }
}
