// Legacy forwarding fills the handshake's host with fields that NULs separate: the host name, the player's address,
// its UUID without dashes and, if it has any, its properties as JSON. BungeeGuard's token is one more property.
import { createHash, timingSafeEqual } from 'node:crypto'
import { ProtocolError } from '../../protocol/fields.ts'
import { dashedUuid, type ForwardedPlayer } from './forwarded-player.ts'

type Property = ForwardedPlayer['properties'][number]

const TOKEN_PROPERTY = 'bungeeguard-token'
/** Floodgate puts its data after the host name. A Forge marker may be there or at the end, and brings empty fields. */
const MOD_FIELD = /^(\^Floodgate\^.*|FML\d*|FORGE\d*|\|?)$/s

/** The host with nothing of the forwarding left in it. */
export function withoutForwarding(host: string): string {
  const [name, ...fields] = host.split('\0')
  return [name, ...fields.filter((field) => MOD_FIELD.test(field))].join('\0')
}

/** Checks and reads a handshake's host. Throws `ProtocolError` with a reason for the player, which quotes none of it. */
export function readLegacyPlayer(host: string, tokens: readonly Buffer[]): Omit<ForwardedPlayer, 'name'> {
  const [, ...fields] = host.split('\0')
  const [address, id = '', json = '[]', ...surplus] = fields.filter((field) => !MOD_FIELD.test(field))
  if (address === undefined) {
    throw new ProtocolError(
      "none were forwarded. Connect through BungeeCord with ip_forward on, or Velocity in 'bungeeguard' mode",
    )
  }
  const properties = readProperties(json)
  if (!properties || surplus.length > 0 || !/^[\da-f]{32}$/i.test(id)) throw new ProtocolError('they are malformed')

  const [given, ...others] = properties.filter(({ name }) => name === TOKEN_PROPERTY)
  if (!given) {
    throw new ProtocolError(
      "the BungeeGuard token is missing. BungeeCord needs the BungeeGuard plugin, and Velocity its 'bungeeguard' mode",
    )
  }
  if (others.length > 0) throw new ProtocolError('there is more than one BungeeGuard token')
  if (!isAmong(given.value, tokens)) {
    throw new ProtocolError("the BungeeGuard token is wrong. The proxy's token must match this server's")
  }
  return { address, uuid: dashedUuid(id.toLowerCase()), properties: properties.filter((each) => each !== given) }
}

function readProperties(json: string): Property[] | undefined {
  try {
    const properties: Property[] = []
    for (const { name, value, signature } of JSON.parse(json)) {
      if ([name, value, signature ?? ''].some((field) => typeof field !== 'string')) return undefined
      properties.push(signature ? { name, value, signature } : { name, value })
    }
    return properties
  } catch {
    // The parser's message would quote the text, token and all.
    return undefined
  }
}

/** Compares digests, and all of them, so that the time tells nothing of a token's length or content. */
function isAmong(given: string, tokens: readonly Buffer[]): boolean {
  const digest = (token: string | Buffer): Buffer => createHash('sha256').update(token).digest()
  const wanted = digest(given)
  return tokens.filter((token) => timingSafeEqual(digest(token), wanted)).length > 0
}
