import { once } from 'node:events'
import { connect } from 'node:net'
import { type Address, formatAddress } from '../../base/address.ts'
import { isOutOfFiles, reasonOf } from '../../base/errors.ts'
import { FieldReader, string, varInt } from '../../protocol/fields.ts'
import { encodeFrame, UNCOMPRESSED } from '../../protocol/frames.ts'
import { INTENT, LOGIN, OLDEST_PROTOCOL } from '../../protocol/versions.ts'

const PROBE_MS = 3000
/** A status reply with a favicon and a mod list fits many times over. */
const MAX_REPLY_BYTES = 256 * 1024

export interface Probe {
  /** Why no connection could be made. */
  down?: string
  /** It connected, and then neither answered nor hung up. */
  frozen?: boolean
  /** It connected, and then hung up or sent something other than a status. */
  noStatus?: boolean
  /** The IP address and port. */
  reached?: string
  protocol?: number
  onlineMode?: boolean
}

interface Reply {
  reached: string
  packet: FieldReader | undefined
}

class Silence extends Error {}

/** Pings a backend. With `tryLogin`, it also starts a login, and hangs up at the first answer. */
export async function probe(address: Address, tryLogin: boolean): Promise<Probe> {
  let status: Reply
  try {
    status = await firstReply(address, OLDEST_PROTOCOL, INTENT.status, varInt(0))
  } catch (error) {
    if (error instanceof Silence) return { frozen: true }
    return isOutOfFiles(error) ? {} : { down: reasonOf(error) }
  }
  const { reached } = status
  let found: Probe = { reached, noStatus: true }
  try {
    status.packet?.varInt()
    const { protocol } = JSON.parse(status.packet?.string() ?? '').version
    if (!Number.isInteger(protocol) || protocol < 1) return { reached }
    found = { reached, protocol }
    if (!tryLogin) return found
    const login = await firstReply(address, protocol, INTENT.login, loginStart(protocol))
    return { ...found, onlineMode: login.packet?.varInt() === LOGIN.toClient.encryption }
  } catch {
    return found
  }
}

/** After the name come, over the releases, an optional chat key, an optional UUID, and then a required one. */
function loginStart(protocol: number): Buffer {
  const zeros = protocol >= 764 ? 16 : protocol === 760 ? 2 : protocol >= 759 ? 1 : 0
  return Buffer.concat([varInt(LOGIN.toServer.start), string('craftbus_doctor'), Buffer.alloc(zeros)])
}

/** Throws only if it cannot connect, or meets `Silence`. */
async function firstReply(address: Address, protocol: number, intent: number, packet: Buffer): Promise<Reply> {
  const socket = connect(address)
  const deadline = setTimeout(
    () => socket.destroy(socket.connecting ? new Error('no answer') : new Silence()),
    PROBE_MS,
  )
  try {
    await once(socket, 'connect')
    const reached = formatAddress({ host: socket.remoteAddress ?? '', port: address.port })
    const port = Buffer.of(address.port >> 8, address.port)
    const handshake = Buffer.concat([varInt(0), varInt(protocol), string(address.host), port, varInt(intent)])
    socket.write(Buffer.concat([encodeFrame(handshake, UNCOMPRESSED), encodeFrame(packet, UNCOMPRESSED)]))
    const answer = firstFrame(socket).catch((error) => (error instanceof Silence ? Promise.reject(error) : undefined))
    return { reached, packet: await answer }
  } finally {
    clearTimeout(deadline)
    socket.destroy()
  }
}

async function firstFrame(chunks: AsyncIterable<Buffer>): Promise<FieldReader | undefined> {
  let received = Buffer.alloc(0)
  for await (const chunk of chunks) {
    received = Buffer.concat([received, chunk])
    if (received.length > MAX_REPLY_BYTES) break
    if (received.length < 3) continue
    const fields = new FieldReader(received)
    if (fields.varInt() <= fields.end - fields.at) return fields
  }
  return undefined
}
