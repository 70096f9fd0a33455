import { CraftbusError, reasonOf } from '../../base/errors.ts'
import type { ForwardedPlayer } from './forwarded-player.ts'
import { readLegacyPlayer, withoutForwarding } from './legacy-handshake.ts'
import { guardLogins, type LoginCheck, secretBytes } from './login-guard.ts'
import { type Client, type MinecraftServer, protocolServer } from './server.ts'

/**
 * Admits only players whose legacy forwarding has the BungeeGuard token, or one of a list. Each gets its real `uuid`,
 * `profile.properties` (the skin) and `socket.remoteAddress`. Call it as soon as the server is made.
 */
export function bungeeGuardForwarding(
  server: MinecraftServer,
  token: string | Uint8Array | readonly (string | Uint8Array)[],
): void {
  const inner = protocolServer(server)
  const tokens = [token].flat().map(secretBytes)
  if (tokens.length === 0 || tokens.some((each) => each.length === 0)) {
    throw new CraftbusError(
      'INVALID_ARGUMENT',
      "The BungeeGuard token is missing. It is in BungeeGuard's token.yml on the proxy, or Velocity's forwarding.secret",
    )
  }
  guardLogins(inner, 'bungeeGuardForwarding', (client) => checkHandshake(client, tokens))
}

function checkHandshake(client: Client, tokens: readonly Buffer[]): LoginCheck {
  let host = ''
  // Applications log and route by `serverHost`, so the token must not stay in it.
  const takeHost = (holder: { serverHost?: string }): void => {
    host = holder.serverHost ?? ''
    holder.serverHost = withoutForwarding(host)
  }
  if (client.serverHost === undefined) client.prependOnceListener('set_protocol', takeHost)
  else takeHost(client)

  return (name, admit) => {
    const player = verify(client, host, tokens)
    if (player) admit({ ...player, name })
  }
}

function verify(client: Client, host: string, tokens: readonly Buffer[]): Omit<ForwardedPlayer, 'name'> | undefined {
  try {
    return readLegacyPlayer(host, tokens)
  } catch (error) {
    return void client.end(`Unable to verify your details from the proxy: ${reasonOf(error)}.`)
  }
}
