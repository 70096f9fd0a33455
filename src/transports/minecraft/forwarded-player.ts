import { createHmac, timingSafeEqual } from 'node:crypto'
import { FieldReader, ProtocolError } from '../../protocol/fields.ts'

export const FORWARDING_CHANNEL = 'velocity:player_info'
/** Versions 2 and 3 add the chat key of 1.19 to 1.19.2, which a backend can do without. */
export const FORWARDING_VERSION = 1

const SIGNATURE_BYTES = 32

export interface ForwardedPlayer {
  address: string
  uuid: string
  name: string
  /** The skin is the one named `textures`. */
  properties: { name: string; value: string; signature?: string }[]
}

export function dashedUuid(hex: string): string {
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
}

/** Checks and reads Velocity's reply. Throws `ProtocolError` with a reason for the player. */
export function readForwardedPlayer(reply: Buffer, secret: Buffer): ForwardedPlayer {
  const body = reply.subarray(SIGNATURE_BYTES)
  const expected = createHmac('sha256', secret).update(body).digest()
  if (body.length === 0 || !timingSafeEqual(expected, reply.subarray(0, SIGNATURE_BYTES))) {
    throw new ProtocolError("the signature is wrong. The proxy's forwarding secret must match this server's")
  }
  const fields = new FieldReader(body)
  fields.varInt() // The version. Every one starts with the same fields.
  const address = fields.string()
  const uuid = dashedUuid(fields.bytes(16).toString('hex'))
  const name = fields.string()
  const properties: ForwardedPlayer['properties'] = []
  for (let left = fields.varInt(); left > 0; left--) {
    const property = { name: fields.string(), value: fields.string() }
    properties.push(fields.bytes(1)[0] ? { ...property, signature: fields.string() } : property)
  }
  return { address, uuid, name, properties }
}
