// Trusting a server by the SHA-256 of its own certificate, whatever address it is dialled at and whoever signed it.
import { X509Certificate } from 'node:crypto'
import { type ConnectionOptions, connect, type TLSSocket } from 'node:tls'
import { CraftbusError } from './errors.ts'

const plain = (fingerprint: string): string => fingerprint.replace(/[\s:]/g, '').toLowerCase()

export function fingerprintOf(pem: string): string {
  return plain(new X509Certificate(pem).fingerprint256)
}

/** Commas separate the fingerprints of several relays. Case and colons do not matter. */
export function parseFingerprints(text: string): string[] {
  const fingerprints = String(text).split(',').map(plain)
  if (fingerprints.every((fingerprint) => /^[\da-f]{64}$/.test(fingerprint))) return fingerprints
  throw new CraftbusError(
    'INVALID_ARGUMENT',
    'A fingerprint must be a SHA-256: 64 hex digits, as craftbus pair writes it',
  )
}

/** Node sends nothing that was written to the socket until `secureConnect` has passed, so an impostor gets no token. */
export function connectPinned(options: ConnectionOptions, fingerprints: readonly string[]): TLSSocket {
  const socket = connect({ ...options, rejectUnauthorized: false })
  return socket.once('secureConnect', () => {
    const seen = plain(socket.getPeerCertificate().fingerprint256 ?? '')
    if (fingerprints.includes(seen)) return
    const problem = `The server's TLS certificate has the fingerprint ${seen}, which is not the one that was given`
    const fix = 'If the relay has a new certificate, pair this server again. If not, something else has answered'
    socket.destroy(new CraftbusError('REFUSED', `${problem}. ${fix}`))
  })
}
