import { deflateSync } from 'node:zlib'
import { string, varInt } from './fields.ts'
import { LOGIN } from './versions.ts'

export const MAX_FRAME_BYTES = 2 ** 21 - 1
/** The threshold of a connection without compression. */
export const UNCOMPRESSED = -1

function frameForm(packetLength: number, threshold: number): 'bare' | 'below' | 'deflated' {
  if (threshold < 0) return 'bare'
  return packetLength < threshold ? 'below' : 'deflated'
}

/** Frames a packet. At or over the threshold it must be a zlib stream, but nothing says that it must be smaller. */
export function encodeFrame(packet: Buffer, threshold: number): Buffer {
  const form = frameForm(packet.length, threshold)
  const size = form === 'bare' ? Buffer.alloc(0) : varInt(form === 'below' ? 0 : packet.length)
  const body = form === 'deflated' ? deflateSync(packet, { level: 0 }) : packet
  return Buffer.concat([varInt(size.length + body.length), size, body])
}

export function pluginPacket(id: number, channel: string, data: Uint8Array): Buffer {
  return Buffer.concat([varInt(id), string(channel), data])
}

export function loginDisconnect(reason: string, threshold: number): Buffer {
  const packet = Buffer.concat([varInt(LOGIN.toClient.disconnect), string(JSON.stringify({ text: reason }))])
  return encodeFrame(packet, threshold)
}

/** One plugin message for many connections. Each distinct frame is built once. */
export class PluginFrames {
  readonly #channel: string
  readonly #data: Uint8Array
  readonly #byId = new Map<number, { packet: Buffer } & Partial<Record<ReturnType<typeof frameForm>, Buffer>>>()

  constructor(channel: string, data: Uint8Array) {
    this.#channel = channel
    this.#data = data
  }

  frame(id: number, threshold: number): Buffer {
    const forms = this.#byId.get(id) ?? { packet: pluginPacket(id, this.#channel, this.#data) }
    this.#byId.set(id, forms)
    const form = frameForm(forms.packet.length, threshold)
    forms[form] ??= encodeFrame(forms.packet, threshold)
    return forms[form]
  }
}
