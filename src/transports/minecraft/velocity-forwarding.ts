import { randomInt } from 'node:crypto'
import { CraftbusError, reasonOf } from '../../base/errors.ts'
import { NAMESPACED_PROTOCOL } from '../../protocol/versions.ts'
import {
  FORWARDING_CHANNEL,
  FORWARDING_VERSION,
  type ForwardedPlayer,
  readForwardedPlayer,
} from './forwarded-player.ts'
import { type Admit, guardLogins, secretBytes } from './login-guard.ts'
import { type Client, type MinecraftServer, protocolServer } from './server.ts'

const USE_VELOCITY = 'This server requires you to connect through Velocity, with modern forwarding'

/**
 * Admits only players that Velocity vouches for. Each gets its real `uuid`, `username`, `profile.properties` (the
 * skin) and `socket.remoteAddress`. Call it as soon as the server is made.
 */
export function velocityForwarding(server: MinecraftServer, secret: string | Uint8Array): void {
  const inner = protocolServer(server)
  const key = secretBytes(secret)
  if (key.length === 0) {
    throw new CraftbusError(
      'INVALID_ARGUMENT',
      "The forwarding secret is missing. It is in Velocity's forwarding.secret",
    )
  }
  guardLogins(inner, 'velocityForwarding', (client) => (_, admit) => askVelocity(client, key, admit))
}

function askVelocity(client: Client, secret: Buffer, admit: Admit): void {
  if (client.protocolVersion < NAMESPACED_PROTOCOL) {
    client.end(`${USE_VELOCITY}, which needs Minecraft 1.13 or later.`)
    return
  }
  const messageId = randomInt(2 ** 31)
  const onReply = (reply: { messageId: number; data?: Buffer }): void => {
    if (reply.messageId !== messageId) return
    client.off('login_plugin_response', onReply)
    const player = verify(client, reply.data, secret)
    if (player) admit(player)
  }
  client.on('login_plugin_response', onReply)
  client.write('login_plugin_request', { messageId, channel: FORWARDING_CHANNEL, data: Buffer.of(FORWARDING_VERSION) })
}

function verify(client: Client, reply: Buffer | undefined, secret: Buffer): ForwardedPlayer | undefined {
  if (!reply) return void client.end(`${USE_VELOCITY}: the signed player details are missing.`)
  try {
    return readForwardedPlayer(reply, secret)
  } catch (error) {
    return void client.end(`Unable to verify your details from Velocity: ${reasonOf(error)}.`)
  }
}
