// What may come before the handshake, outside any frame.
import { ProtocolError } from './fields.ts'

interface Opening {
  kind: 'frames' | 'proxy-header' | 'legacy-ping' | 'undecided'
  /** Of what comes before the frames. If that is undecided, the bytes needed to go on. */
  length: number
}

const PROXY_V1 = Buffer.from('PROXY ')
const PROXY_V1_MAX_BYTES = 107
const PROXY_V2 = Buffer.from('\r\n\r\n\0\r\nQUIT\n')
/** 1.6's ping: FE 01 FA, "MC|PingHost" in UTF-16 behind its length, then a 16-bit length and that many bytes. */
const PING_HOST = Buffer.from([0xfe, 0x01, 0xfa, 0x00, 0x0b])
const PING_HOST_HEADER_BYTES = 29

/** `FE` and `FE 01` are whole pings from older clients, and also how a 254-byte handshake starts. */
export function isShortLegacyPing(data: Buffer): boolean {
  return data.length > 0 && data.length <= 2 && startsLike(data, PING_HOST)
}

export function readOpening(data: Buffer): Opening {
  const whole = (kind: 'proxy-header' | 'legacy-ping', header: number): Opening => {
    const length = data.length < header ? data.length + 1 : header + data.readUInt16BE(header - 2)
    return { kind: data.length < length ? 'undecided' : kind, length }
  }
  if (startsLike(data, PROXY_V2)) return whole('proxy-header', PROXY_V2.length + 4)
  if (startsLike(data, PING_HOST)) return whole('legacy-ping', PING_HOST_HEADER_BYTES)
  if (!startsLike(data, PROXY_V1)) return { kind: 'frames', length: 0 }
  const line = /^PROXY [\w .:]+\r\n/.exec(data.toString('latin1', 0, PROXY_V1_MAX_BYTES))
  if (line) return { kind: 'proxy-header', length: line[0].length }
  if (data.length >= PROXY_V1_MAX_BYTES) throw new ProtocolError('the PROXY protocol header is malformed')
  return { kind: 'undecided', length: data.length + 1 }
}

function startsLike(data: Buffer, signature: Buffer): boolean {
  const length = Math.min(data.length, signature.length)
  return data.compare(signature, 0, length, 0, length) === 0
}
