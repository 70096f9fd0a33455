import { CraftbusError, reasonOf } from './errors.ts'

/** The part of Node's TLS options that every transport passes on. Certificates and keys are PEM contents. */
export interface TlsOptions {
  ca?: string | Buffer | undefined
  cert?: string | Buffer | undefined
  key?: string | Buffer | undefined
}

/** A certificate that is not trusted will not become so by retrying. Other errors come back as they are. */
export function refusingBadCertificate(error: unknown): unknown {
  const { code, cause } = (error ?? {}) as { code?: unknown; cause?: { code?: unknown } }
  if (!/CERT|UNABLE_TO_VERIFY/.test(`${code} ${cause?.code}`)) return error
  return new CraftbusError('REFUSED', `The server's TLS certificate was not accepted: ${reasonOf(error)}`, {
    cause: error,
  })
}
