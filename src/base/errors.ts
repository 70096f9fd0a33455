/** Every code is listed, with whose fault it is, in docs/api.md. */
export type ErrorCode =
  | 'INVALID_ARGUMENT'
  | 'INVALID_CHANNEL'
  | 'INVALID_CONFIG'
  | 'INVALID_MESSAGE'
  | 'MESSAGE_TOO_LARGE'
  | 'MISSING_PEER'
  | 'LISTEN_FAILED'
  | 'REFUSED'
  | 'CLOSED'
  | 'NOT_SENT'
  | 'TIMEOUT'
  | 'NO_MEMBER'
  | 'NOT_ONLINE'
  | 'LEASE_LOST'
  | 'SAVE_FAILED'
  | 'SAVE_UNKNOWN'
  | 'MEMBER_LEFT'
  | 'NO_HANDLER'
  | 'HANDLER_FAILED'

/** An error with a stable `code`. Match on the code; the text may improve between releases. */
export class CraftbusError extends Error {
  override readonly name = 'CraftbusError'
  readonly code: ErrorCode
  /** On `NO_MEMBER`: the member may be running all the same, as just after the relay has started. */
  declare provisional?: true

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options)
    this.code = code
  }
}

export function hasCode(error: unknown, code: ErrorCode): error is CraftbusError {
  return error instanceof CraftbusError && error.code === code
}

/** A failed connection to a host with several addresses has a code but no message. */
export function reasonOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error)
  return error.message || (error as NodeJS.ErrnoException).code || error.name
}

/** An error's reason, to stand inside a sentence. */
export const clauseOf = (error: unknown): string => reasonOf(error).replace(/\.$/, '')

/** This process's fault, and not its peer's. A name lookup with no descriptor left says EBUSY. */
export function isOutOfFiles(error: unknown): boolean {
  const { code, syscall } = Object(error) as NodeJS.ErrnoException
  return code === 'EMFILE' || code === 'ENFILE' || (code === 'EBUSY' && syscall === 'getaddrinfo')
}

/** Node fires a longer timer at once. */
export const MAX_DELAY_MS = 2 ** 31 - 1

export function requireInRange(name: string, value: number, min: number, max: number): number {
  if (typeof value === 'number' && value >= min && value <= max) return value
  throw new CraftbusError('INVALID_ARGUMENT', `${name} must be a number from ${min} to ${max}, got ${String(value)}`)
}

export function requireFunction<T>(name: string, value: T): T {
  if (typeof value !== 'function') throw new CraftbusError('INVALID_ARGUMENT', `${name} must be a function`)
  return value
}
