export interface Limits {
  /** Through one player's connection. 0 lifts the limit. */
  messagesPerSecond: number
  /** Over all listeners. */
  maxConnections: number
  /** From connecting until the backend accepts the login. */
  loginSeconds: number
  /** Held for one slow player before the relay stops reading from the backend on that connection. */
  readAheadBytes: number
  /** Held for all connections together: backlogs, and frames that have not finished arriving. */
  totalReadAheadBytes: number
}

export const MIB = 1024 * 1024

export const DEFAULT_LIMITS: Limits = {
  messagesPerSecond: 100,
  maxConnections: 10_000,
  loginSeconds: 30,
  readAheadBytes: 8 * MIB,
  totalReadAheadBytes: 256 * MIB,
}
