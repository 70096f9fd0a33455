import { deflateSync } from 'node:zlib'

/** Numbers are single bytes. */
export const bytes = (...parts) =>
  Buffer.concat(
    parts.map((part) => (Buffer.isBuffer(part) ? part : Buffer.from(typeof part === 'number' ? [part] : part))),
  )

/** `width` pads it to a longer, still valid, form. */
export function varInt(value, width = 1) {
  const groups = []
  for (let rest = value >>> 0; rest > 0 || groups.length < width; rest >>>= 7) groups.push(rest & 0x7f)
  return Buffer.from(groups.map((group, i) => (i < groups.length - 1 ? group | 0x80 : group)))
}

export function readVarInt(data, start = 0) {
  let value = 0
  for (let at = start; ; at++) {
    value |= (data[at] & 0x7f) << (7 * (at - start))
    if (!(data[at] & 0x80)) return [value, at + 1]
  }
}

export const text = (value, width) => bytes(varInt(Buffer.byteLength(value), width), value)
export const framed = (body, width) => bytes(varInt(body.length, width), body)
export const plugin = (id, channel, data) => bytes(id, text(channel), data)
export const handshake = (protocol, intent = 2, host = 'localhost') =>
  bytes(0, varInt(protocol), text(host), 0x63, 0xdd, intent)

export function frame(packet, threshold = -1, deflate = deflateSync) {
  if (threshold < 0) return framed(packet)
  return framed(packet.length < threshold ? bytes(0, packet) : bytes(varInt(packet.length), deflate(packet)))
}
